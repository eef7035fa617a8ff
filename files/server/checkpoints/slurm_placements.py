"""Which nodes Slurm has given to each job of `nodemend run`, and what to do when they do not suit it."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.checkpoints import UNTESTED
from ...common.messages.slurm import Move, PartRequest
from ..clock import Clock
from ..jobs.attempts import Attempts
from ..jobs.records import Ending, Job
from ..jobs.table import Jobs
from ..nodes.records import Node
from ..nodes.table import Nodes
from .ledger import Ledgers
from .resumption import Resumption

JOINED_FOR = 10
"""A node that waits for an attempt says so again within this many seconds."""
STEP_ENDED = "its step has ended on one of its nodes"
"""It also seems so for a moment after each attempt."""
TRIES = 2
"""How many allocations in a row may fail to fit a checkpoint. Each costs the job a wait in Slurm's queue."""


@dataclass(frozen=True)
class Placement:
    restarts: int
    """Which run of Slurm's job this is."""
    names: dict[str, str]
    """The NodeName of each host that the controller has shown in it."""
    began: bool = False
    """An attempt has had all its nodes."""
    misfits: list[int] = field(default_factory=list)
    """The runs that could not restore the job since one last did."""
    excluded: list[str] = field(default_factory=list)
    """The nodes that those had."""
    held: str = ""
    """Why this run is to be the last until a person says otherwise."""


@dataclass(frozen=True)
class _Joined:
    part: PartRequest
    time: float


