"""Keeps the scheduler's picture true to the records of nodes and jobs, and starts what it places."""

import functools
import math
from dataclasses import dataclass, field

from ...common.messages.agent import Capacity
from ..checkpoints.resumption import Resumption
from ..checkpoints.rounds import Rounds
from ..clock import Clock
from ..nodes.records import Node
from .attempts import Attempts
from .dependencies import Dependencies
from .holds import Holds
from .lanes import Want
from .outcomes import Outcomes
from .records import Job
from .resources import Host, Share
from .restoration import Restoration
from .scheduler import Scheduler
from .table import Jobs
from .usage import Usage


@dataclass
class Queue:
    clock: Clock
    jobs: Jobs
    scheduler: Scheduler
    usage: Usage
    dependencies: Dependencies
    holds: Holds
    restoration: Restoration
    outcomes: Outcomes
    attempts: Attempts
    resumption: Resumption
    rounds: Rounds
    _holding: dict[Job, set[str]] = field(default_factory=dict)
    _slots: dict[Job, int] = field(default_factory=dict)
    _pass_due: bool = False
    _next_pass: float = 0

    def __post_init__(self) -> None:
        for number in set(map(int, self.scheduler.reservations)) - self.jobs.live.keys():
            self.scheduler.remove(number)

    def follow_node(self, node: Node) -> None:
        status, host = node.record.status, self.scheduler.hosts.get(node.name)
        if not (status and node.compute):
            self.scheduler.forget(node.name)
            return
        if not host:
            host = Host(node.name, Capacity())
            self.jobs.touch(self.jobs.on(node.name))
        host.resize(status.capacity)
        host.listening = node.session.polling
        host.usable = node.state == "ready" and not status.pause
        window = node.next_window(date := self.clock.date())
        host.closes = window.start - round(date - self.clock.now()) if window else math.inf
        host.closes_for = str(window or "")
        self.scheduler.refresh(host)
        self._pass_due = True

    def follow(self, job: Job) -> None:
        record, self._pass_due = job.record, True
        if record.current or job in self._holding:
            self._follow_shares(job)
        for batch in self.dependencies.follow(job):
            self.jobs.touch(batch.jobs.values())
        self.holds.follow(job)
        if record.current or record.ended is not None:
            self.scheduler.remove(job.id)
        elif not record.serial and (never := self.dependencies.never(job.batch) or self.holds.never(job)):
            self.outcomes.finish(job, "cancelled", never)
        elif self._held(job):
            self.scheduler.remove(job.id)
        else:
            spec, wish, limit = job.spec, job.spec.checkpoint, record.time_limit or math.inf
            veto = functools.partial(self._veto, job) if wish or record.avoided else None
            alike = wish.engine if wish and not record.serial and not wish.from_job else veto and job.id
            self.scheduler.add(Want(job.id, job.user, job.batch.need, spec.priority, limit, veto, alike, spec.rank))

    def reason(self, job: Job) -> str:
        """Why a job waits, or how it ended."""
        before = job.record.reason
        if job.id not in self.jobs.live or job.record.current:
            return (job.record.current and self.attempts.trouble(job)) or before
        want = self.scheduler.wants.get(job.id)
        now = self._held(job) or (self.scheduler.explain(want) if want else "")
        return "; ".join(filter(None, (now, "" if before in now else f"before: {before}")))

    def obstacle(self, job: Job) -> str:
        """Why the job can start on no node, whoever schedules it."""
        if self.restoration.doubts(job):
            return self.restoration.reason()
        return self.resumption.waits_for(job) if job.spec.checkpoint else ""

    def schedule(self) -> None:
        """Start what fits, if anything has changed. The scheduler gets at most a quarter of the server's time."""
        began = self.clock.now()
        self.usage.save()
        if self._pass_due and self.scheduler.wants and began >= self._next_pass:
            self._pass_due = False
            placements = self.scheduler.plan(began)
            if (pause := 3 * (self.clock.now() - began)) > 0.005:
                self._next_pass = self.clock.now() + pause
                self.clock.system.later(pause + 0.002, self.jobs.archive.store.plan_commit)
            for placement in placements:
                job = self.jobs.live[placement.job]
                self._holding[job] = set(placement.shares)
                if job.spec.queues:
                    self._enter_queue(job, [self.scheduler.hosts[name] for name in placement.shares])
                self.attempts.begin(job, placement.shares)

    def tick(self) -> None:
        """Look again at what depends on time alone, and make room for a job of higher rank, or its user's priority."""
        self._pass_due = True
        self.holds.tick()
        running = sorted(self.jobs.checkpointed.values(), key=lambda job: (job.spec.rank, job.spec.priority, -job.id))
        for want in self.scheduler.waiting(16) if running else ():
            lower = [job.id for job in running if _yields(job, want) and self.rounds.can_suspend(job)]
            leaving = [job.id for job in self._holding if job.record.current and job.attempt.ending] if lower else []
            if victims := self.scheduler.victims(want, lower, leaving) if lower else []:
                for victim in victims:
                    self.rounds.suspend(self.jobs.live[victim], f"preempted by job {want.job}")
                return

    def _enter_queue(self, job: Job, hosts: list[Host]) -> None:
        """Note which of its queues the job runs in. One that named no time limit gets that queue's."""
        pool = next(pool for pool in job.batch.need.pools if all(map(pool.has, hosts)))
        limits = list(filter(None, (job.record.time_limit, pool.max_time)))
        self.jobs.update(job, queue=pool.queue, time_limit=min(limits, default=None))

    def _held(self, job: Job) -> str:
        if job.spec.slurm_job:
            return f"waiting for Slurm to run its job {job.spec.slurm_job}"
        awaited = "" if job.record.serial else self.dependencies.awaits(job.batch) or self.holds.awaits(job)
        if not awaited and job.id in job.batch.throttled:
            return f"waiting: its array runs at most {job.spec.array_limit} at a time"
        return awaited or self.obstacle(job)

    def _veto(self, job: Job, name: str) -> str | None:
        if (avoided := job.record.avoided.get(name)) and avoided.until > self.clock.now():
            return avoided.reason
        return self.resumption.objection(job, name) if job.spec.checkpoint else None

    def _follow_shares(self, job: Job) -> None:
        attempt = job.record.current
        holding = attempt.holding if attempt else []
        for name in self._holding.pop(job, set()).difference(holding):
            self.scheduler.release(name, job.id)
        slots = sum(len(attempt.parts[name].slots) for name in holding) if attempt and not job.spec.slurm_job else 0
        self.usage.hold(job.user, slots - self._slots.pop(job, 0))
        if attempt:
            self._holding[job], self._slots[job] = set(holding), slots
            ends = (attempt.began or attempt.assigned) + (job.record.time_limit or math.inf)
            for name in holding:
                part = attempt.parts[name]
                share = Share(part.slots, part.gpus, job.spec.memory, ends, job.user, job.spec.exclusive_user)
                self.scheduler.occupy(name, job.id, share)


def _yields(job: Job, want: Want) -> bool:
    own = job.user == want.user and job.spec.priority < want.priority
    return job.spec.rank < want.rank or (job.spec.rank == want.rank and own)
