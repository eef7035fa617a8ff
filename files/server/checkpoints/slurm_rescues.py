"""Has the witnesses get the jobs of `nodemend run` off a silent node, long before Slurm's own timeout would.

Our silence alone ends nothing: the node may be running its jobs well. An attempt is given up only once Slurm has
taken its job off the node.
"""

from collections import defaultdict
from collections.abc import MutableMapping
from dataclasses import dataclass, field

from ....plugins.module_utils.text import printable
from ...common.messages.slurm import Rescue, RescueReport, Stranded
from ..clock import Clock
from ..events.log import Events
from ..jobs.attempts import Attempts
from ..jobs.records import Ending, Job
from ..jobs.table import Jobs
from ..nodes.liveness import Liveness
from ..nodes.records import Node
from ..nodes.storm import Storm
from ..nodes.table import Nodes
from ..repairs.logbook import Logbook
from .resumption import Resumption
from .slurm_placements import Placement
from .witnesses import Witnesses, is_witness

MAX_LATE = 16
"""More nodes than this are not late by their own fault, and the witnesses do not look at them ahead of time."""
_REBOOTS = ("power_cycle", "reboot")


@dataclass(frozen=True)
class Reboot:
    """One that a repair has asked for. Slurm takes it for unexpected, and would keep the node DOWN."""

    repair: int
    before: str
    after: str = ""
    """The ids of the two boots."""


@dataclass
class Rescues:
    clock: Clock
    events: Events
    nodes: Nodes
    liveness: Liveness
    storm: Storm
    jobs: Jobs
    logbook: Logbook
    resumption: Resumption
    attempts: Attempts
    witnesses: Witnesses
    placements: MutableMapping[str, Placement]
    downs: MutableMapping[str, float]
    """When a witness last set each node DOWN."""
    reboots: MutableMapping[str, Reboot]
    _silent: set[str] = field(default_factory=set)
    _orders: dict[str, Rescue] = field(default_factory=dict)

    def follow(self, node: Node) -> None:
        if node.record.silent and node.under_slurm and node.compute:
            self._silent.add(node.name)
        elif node.under_slurm:
            self._silent.discard(node.name)
            for job in self.jobs.on(node.name):
                if job.record.reason.startswith(f"{node.name} is silent"):
                    self.jobs.update(job, reason="")
        if node.under_slurm:
            self._follow_boots(node)

    def tick(self) -> None:
        late = self.liveness.late if len(self.liveness.late) <= MAX_LATE else ()
        unheard = self.nodes.hosts.keys() & {*self._silent, *late}
        placed: defaultdict[str, dict[Job, Placement]] = defaultdict(dict)
        for number, placement in self.placements.items() if unheard else ():
            if job := self.jobs.live.get(int(number)):
                for name in unheard.intersection(placement.names):
                    placed[name][job] = placement
        orders = {
            name: order for name, known in placed.items() if (order := self._order(self.nodes.hosts[name], known))
        }
        if orders != self._orders:
            self._orders = orders
            for witness in self.witnesses.hosts():
                self.nodes.wake(witness)

    def orders(self, host: Node) -> dict[str, Rescue]:
        """What a witness is to do, by the silent host."""
        return self._orders if self._orders and is_witness(host) else {}

    def notice(self, node: Node) -> dict[str, object]:
        """What a node must know to lift a DOWN that we have caused."""
        reboot = self.reboots.get(node.name)
        return {"downs": self.downs.get(node.name, 0), "expected_boot": reboot.after if reboot else ""}

    def hear(self, witness: Node, report: RescueReport) -> None:
        if not (node := self.nodes.hosts.get(report.node)) or not node.under_slurm:
            return
        if report.set_down:
            self.events.add(
                "slurm_down", f"{witness.name} set it DOWN in Slurm, which requeues its jobs", node=node.name
            )
            self.downs[node.name] = self.clock.now()
            self.nodes.wake(node)
        freed = {(each.job, each.restarts) for each in report.freed}
        for job in self.jobs.on(node.name):
            if (placement := self.placements.get(str(job.id))) and (job.spec.slurm_job, placement.restarts) in freed:
                self.attempts.stop(job, Ending("lost", reason="it stopped reporting", node=node.name))
        if report.obstacle and node.record.silent:
            self._explain(node, printable(report.obstacle))

    def _order(self, node: Node, known: dict[Job, Placement]) -> Rescue | None:
        status, record = node.record.status, node.record
        if not status:
            return None
        pause = "many nodes are in trouble" if self.storm.members and not record.fenced else ""
        if why := "Nodemend only observes it" if status.observing else pause:
            if record.silent:
                self._explain(node, why)
            return None
        private: dict[tuple[int, int], bool] = {}
        for job, placement in known.items():
            run = job.spec.slurm_job or 0, placement.restarts
            private[run] = private.get(run, True) and self.resumption.writes_are_private(job)
        here = {job.spec.slurm_job for job in self.jobs.on(node.name)}
        stranded = [Stranded(*run, each, left=run[0] not in here) for run, each in private.items()]
        return Rescue(next(iter(known.values())).names[node.name], stranded, record.silent, record.fenced)

    def _explain(self, node: Node, why: str) -> None:
        ways = f"the node, for Slurm's own timeout, or for `nodemend fence {node.name}`"
        reason = f"{node.name} is silent, and is not set DOWN in Slurm: {why}; it waits for {ways}"
        for job in self.jobs.on(node.name):
            # One silent node of a job is enough to tell of.
            first = min(self._silent.intersection(job.record.nodes), default=node.name) == node.name
            if job.spec.slurm_job and first and job.record.reason != reason:
                self.jobs.update(job, reason=reason)
                self.events.add("slurm_waiting", reason, node=node.name, job=job.id, user=job.user)

    def _follow_boots(self, node: Node) -> None:
        boot, known = node.record.boot_id, self.reboots.get(node.name)
        repairs = [each for each in self.logbook.recent.get(node.name, {}).values() if each.playbook in _REBOOTS]
        if known and not known.after and boot != known.before:
            self.reboots[node.name] = Reboot(known.repair, known.before, boot)
            self.nodes.wake(node)
        elif any(each.outcome == "running" for each in repairs) and (not known or known.repair != repairs[-1].id):
            self.reboots[node.name] = Reboot(repairs[-1].id, boot)
        elif known and not known.after and repairs and repairs[-1].outcome == "failed":
            del self.reboots[node.name]
