"""What keeps a job waiting besides its dependencies: a date, a job of the same name, one task, or a job's results."""

import functools
import heapq
import itertools
import time
from collections import defaultdict

from ..checkpoints.ledger import Ledgers
from ..clock import Clock
from .records import Batch, Job
from .table import Jobs


class Holds:
    """Says why a job that has never started cannot yet, and has it looked at again when that may have changed."""

    def __init__(self, clock: Clock, jobs: Jobs, ledgers: Ledgers) -> None:
        self._clock, self._jobs, self._ledgers = clock, jobs, ledgers
        self._alarms: list[tuple[float, int]] = []
        self._set: set[tuple[float, int]] = set()
        self._awaiting: defaultdict[int, set[Job]] = defaultdict(set)
        """By the live job whose end they wait for."""
        self._unreturned: defaultdict[int, set[Job]] = defaultdict(set)
        """By the ended job whose results they wait for."""
        self._named: defaultdict[tuple[str, str], dict[int, Batch]] = defaultdict(dict)
        self._singletons: set[tuple[str, str]] = set()
        self._tasks = functools.lru_cache(16)(jobs.archive.tasks)
        for number, batch in sorted(jobs.batches.items()):
            self._named[batch.user, batch.spec.name][number] = batch

    def awaits(self, job: Job) -> str:
        """What it still waits for."""
        spec = job.spec
        if spec.begin and self._clock.date() < spec.begin:
            self._wake_at(spec.begin, job.batch)
            return f"waiting until {_date(spec.begin)}"
        if (parent := spec.after_results) and parent in self._jobs.live:
            self._awaiting[parent].add(job)
            return f"waiting for job {parent}, which submitted it, to end and bring its files back"
        if parent and self._results(parent) == "away":
            self._unreturned[parent].add(job)
            return f"waiting for the files of job {parent}, which submitted it; `nodemend fetch {parent}` brings them"
        for task in self._corresponding(job):
            if task in self._jobs.live:
                self._awaiting[task].add(job)
                return f"waiting for job {task} (aftercorr)"
        if spec.singleton and (other := self._namesake(job)):
            return f"waiting for job {other} of the same name (singleton)"
        return ""

    def never(self, job: Job) -> str:
        """Why it waits in vain."""
        spec, live = job.spec, self._jobs.live
        if spec.deadline:
            if self._clock.date() > (latest := spec.deadline - (job.record.time_limit or 0)):
                return f"it could no longer end by its deadline, {_date(spec.deadline)}"
            self._wake_at(latest, job.batch)
        if (parent := spec.after_results) and parent not in live and self._results(parent) == "lost":
            return f"the files of job {parent}, which submitted it, were purged before they came back"
        for task in self._corresponding(job):
            if task not in live and self._jobs.archive.state(task) != "completed":
                return f"its dependency aftercorr:{task} can never be met"
        return ""

    def follow(self, job: Job) -> None:
        """Take in a job's new record."""
        batch, name = job.batch, (job.user, job.spec.name)
        if job.record.ended is not None:
            self._touch(self._awaiting.pop(job.id, set()))
        if batch.jobs:
            self._named[name][batch.id] = batch
        else:
            self._named[name].pop(batch.id, None)
        if not self._named[name]:
            del self._named[name]
            self._singletons.discard(name)
        elif name in self._singletons and (first := self._first(name)) and first is not job and not first.record.serial:
            self._jobs.touch([first])

    def tick(self) -> None:
        while self._alarms and self._alarms[0][0] < self._clock.date():
            self._set.remove(alarm := heapq.heappop(self._alarms))
            if batch := self._jobs.batches.get(alarm[1]):
                self._jobs.touch(batch.jobs.values())
        for parent, waiting in list(self._unreturned.items()):
            if self._results(parent) != "away" or all(job.id not in self._jobs.live for job in waiting):
                self._touch(self._unreturned.pop(parent))

    def _touch(self, jobs: set[Job]) -> None:
        self._jobs.touch(sorted((job for job in jobs if job.id in self._jobs.live), key=lambda job: job.id))

    def _wake_at(self, date: float, batch: Batch) -> None:
        if (alarm := (date, batch.id)) not in self._set:
            self._set.add(alarm)
            heapq.heappush(self._alarms, alarm)

    def _results(self, parent: int) -> str:
        ledger = self._ledgers.find(parent)
        return "back" if not ledger or ledger.returned else "lost" if ledger.purged else "away"

    def _corresponding(self, job: Job) -> list[int]:
        return [self._tasks(array).get(job.record.index, array) for array in job.batch.corresponding]

    def _first(self, name: tuple[str, str]) -> Job | None:
        return next((job for batch in self._named[name].values() for job in batch.jobs.values()), None)

    def _namesake(self, job: Job) -> int | None:
        """An earlier job of its name that has not ended, or a later one that has started."""
        self._singletons.add(name := (job.user, job.spec.name))
        if (first := self._first(name)) and first is not job:
            return first.id
        others = (other for batch in self._named[name].values() for other in itertools.islice(batch.jobs.values(), 1))
        return next((other.id for other in others if other.record.current or other.batch.phases["running"]), None)


def _date(date: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(date))
