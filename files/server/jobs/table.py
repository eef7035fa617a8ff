"""All live jobs, and the one way to change their records. Ended ones are only in the archive."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Collection
from typing import Any

from ....plugins.module_utils.errors import Refused
from ..access.credentials import Caller
from ..config import Config
from ..nodes.table import Nodes
from ..store.store import amended
from ..waiters import Waiters
from . import admission
from .archive import Archive
from .records import Attempt, Batch, Job, Record


class Jobs:
    """`changed` holds those that the other parts have yet to follow: at the start, all."""

    def __init__(self, config: Config, archive: Archive, nodes: Nodes) -> None:
        self.archive, self._nodes = archive, nodes
        self.live: dict[int, Job] = {}
        self.batches: dict[int, Batch] = {}
        self.per_user: Counter[str] = Counter()
        self.checkpointed: dict[int, Job] = {}
        """Those with checkpoints that have an attempt."""
        self.changed: OrderedDict[Job, None] = OrderedDict()
        self.waiters = Waiters()
        """Woken by job id when a job changes or has new output, and by `("batch", id)` when an array has ended."""
        self._by_node: defaultdict[str, dict[int, Job]] = defaultdict(dict)
        for job in sorted(archive.live(), key=lambda job: job.record.current is None):
            if job.batch.id not in self.batches:
                job.batch.need, job.batch.phases = admission.need_of(job.spec, config), archive.end_states(job.batch.id)
                job.batch.text_size = admission.text_size(job.spec)
            self._enter(job)

    def add(self, batch: Batch, key: str | None) -> Job:
        """Store a submission, with a job for each of its tasks. Returns the first."""
        self.archive.add(batch, key)
        blank = Record(time_limit=batch.spec.time_limit)
        for number, index in enumerate(batch.spec.array or [None], batch.id):
            self._enter(Job(number, batch, amended(blank, index=index)))
        self.archive.save(first := batch.jobs[batch.id])
        return first

    def update(self, job: Job, **changes: Any) -> None:
        """Change and save a live job's record, and wake those who wait for it."""
        before, batch = job.record, job.batch
        record = job.record = amended(before, **changes)  # type: ignore[misc]
        self.archive.save(job)
        self.changed[job] = None
        if (was := before.phase) != (phase := record.phase):
            batch.phases[was] -= 1
            batch.phases[phase] += 1
        if (record.current and record.current.parts) is not (before.current and before.current.parts):
            self._index(job, before.current)
        if record.current and _orders(record) != _orders(before):
            self.wake_nodes(job)
        if record.state != before.state:
            self.waiters.wake(job.id)
        if record.ended is not None:
            self._leave(job)

    def touch(self, jobs: Collection[Job]) -> None:
        """Have the other parts look at these jobs again."""
        if jobs:
            self.changed.update(dict.fromkeys(jobs))
            self.archive.store.plan_commit()

    def wake_nodes(self, job: Job) -> None:
        """End the polls of the job's nodes, for their orders have changed."""
        for name in job.record.current.holding if job.record.current else ():
            if node := self._nodes.hosts.get(name):
                self._nodes.wake(node)

    def find(self, number: int, caller: Caller) -> Job:
        """A job, live or ended, that the caller may see and act on."""
        job = self.live.get(number) or self.archive.get(number)
        require_access(number, job.user if job else None, caller)
        assert job
        return job

    def on(self, node: str) -> list[Job]:
        """The jobs that hold part of a node, oldest first."""
        here = self._by_node.get(node, {})
        return [here[number] for number in sorted(here)]

    def current(self, node: str, number: int, serial: int) -> Job | None:
        """The job, if this is its present attempt and the node's part in it is not over."""
        job = self._by_node.get(node, {}).get(number)
        return job if job and job.attempt.number == serial else None

    def phases(self, number: int) -> set[str]:
        """The phase of a job or, for an array's first task, those of all its tasks."""
        if number in self.batches:
            return set(+self.batches[number].phases)
        return {self.live[number].record.phase} if number in self.live else set(self.archive.end_states(number))

    def _enter(self, job: Job) -> None:
        batch = self.batches[job.batch.id] = job.batch
        if batch.spec.array_limit and len(batch.jobs) >= batch.spec.array_limit and not job.record.current:
            batch.throttled[job.id] = None
        self.live[job.id] = batch.jobs[job.id] = job
        self.changed[job] = None
        self.per_user[batch.user] += 1
        batch.phases[job.record.phase] += 1
        if job.record.current:
            self._index(job, None)

    def _leave(self, job: Job) -> None:
        batch = job.batch
        del self.live[job.id], batch.jobs[job.id]
        self.per_user[batch.user] -= 1
        batch.throttled.pop(job.id, None)
        if batch.throttled and len(batch.jobs) - len(batch.throttled) < (batch.spec.array_limit or 0):
            self.changed[batch.jobs[batch.throttled.popitem(last=False)[0]]] = None
        if not batch.jobs:
            del self.batches[batch.id]
            self.waiters.wake(("batch", batch.id))

    def _index(self, job: Job, before: Attempt | None) -> None:
        attempt = job.record.current
        held, holding = set(before.holding if before else ()), set(attempt.holding if attempt else ())
        for name in held - holding:
            del self._by_node[name][job.id]
        for name in holding - held:
            self._by_node[name][job.id] = job
        if attempt and job.spec.checkpoint:
            self.checkpointed[job.id] = job
        else:
            self.checkpointed.pop(job.id, None)


def require_access(number: int, owner: str | None, caller: Caller) -> None:
    if owner is None:
        raise Refused(404, f"there is no job {number}")
    if owner != caller.name and not caller.operator:
        raise Refused(403, f"job {number} is not yours")


def _orders(record: Record) -> object:
    attempt = record.current
    return attempt and (attempt.number, attempt.stage, attempt.ending is None, record.time_limit, record.cancelled)
