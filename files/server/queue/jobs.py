"""A job's life between its attempts: submitted, held, queued, and ended."""

from __future__ import annotations

import asyncio
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec, JobState
from ...common.messages.agent import Capacity
from ..config import Config
from ..credentials import Caller
from ..events import Events
from ..liveness import Liveness
from ..nodes import Node, Nodes
from ..signals import Listeners, Waiters
from ..store import Store
from . import admission, dependencies, verdict
from .archive import Archive
from .attempts import Attempts
from .guardian import Guardian
from .model import Batch, Ending, Job, Record
from .resources import Host
from .scheduler import Scheduler, Want

MAX_LIVE_JOBS_PER_USER = 1_000_000


class Jobs:
    """All live jobs. Ended ones are only in the archive."""

    guardian: Guardian
    """The checkpoint feature sets it."""

    def __init__(self, config: Config, store: Store, events: Events, nodes: Nodes, liveness: Liveness) -> None:
        self._config, self._store, self._events, self._nodes = config, store, events, nodes
        self.live: dict[int, Job] = {}
        self.archive = Archive(store)
        self.scheduler = Scheduler()
        self.attempts = Attempts(self, nodes, liveness)
        self.waiters = Waiters()
        """Woken by job id when a job changes or has new output, and by `("batch", id)` when an array has ended."""
        self.vetters: list[Callable[[JobSpec, Caller], None]] = []
        """Each may refuse a submission, or complete its spec."""
        self.on_submit: Listeners[[Job]] = Listeners()
        self.on_end: Listeners[[Job]] = Listeners()
        """The job has reached its last state."""
        self.keepers: list[Callable[[int], bool]] = []
        """Each says whether an ended job is still needed, as it is while its results have not come back."""
        self.on_forgotten: Listeners[[range]] = Listeners()
        self._held: dict[int, str] = {}
        self._admitted: set[int] = set()
        self._dependents: defaultdict[int, set[int]] = defaultdict(set)
        self._states: dict[int, Counter[str]] = {}
        self._avoided: dict[int, dict[str, tuple[float, str]]] = {}
        self._to_consider: deque[int] = deque()
        self._per_user: Counter[str] = Counter()
        self._explained: dict[int, str] = {}
        self._pass_due, self._next_pass = False, 0.0
        nodes.on_change.add(self._follow_node)
        nodes.on_removed.add(lambda node: self.scheduler.forget(node.name))

    def load(self) -> None:
        """Go on from what the database holds."""
        for node in self._nodes:
            self._follow_node(node)
        jobs = self.archive.select("ended IS NULL ORDER BY id", whole=True)
        for job in jobs:
            if not job.batch.live:
                job.batch.need = admission.need_of(job.spec, self._config)
                counted = self._store.query(
                    "SELECT state, count(*) FROM jobs WHERE id BETWEEN ? AND ? GROUP BY state",
                    (job.batch.id, job.batch.id + job.batch.size - 1),
                )
                self._states[job.batch.id] = Counter(dict(map(tuple, counted)))
            self._enter(job)
            if job.record.current:
                self._admit(job)
        self.attempts.resume([job for job in jobs if job.record.current])
        for job in jobs:
            self.reconsider(job)

    def submit(self, spec: JobSpec, caller: Caller, key: str | None = None) -> tuple[int, list[str]]:
        """Queue a job or an array. Returns its id and what the user should be told."""
        assert caller.uid is not None
        if key and (earlier := self.archive.submitted_as(caller.name, key)):
            return earlier, []
        spec = self.guardian.complete(spec, caller) if spec.checkpoint else spec
        admission.vet(spec, caller, self._config)
        for vet in self.vetters:
            vet(spec, caller)
        need = admission.shape(spec, self._config, self.scheduler.hosts.values())
        for pattern in filter(None, (spec.nodelist, spec.exclude)):
            self._nodes.named(pattern)
        for dependency in spec.dependencies:
            self.find(dependency.job, caller)
        hosts = self.scheduler.hosts
        if not spec.slurm_job and admission.count_suitable(need, hosts.values(), need.nodes) < need.nodes:
            unreported = sum(
                node.name not in hosts and (need.only is None or node.name in need.only) for node in self._nodes
            )
            admission.refuse_impossible(need, hosts.values(), unreported)
        indexes: list[int | None] = [*spec.array] or [None]
        if self._per_user[caller.name] + len(indexes) > MAX_LIVE_JOBS_PER_USER:
            raise Refused(400, f"a user can have at most {MAX_LIVE_JOBS_PER_USER} jobs that have not ended")
        notes = self.guardian.accept(spec, caller) if spec.checkpoint else []
        batch = Batch(self.archive.next_id, len(indexes), caller.name, caller.uid, time.time(), spec, need)
        jobs = [
            Job(batch.id + place, batch, Record(index=index, time_limit=spec.time_limit))
            for place, index in enumerate(indexes)
        ]
        # Before the first write, so that the placement shares the submission's commit.
        self.wake()
        self.archive.add(batch, jobs, key)
        self._states[batch.id] = Counter(pending=len(jobs))
        for job in jobs:
            self._enter(job)
            self.on_submit(job)
            self._to_consider.append(job.id)
        return batch.id, notes

    def find(self, number: int, caller: Caller) -> Job:
        """A job, live or ended, that the caller may see and act on."""
        job = self.live.get(number) or next(iter(self.archive.select("id = ?", (number,))), None)
        if job is None:
            raise Refused(404, f"there is no job {number}")
        if job.user != caller.name and not caller.operator:
            raise Refused(403, f"job {number} is not yours")
        return job

    def on(self, node: Node) -> list[Job]:
        """The jobs that hold part of a node."""
        return list(self.attempts.by_node.get(node.name, {}).values())

    def states(self, number: int) -> set[str]:
        """The states of a job or, for an array's first task, of all its tasks."""
        if number in self._states:
            return set(+self._states[number])
        if number in self.live:
            return {self.live[number].record.state}
        sql = (
            "SELECT DISTINCT state FROM jobs"
            " WHERE id BETWEEN ?1 AND coalesce((SELECT ?1 + size - 1 FROM submissions WHERE id = ?1), ?1)"
        )
        return {row["state"] for row in self._store.query(sql, (number,))}

    def cancel(self, job: Job, reason: str) -> None:
        """End a job for good. One that runs counts as cancelled once its processes are gone."""
        if job.id not in self.live or job.record.cancelled:
            return
        job.record.cancelled = reason
        if job.record.current:
            self.attempts.stop(job, Ending("stopped", reason=reason))
        else:
            self.finish(job, "cancelled", reason)

    def set_time_limit(self, job: Job, seconds: float | None) -> None:
        """Change a live job's limit, also while it runs."""
        job.record.time_limit = seconds
        self.archive.save(job)
        self.attempts.retime(job)
        self.reconsider(job)

    def reason(self, job: Job) -> str:
        """Why a job waits, or how it ended."""
        if job.id not in self.live or job.record.current:
            return self.attempts.trouble(job) or job.record.reason
        if job.id in job.batch.throttled:
            return f"waiting: its array runs at most {job.spec.array_limit} at a time"
        now = self._held.get(job.id, "")
        if want := self.scheduler.first_like(job.id):
            now = self._explained.get(want.job) or self._explained.setdefault(want.job, self.scheduler.explain(want))
        before = job.record.reason
        return "; ".join(filter(None, (now, "" if before in now else f"before: {before}")))

    def push(self, job: Job) -> None:
        """The orders for the job's nodes have changed."""
        for name in job.record.current.parts if job.record.current else ():
            if node := self._nodes.hosts.get(name):
                self._nodes.wake(node)

    def reconsider(self, job: Job) -> None:
        """What holds a waiting job may have changed."""
        self._to_consider.append(job.id)
        self.wake()

    def wake(self) -> None:
        """Have the scheduler look soon. Its passes get at most a quarter of the server's time."""
        if not self._pass_due:
            self._pass_due = True
            loop, pause = asyncio.get_running_loop(), self._next_pass - time.monotonic()
            loop.call_later(pause, self._schedule) if pause > 0.005 else loop.call_soon(self._schedule)

    def tick(self) -> None:
        """What depends on time alone."""
        self._explained.clear()
        self.attempts.tick()
        self._preempt()
        if self._admitted:
            self.wake()

    def set_state(self, job: Job, state: JobState, reason: str) -> None:
        """Store a live job's new state, and tell those who wait for it."""
        record, counts = job.record, self._states[job.batch.id]
        counts[record.state] -= 1
        counts[state] += 1
        news = counts[record.state] == 0 or counts[state] == 1
        record.state, record.reason = state, reason
        self.archive.save(job)
        self.waiters.wake(job.id)
        for awaited in {job.id, job.batch.id} if news else {job.id} - {job.batch.id}:
            self._to_consider.extend(self._dependents.pop(awaited, ()))
        if self._to_consider:
            self.wake()

    def conclude(self, job: Job, ending: Ending) -> None:
        """An attempt is over on all its nodes: end the job, or queue it again."""
        record = job.record
        suitable = (
            admission.count_suitable(
                job.batch.need, self.scheduler.hosts.values(), job.spec.nodes + verdict.MAX_REFUSALS
            )
            if ending.outcome == "refused"
            else 0
        )
        decided = verdict.judge(job.spec, ending, record.setbacks, suitable)
        if job.spec.checkpoint:
            decided = self.guardian.judge(job, ending, decided)
        if record.cancelled and decided.state != "completed":
            decided = verdict.Verdict("cancelled", record.cancelled)
        if decided.state not in ("pending", "suspended"):
            record.exit_code = ending.exit_code
            self.finish(job, decided.state, decided.reason)
            return
        if decided.setback:
            record.setbacks[decided.setback] = record.setbacks.get(decided.setback, 0) + 1
        if decided.avoid and ending.node:
            self._avoided.setdefault(job.id, {})[ending.node] = (
                time.monotonic() + decided.avoid,
                ending.reason or decided.reason,
            )
        if ending.outcome != "declined" or record.setbacks.get("declined", 0) <= 3:
            self._events.add(
                "job_requeued" if decided.state == "pending" else "job_suspended",
                decided.reason,
                node=ending.node or None,
                job=job.id,
                user=job.user,
            )
        record.nodes = []
        self.set_state(job, decided.state, decided.reason)
        self.reconsider(job)

    def finish(self, job: Job, state: JobState, reason: str) -> None:
        """Give a job that has no attempt its last state."""
        job.record.ended = time.time()
        self.set_state(job, state, reason)
        self._withdraw(job)
        self._avoided.pop(job.id, None)
        del self.live[job.id]
        self._per_user[job.user] -= 1
        job.batch.live -= 1
        if not job.batch.live:
            del self._states[job.batch.id]
            self.waiters.wake(("batch", job.batch.id))
        if state in ("failed", "timeout"):
            self._events.add(f"job_{state}", reason, node=next(iter(job.record.nodes), None), job=job.id, user=job.user)
        self.on_end(job)

    def _enter(self, job: Job) -> None:
        self.live[job.id] = job
        self._per_user[job.user] += 1
        job.batch.live += 1

    def _admit(self, job: Job) -> None:
        self._admitted.add(job.id)
        job.batch.admitted += 1

    def _withdraw(self, job: Job) -> None:
        """Take the job out of wherever it waits, and let the next task of a throttled array have its place."""
        batch = job.batch
        self._held.pop(job.id, None)
        batch.throttled.pop(job.id, None)
        self.scheduler.remove(job.id)
        if job.id in self._admitted:
            self._admitted.remove(job.id)
            batch.admitted -= 1
            if batch.throttled:
                self._to_consider.append(batch.throttled.popitem(last=False)[0])
                self.wake()

    def _consider(self, job: Job, known: dict[int, set[str]]) -> None:
        spec, held = job.spec, None
        for wanted in spec.dependencies if not job.record.serial else ():
            states = known.get(wanted.job) or known.setdefault(wanted.job, self.states(wanted.job))
            standing = dependencies.weigh(wanted.condition, states)
            if standing == "never":
                self.finish(job, "cancelled", f"its dependency {wanted.condition}:{wanted.job} can never be met")
                known.clear()
                return
            if standing == "open":
                self._dependents[wanted.job].add(job.id)
                held = held or f"waiting for job {wanted.job} ({wanted.condition})"
        if spec.slurm_job:
            held = f"waiting for Slurm to run its job {spec.slurm_job}"
        if held := held or (self.guardian.waits_for(job) if spec.checkpoint else None):
            self._withdraw(job)
            self._held[job.id] = held
            return
        self._held.pop(job.id, None)
        if job.id not in self._admitted:
            if spec.array_limit and job.batch.admitted >= spec.array_limit:
                job.batch.throttled[job.id] = None
                return
            job.batch.throttled.pop(job.id, None)
            self._admit(job)
        veto = (lambda name: self._veto(job, name)) if spec.checkpoint or job.id in self._avoided else None
        self.scheduler.remove(job.id)
        self.scheduler.add(
            Want(job.id, job.user, job.batch.need, spec.priority, job.record.time_limit or math.inf, veto)
        )

    def _veto(self, job: Job, name: str) -> str | None:
        until, why = self._avoided.get(job.id, {}).get(name, (0, ""))
        if until > time.monotonic():
            return why
        return self.guardian.objects_to(job, self._nodes.hosts[name]) if job.spec.checkpoint else None

    def _schedule(self) -> None:
        known: dict[int, set[str]] = {}
        try:
            while self._to_consider:
                job = self.live.get(self._to_consider.popleft())
                if job and not job.record.current:
                    self._consider(job, known)
        finally:
            self._pass_due = False
        began = time.monotonic()
        placements = self.scheduler.plan(time.time())
        self._next_pass = began + 4 * (time.monotonic() - began)
        for placement in placements:
            self.attempts.begin(self.live[placement.job], placement.shares)

    def _preempt(self) -> None:
        running = sorted(self.attempts.checkpointed.values(), key=lambda job: (job.spec.priority, -job.id))
        for want in self.scheduler.waiting()[:4] if running else ():
            lower = [job.id for job in running if job.spec.priority < want.priority and self.guardian.can_suspend(job)]
            if victims := self.scheduler.victims(want, lower, self.attempts.stopping) if lower else []:
                for victim in victims:
                    self.guardian.suspend(self.live[victim], f"preempted by job {want.job}")
                return

    def _follow_node(self, node: Node) -> None:
        if not node.record.status:
            return
        capacity = node.record.status.capacity if node.compute else Capacity()
        if host := self.scheduler.hosts.get(node.name) or (Host(node.name, capacity) if node.compute else None):
            host.capacity, host.usable = capacity, node.compute and node.takes_jobs
            self.scheduler.refresh(host)
            if host.usable and self._admitted:
                self.wake()
