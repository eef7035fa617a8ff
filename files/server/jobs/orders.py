"""What each node is told about attempts: its own, and those that it knows but the server does not count."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from ...common.messages.agent import Assignment, AttemptOrder, AttemptStatus
from ..checkpoints.resumption import Resumption
from ..events.log import Events
from ..nodes.records import Node
from ..nodes.table import Nodes
from ..store.store import amended
from .attempts import Attempts
from .records import Job
from .restoration import Restoration
from .scheduler import Scheduler
from .table import Jobs

BYTES_PER_TICK = 16 << 20
"""Of one user's assignments. Each holds the script and the environment, so an array's would swamp the server."""


@dataclass
class AttemptOrders:
    events: Events
    nodes: Nodes
    jobs: Jobs
    scheduler: Scheduler
    restoration: Restoration
    attempts: Attempts
    resumption: Resumption
    _sent: Counter[str] = field(default_factory=Counter)
    _withheld: set[Node] = field(default_factory=set)

    def of(self, node: Node, known: Collection[str]) -> list[AttemptOrder]:
        """What the node's attempts should be doing."""
        orders = []
        for job in self.jobs.on(node.name):
            attempt = job.attempt
            want = "stop" if attempt.ending else attempt.stage
            order = AttemptOrder(job.id, attempt.number, want, job.record.time_limit)
            if want != "stop" and not attempt.parts[node.name].status and f"{job.id}.{attempt.number}" not in known:
                if self._sent[job.user] > BYTES_PER_TICK or self.restoration.doubts(job):
                    self._withheld.add(node)
                    self.attempts.offers[job] = 0
                    continue
                order.assignment = _assignment(job, node.name)
                self._sent[job.user] += job.batch.text_size
            if want == "run" and job.spec.prepares_first:
                order.contacts = [part.status.contact if part.status else {} for part in attempt.parts.values()]
            if job.spec.checkpoint:
                order.checkpoint = vars(self.resumption.instruction(job, node.name))
            orders.append(order)
        return orders

    def tick(self) -> None:
        self._sent.clear()
        while self._withheld:
            self.nodes.wake(self._withheld.pop())

    def superseded(self, node: Node, known: Collection[str]) -> list[str]:
        """The attempts that the node must stop. That of a job which a restored database lacks is left alone."""
        found = []
        for number, serial in sorted(map(_parse, known)):
            if self.jobs.current(node.name, number, serial):
                continue
            if number in self.jobs.live or self.jobs.archive.owner(number):
                found.append(f"{number}.{serial}")
            elif self.restoration.skipped(number):
                message = f"it runs job {number}, which the restored database lacks, on slots that count as free"
                self.events.add("unknown_job", message, node=node.name, key=f"unknown {number}")
        return found

    def account_for(self, node: Node, known: Collection[str]) -> None:
        """After a restore, a node is accounted for once each attempt that it has of a live job is counted or gone."""
        strays = [
            (job, serial)
            for number, serial in map(_parse, known if self.restoration.under_way else ())
            if (job := self.jobs.live.get(number)) and not self.jobs.current(node.name, number, serial)
        ]
        for job, serial in strays:
            if serial > job.record.serial and self._may_have_had(node, job):
                self._pass_over(job, serial)
        if not strays:
            self.restoration.account_for(node.name)

    def adopt(self, node: Node, status: AttemptStatus) -> None:
        """Take up an attempt that began after the backup. One with other nodes or checkpoints cannot be."""
        job, host = self.jobs.live.get(status.job), self.scheduler.hosts.get(node.name)
        if job and host and self._may_have_had(node, job) and status.attempt > job.record.serial:
            self._pass_over(job, status.attempt)
            if status.phase in ("running", "ended") and job.spec.nodes == 1 and not job.spec.checkpoint:
                self.attempts.begin(
                    job, {node.name: (share := host.carve(job.batch.need, 0, job.user))}, status.attempt
                )
                self.scheduler.occupy(node.name, job.id, share)

    def _may_have_had(self, node: Node, job: Job) -> bool:
        """Whether the node could have been given the job since the backup. Only then is it believed."""
        if not self.restoration.doubts(job) or not (host := self.scheduler.hosts.get(node.name)):
            return False
        return node.under_slurm if job.spec.slurm_job else host.could_hold(job.batch.need)

    def _pass_over(self, job: Job, serial: int) -> None:
        """A later attempt shows that the one in the backup has ended."""
        self.jobs.update(job, serial=serial, current=None, nodes=[], state="pending")
        if job.spec.checkpoint:
            self.resumption.forget_attempt(job)


def _parse(name: str) -> tuple[int, int]:
    number, _, serial = name.partition(".")
    return (int(number), int(serial)) if len(name) < 19 and number.isdecimal() and serial.isdecimal() else (0, 0)


def _assignment(job: Job, node: str) -> Assignment:
    attempt, index = job.attempt, job.record.index
    names, part = list(attempt.parts), attempt.parts[node]
    spec = amended(job.spec, array=[], dependencies=[])
    spec = job.with_output_named(spec) if job.record.began_on else spec
    spec = amended(spec, queue=job.record.queue, time_limit=job.record.time_limit) if job.record.queue else spec
    return Assignment(
        *(job.id, attempt.number, job.user, job.batch.uid, spec, names, names.index(node)),
        *(part.slots, part.gpus, None if index is None else job.batch.id, index, attempt.secret),
        *(job.batch.size, job.record.attempts),
        slot_counts=[len(each.slots) for each in attempt.parts.values()] if spec.exclusive else [],
    )
