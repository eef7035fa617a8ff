"""Forgets what is old, a little at a time, so that the database stays bounded."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from ..checkpoints.ledger import Ledgers
from ..clock import Clock
from ..config import Config
from ..events.log import Events
from ..jobs.table import Jobs
from ..repairs.logbook import Logbook
from ..results.depot import Depot
from .checkpoint_log import CheckpointLog
from .recorder import Recorder

BATCH = 100
REST = 60


@dataclass
class Retention:
    config: Config
    clock: Clock
    events: Events
    jobs: Jobs
    ledgers: Ledgers
    depot: Depot
    logbook: Logbook
    recorder: Recorder
    checkpoint_log: CheckpointLog

    async def run(self) -> None:
        while True:
            for _ in self.sweep():
                await asyncio.sleep(0.02)
            await asyncio.sleep(min(REST, self.config.keep_jobs))

    def sweep(self) -> Iterator[None]:
        """Delete all that is due, and yield between the pieces."""
        before = self.clock.cutoff(self.config.keep_events)
        self.depot.expire()
        self.logbook.expire(self.clock.now(), before)
        self.recorder.expire(before)
        while self.events.expire(before):
            yield
        before, after = self.clock.cutoff(self.config.keep_jobs), 0
        while submissions := self.jobs.archive.submitted_before(before, after, BATCH):
            awaited = {wanted.job for batch in self.jobs.batches.values() for wanted in batch.spec.dependencies}
            for numbers in submissions:
                # A submission goes whole, once all its jobs are old and nothing still needs it.
                old = self.jobs.archive.ended_before(numbers, before) and awaited.isdisjoint(numbers)
                if old and not self.depot.awaits_fetch(numbers) and not self.ledgers.hold_files(numbers):
                    for records in (self.jobs.archive, self.ledgers, self.checkpoint_log):
                        records.forget(numbers)
            after = submissions[-1][0]
            yield