@dataclass
class Placements:
    clock: Clock
    nodes: Nodes
    jobs: Jobs
    ledgers: Ledgers
    resumption: Resumption
    attempts: Attempts
    saved: MutableMapping[str, Placement]
    """By the id of a live job."""
    _joined: dict[int, dict[str, _Joined]] = field(default_factory=dict)

    def name(self, job: Job, node: str, restarts: int) -> str:
        """The node's NodeName, if it is known to be in that run of Slurm's job."""
        placement = self.saved.get(str(job.id))
        return placement.names.get(node, "") if placement and placement.restarts == restarts else ""

    def admit(self, job: Job, node: str, name: str, restarts: int) -> bool:
        """Note the batch host that the controller shows. False for a run that a later one has followed."""
        before = self.saved.get(str(job.id))
        if before and before.restarts > restarts:
            return False
        if before and before.restarts == restarts and node in before.names:
            return True
        if job.record.current:
            self.attempts.stop(job, Ending("lost", reason=f"Slurm has started its job {job.spec.slurm_job} again"))
        for ended in [number for number in self.saved if int(number) not in self.jobs.live]:
            del self.saved[ended]
            self._joined.pop(int(ended), None)
        self._joined.pop(job.id, None)
        self.saved[str(job.id)] = Placement(restarts, {node: name})
        if before and before.held:
            # A person has released it, and may have put the old files back.
            self.ledgers.update(self.ledgers.of(job).job, mismatches={})
        elif before and before.restarts in before.misfits:
            self._update(job, misfits=before.misfits, excluded=before.excluded)
        return True

    def join(self, job: Job, node: str, name: str, part: PartRequest) -> bool:
        """Take a node's offer. False for a run that a later one has followed."""
        placement = self.saved.get(str(job.id))
        if not placement or placement.restarts < part.restarts:
            raise Refused(503, f"the batch host of job {job.id} has yet to be confirmed")
        if placement.restarts > part.restarts:
            return False
        if node not in placement.names:
            self._update(job, names=placement.names | {node: name})
        self._joined.setdefault(job.id, {})[node] = _Joined(part, self.clock.now())
        return True

    def seats(self, job: Job, batch_host: str) -> dict[str, list[int]]:
        """The CPUs of each node that is ready, by rank, as far as no rank is missing."""
        fresh = self.clock.now() - JOINED_FOR
        ready = {each.part.rank: node for node, each in self._joined.get(job.id, {}).items() if each.time > fresh}
        seats: dict[str, list[int]] = {}
        while ready.get(0) == batch_host and (node := ready.get(len(seats))) and node in self.nodes.hosts:
            seats[node] = self._joined[job.id][node].part.cpus
        return seats

    def objection(self, job: Job, ready: list[str], given: int) -> tuple[str, Move] | None:
        """Why the job cannot go on in this run of Slurm's, and what Slurm is to be asked for."""
        placement = self.saved[str(job.id)]
        if placement.held:
            return placement.held, Move(at_once=True, hold=True, readmit=placement.excluded)
        if given != job.spec.nodes:
            return f"it ran on {job.spec.nodes} nodes, and Slurm has given it {given}", Move(True, nodes=job.spec.nodes)
        hosts = [self.nodes.hosts[name] for name in placement.names if name in self.nodes.hosts]
        for node in hosts:
            if node.state != "ready":
                return f"{node.name}: {node.reason}" if given > 1 else node.reason, Move(
                    bool(node.gates or node.drained)
                )
        if any(_problem(node, job) == UNTESTED for node in hosts):
            return None
        unfit = {node: why for node in hosts if (why := self.resumption.objection(job, node.name))}
        if unfit and len(ready) == given:
            return self._answer_misfit(job, placement, unfit)
        return (STEP_ENDED, Move()) if len(ready) < given and placement.began else None

    def obstacle(self, job: Job) -> str:
        """What the job waits for on these nodes, and would gain nothing by leaving them."""
        hosts = filter(None, map(self.nodes.hosts.get, self.saved[str(job.id)].names))
        testing = (node.name for node in hosts if _problem(node, job) == UNTESTED)
        return next((f"waiting for {name} to end its self-test of {job.wish.engine}" for name in testing), "")

    def has_silent_node(self, job: Job, restarts: int) -> bool:
        placement = self.saved.get(str(job.id))
        hosts = map(self.nodes.hosts.get, placement.names if placement and placement.restarts == restarts else ())
        return any(node and node.record.silent for node in hosts)

    def note_begun(self, job: Job) -> None:
        """Each offer is good for one attempt."""
        self._update(job, began=True)
        self._joined.pop(job.id, None)

    def _answer_misfit(self, job: Job, placement: Placement, unfit: dict[Node, str]) -> tuple[str, Move]:
        node, why = next(iter(unfit.items()))
        names = [placement.names[each.name] for each in unfit]
        if _problem(node, job):
            return f"{node.name}: {why}", Move(exclude=names)
        misfits = sorted({*placement.misfits, placement.restarts})
        if len(misfits) < TRIES and self._count_hopeful(job, node) >= job.spec.nodes:
            self._update(job, misfits=misfits, excluded=sorted({*placement.excluded, *names}))
            return f"{node.name}: {why}", Move(at_once=True, exclude=names)
        number = job.spec.slurm_job
        held = (
            f"held, since too few nodes seem able to restore it ({node.name}: {why}). Once nodes are as they were, run "
            f"`scontrol release {number}`. Or run `scancel {number}`, and `nodemend fetch {job.id}` brings its files"
        )
        self._update(job, held=held)
        self.jobs.update(job, reason=held)
        return held, Move(at_once=True, hold=True, readmit=placement.excluded)

    def _count_hopeful(self, job: Job, misfit: Node) -> int:
        """The nodes that may yet do. If the misfit has had new libraries since the checkpoint, none that also has."""
        taken = max((each.time for each in self.ledgers.of(job).checkpoints), default=0)

        def patched(node: Node) -> bool:
            stamp = node.extras.checkpoints.libraries if node.extras.checkpoints else ""
            return stamp.isdecimal() and int(stamp) / 1e9 > taken

        others = (node for node in self.nodes if node.under_slurm and not (patched(misfit) and patched(node)))
        return sum(not self.resumption.objection(job, node.name) for node in others)

    def _update(self, job: Job, **changes: Any) -> None:
        self.saved[str(job.id)] = replace(self.saved[str(job.id)], **changes)


def _problem(node: Node, job: Job) -> str:
    """Why the job's engine does not work on the node."""
    able = node.extras.checkpoints
    return able.engines.get(job.wish.engine or "", "it is not set up") if able else "it has no job storage"
