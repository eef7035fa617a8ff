"""What jobs held and used, and what came of it, by day, user and queue."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..clock import Clock
from ..jobs.records import Ending, Job
from ..store.store import Store
from .checkpoint_log import CheckpointLog
from .tallies import DAY, Tallies, by_day

COLUMNS = ("attempts", "failed_attempts", "cpu_seconds", "useful", "failed", "lost", "lost_unprotected")
NO_QUEUE, SLURM = "(none)", "(Slurm)"
Sums = defaultdict[str, float]
_ADD = f"INSERT INTO daily_use VALUES (?, ?, ?{', ?' * len(COLUMNS)}) ON CONFLICT (day, user, queue) DO UPDATE SET "
_ADD += ", ".join(f"{column} = daily_use.{column} + excluded.{column}" for column in COLUMNS)


@dataclass(frozen=True)
class _Offer:
    """The queue has had this many slots since this date. The time before is in the tallies."""

    slots: int
    since: float


@dataclass
class Ongoing:
    """What is not in the database yet: the slots' latest time, and the attempts that run, by user and queue."""

    offered: float
    attempts: dict[tuple[str, str], Sums]


class Use:
    """An attempt's time is spread over the days on which it ran. It is saved in the commit that ends the attempt."""

    def __init__(self, store: Store, clock: Clock, tallies: Tallies, checkpoints: CheckpointLog) -> None:
        self._store, self._clock, self._tallies, self._checkpoints = store, clock, tallies, checkpoints
        self._offer, self._slots = store.saved("offer", _Offer), 0
        self._unwritten: defaultdict[tuple[int, str, str], Sums] = defaultdict(lambda: defaultdict(float))

    def offer(self, slots: int) -> None:
        """Count that many more slots as the queue's, or fewer."""
        if slots:
            now, self._slots = self._clock.date(), self._slots + slots
            last = self._offer.get("", _Offer(0, now))
            for day, seconds in by_day(last.since, now):
                self._tallies.count("offered", last.slots * seconds, date=day * DAY)
            self._offer[""] = _Offer(self._slots, now)

    def count(self, job: Job, ending: Ending, ended: float) -> None:
        """Count the job's attempt, which has just ended."""
        attempt, key = job.attempt, _key(job)
        began, used, slots = attempt.assigned, attempt.used, _slots(job)
        saved = self._checkpoints.last_date(job.id, attempt.number) if job.spec.checkpoint else 0
        kept = ended if ending.completed else min(max(saved, began), ended)
        if job.record.cancelled or ending.outcome in ("exited", "refused", "declined"):
            rest = "failed"
        else:
            rest = "lost" if job.spec.checkpoint else "lost_unprotected"
        for column, start, end in (("useful", began, kept), (rest, kept, ended)):
            for day, seconds in by_day(start, end):
                self._unwritten[day, *key][column] += slots * seconds
                self._unwritten[day, *key]["cpu_seconds"] += used.cpu_seconds * seconds / (ended - began) if used else 0
        last = self._unwritten[int(ended // DAY), *key]
        last["attempts"] += 1
        last["failed_attempts"] += ending.failed
        self._store.defer("daily_use", None, self._flush)

    def ongoing(self, jobs: Iterable[Job], since: float) -> Ongoing:
        """From a date until now."""
        now, offer = self._clock.date(), self._offer.get("")
        attempts: defaultdict[tuple[str, str], Sums] = defaultdict(lambda: defaultdict(float))
        for job in jobs:
            if (attempt := job.record.current) and (seconds := now - max(attempt.assigned, since)) > 0:
                sums, used = attempts[_key(job)], attempt.used
                sums["running"] += _slots(job) * seconds
                sums["cpu_seconds"] += used.cpu_seconds * seconds / (now - attempt.assigned) if used else 0
        return Ongoing(offer.slots * max(now - max(offer.since, since), 0) if offer else 0, attempts)

    def expire(self, before: float) -> None:
        self._store.execute("DELETE FROM daily_use WHERE day < ?", (before // DAY,))

    def _flush(self) -> None:
        rows = [(*key, *(sums[column] for column in COLUMNS)) for key, sums in self._unwritten.items()]
        self._store.execute_many(_ADD, rows)
        self._unwritten.clear()


def _key(job: Job) -> tuple[str, str]:
    return job.user, SLURM if job.spec.slurm_job else job.spec.queue or NO_QUEUE


def _slots(job: Job) -> int:
    return sum(len(part.slots) for part in job.attempt.parts.values())
