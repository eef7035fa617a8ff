"""Removes from the job storage what no job needs any more. Results that have not come back are never among it."""

from dataclasses import dataclass

from ....plugins.module_utils.errors import Refused
from ..clock import Clock
from ..jobs.table import Jobs
from .file_server import FileServer
from .ledger import Ledger, Ledgers

_RETRY = 30


@dataclass
class Cleanup:
    clock: Clock
    jobs: Jobs
    ledgers: Ledgers
    file_server: FileServer

    def purge(self, ledger: Ledger, check: bool = False) -> None:
        if heir := self._heir(ledger):
            raise Refused(409, f"job {heir} goes on from a checkpoint of job {ledger.job}, and has none of its own yet")
        if not check:
            self.ledgers.update(ledger.job, purged=True)

    def follow(self, job: int) -> None:
        """Strike what the file server has removed."""
        ledger = self.ledgers.open.get(job)
        if ledger and (result := self.file_server.answer(ledger, "remove")):
            if result.error:
                later = self.clock.now() + _RETRY
                self.ledgers.update(job, removal_failures=ledger.removal_failures + 1, removal_paused_until=later)
            else:
                self.ledgers.update(job, paths=[path for path in ledger.paths if path not in ledger.unwanted])

    def tick(self) -> None:
        now = self.clock.now()
        for ledger in [each for each in self.ledgers.open.values() if 0 < each.removal_paused_until <= now]:
            self.ledgers.update(ledger.job, removal_paused_until=0)
        for ledger in self.ledgers.expired(now):
            if not self._heir(ledger):
                self.purge(ledger)

    def evict(self, user: str | None) -> None:
        """Purge the completed jobs whose results are back, of one user or of all."""
        for ledger in self.ledgers.completed(user):
            if not self._heir(ledger):
                self.purge(ledger)

    def _heir(self, ledger: Ledger) -> int | None:
        """A live job that would restore from this one's checkpoints."""
        live = (other for other in self.ledgers.open.values() if other.job in self.jobs.live)
        heirs = (other.job for other in live if any(each.path in ledger.paths for each in other.checkpoints))
        return min(heirs, default=None)
