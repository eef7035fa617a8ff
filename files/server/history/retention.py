"""Forgets what is old, a little at a time, so that the database stays bounded."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from ..checkpoints.ledger import Ledgers
from ..clock import Clock
from ..config import Config
from ..events.log import Events
from ..jobs.budgets import Budgets
from ..jobs.output import Outputs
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
    budgets: Budgets
    outputs: Outputs
    ledgers: Ledgers
    depot: Depot
    logbook: Logbook
    recorder: Recorder
    checkpoint_log: CheckpointLog

    async def run(self) -> None:
        while True:
            for _ in () if self.outputs.store.room.trouble else self.sweep():
                await asyncio.sleep(0.02)
                await self.outputs.store.durable()
            await asyncio.sleep(min(REST, self.config.keep_jobs))

    def sweep(self) -> Iterator[object]:
        """Delete all that is due, and yield between the pieces."""
        before = self.clock.cutoff(self.config.keep_events)
        self.depot.expire()
        self.logbook.expire(self.clock.now(), before)
        self.recorder.expire(before)
        while self.events.expire(before):
            yield None
        after: int | None = 0
        while (after := self.budgets.lighten(self.jobs.batches, after or 0)) is not None:
            yield None
        before, after = self.clock.cutoff(self.config.keep_jobs), 0
        while submissions := self.jobs.archive.submitted_before(before, after, BATCH):
            awaited = {wanted.job for batch in self.jobs.batches.values() for wanted in batch.spec.dependencies}
            for numbers in submissions:
                # A submission goes whole, once all its jobs are old and nothing still needs it.
                old = self.jobs.archive.ended_before(numbers, before) and awaited.isdisjoint(numbers)
                if old and not self.depot.awaits_fetch(numbers) and not self.ledgers.hold_files(numbers):
                    yield from self.outputs.discard(numbers)
                    self.budgets.count_submission(numbers[0], -1)
                    for records in (self.jobs.archive, self.ledgers, self.checkpoint_log):
                        records.forget(numbers)
            after = submissions[-1][0]
            yield None
