"""Keeps the cancel of an array that takes several commits, so that it is done whole whatever cuts its request off."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass

from .attempts import Attempts
from .records import Batch, Job
from .table import Jobs


@dataclass
class Cancellations:
    jobs: Jobs
    attempts: Attempts
    reasons: MutableMapping[str, str]
    """By the array's id, until all its tasks have ended."""

    @contextmanager
    def of(self, batch: Batch, reason: str) -> Iterator[None]:
        """The tasks that the block does not get to are cancelled after it, or after a restart."""
        self.reasons.setdefault(str(batch.id), reason)
        try:
            yield
        finally:
            self.jobs.touch(batch.jobs.values())

    def follow(self, job: Job) -> None:
        if (key := str(job.batch.id)) in self.reasons:
            self.attempts.cancel(job, self.reasons[key])
            if not job.batch.jobs:
                del self.reasons[key]
