"""Removes from the job storage what no job needs any more. Results that have not come back are never among it."""

from __future__ import annotations

import os
import time

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.checkpoints import Chore, ChoreResult
from ..cluster import Cluster
from .file_server import FileServer
from .ledger import Ledger, Ledgers

_RETRY = 30
_EXPIRE_EVERY = 10


class Keeper:
    def __init__(self, cluster: Cluster, ledgers: Ledgers, file_server: FileServer) -> None:
        self._cluster, self._ledgers, self._file_server = cluster, ledgers, file_server
        self.under_way: dict[int, str] = {}
        """The path of the checkpoint that each job is taking."""
        self._removing: set[int] = set()
        self._due = dict.fromkeys(ledgers.open, 0.0)
        self._expired_at = 0.0

    def save(self, ledger: Ledger) -> None:
        """Store a change to the ledger, and remove what that has made unwanted."""
        doomed = ledger.unwanted(self.under_way.get(ledger.job, ""))
        self._ledgers.save(ledger, close=not doomed and ledger.job not in self._cluster.jobs.live)
        if doomed and ledger.job not in self._removing and ledger.job not in self._due:
            self._removing.add(ledger.job)
            chore = Chore("remove", ledger.directory, names=[os.path.basename(path) for path in doomed])
            self._file_server.ask(chore, lambda result: self._removed(ledger, doomed, result))

    def purge(self, ledger: Ledger, check: bool = False) -> None:
        if heir := self._heir(ledger):
            raise Refused(409, f"job {heir} goes on from a checkpoint of job {ledger.job}, and has none of its own yet")
        if not check:
            ledger.purged = True
            self.save(ledger)

    def tick(self) -> None:
        now = time.time()
        for job in [job for job, due in self._due.items() if due <= now]:
            del self._due[job]
            if ledger := self._ledgers.open.get(job):
                self.save(ledger)
        if now > self._expired_at + _EXPIRE_EVERY:
            self._expired_at = now
            for ledger in self._ledgers.select("expires < ?", now):
                if not self._heir(ledger):
                    self.purge(ledger)

    def _heir(self, ledger: Ledger) -> int | None:
        """A live job that would restore from this one's checkpoints."""
        for other in self._ledgers.open.values():
            if other.job in self._cluster.jobs.live and any(each.path in ledger.paths for each in other.checkpoints):
                return other.job
        return None

    def _removed(self, ledger: Ledger, paths: list[str], result: ChoreResult) -> None:
        self._removing.discard(ledger.job)
        if result.error:
            self._due[ledger.job] = time.time() + _RETRY
        else:
            ledger.paths = [path for path in ledger.paths if path not in paths]
        self.save(ledger)
