"""What each job has in the job storage, and which of it is still wanted."""

from __future__ import annotations

import json
import secrets
import time
from dataclasses import dataclass, field

from ....plugins.module_utils.messages.checkpoints import Image
from ....plugins.module_utils.records import build, to_json
from ..queue.model import Job
from ..store import Store

KEPT = 2


@dataclass
class Checkpoint:
    number: int
    path: str
    """Within the job storage. That of a job's first checkpoints may lie with the job that it goes on from."""
    time: float
    """When it was begun."""
    attempt: int
    images: list[Image]
    pause: float
    machine: str
    cpu: list[str]
    failed_restores: int = 0


@dataclass
class Ledger:
    """Paths are within the job storage. No path is ever used twice."""

    job: int
    user: str
    uid: int
    directory: str
    key: str
    paths: list[str] = field(default_factory=list)
    """All that may exist. A path is entered before it is made, and struck after it is removed."""
    serial: int = 0
    taken: int = 0
    checkpoints: list[Checkpoint] = field(default_factory=list)
    results: str = ""
    """The latest subvolume in which the job has run."""
    delivered: str = ""
    """The latest from which results may have gone back."""
    returned: bool = False
    """The results of the job's end are in the submit directory."""
    failure: str = ""
    failed_at: float = 0
    expires: float | None = None
    purged: bool = False

    # These describe the present attempt.
    volume: str = ""
    volume_ready: bool = False
    restoring: Checkpoint | None = None
    running_since: float = 0
    requested: float = 0
    leave: str = ""
    """Why it should move."""
    limit_settled: bool = False
    delivering: bool = False

    def add_path(self, name: str) -> str:
        self.paths.append(f"{self.directory}/{name}")
        return self.paths[-1]

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.checkpoints = [*self.checkpoints, checkpoint][-KEPT:]
        self.taken, self.failure = checkpoint.number, ""

    def end_attempt(self) -> None:
        self.volume, self.leave, self.restoring = "", "", None
        self.volume_ready = self.limit_settled = self.delivering = False
        self.running_since = self.requested = 0

    def unwanted(self, under_way: str = "") -> list[str]:
        """`under_way` is the checkpoint being taken."""
        kept = {self.volume, self.results, self.delivered, under_way, *(each.path for each in self.checkpoints)}
        return [path for path in self.paths if self.purged or path not in kept]


class Ledgers:
    """Those that are in use stay in memory."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.open: dict[int, Ledger] = {}
        self.open.update({ledger.job: ledger for ledger in self.select("open")})

    def select(self, where: str, *parameters: object) -> list[Ledger]:
        rows = self._store.query(f"SELECT job, record FROM job_storage WHERE {where} ORDER BY job", parameters)
        return [self.open.get(row["job"]) or build(Ledger, json.loads(row["record"]), strict=False) for row in rows]

    def find(self, job: int) -> Ledger | None:
        return self.open.get(job) or next(iter(self.select("job = ?", job)), None)

    def existing(self, ledger: Ledger) -> list[Checkpoint]:
        """Its checkpoints, less those that have been purged with the job in whose directory they lay."""
        owners = (self.find(int(each.path.partition("-")[0])) for each in ledger.checkpoints)
        return [each for each, owner in zip(ledger.checkpoints, owners, strict=True) if owner and not owner.purged]

    def of(self, job: Job) -> Ledger:
        """The ledger of a live job, new if it has none."""
        if job.id not in self.open:
            directory = f"{job.id}-{time.strftime('%Y%m%dT%H%M%S', time.gmtime(job.batch.time))}"
            self.save(Ledger(job.id, job.user, job.batch.uid, directory, secrets.token_hex(32)))
        return self.open[job.id]

    def save(self, ledger: Ledger, *, close: bool = False) -> None:
        """`close` says that the job has ended and that nothing waits to be removed."""
        if close:
            self.open.pop(ledger.job, None)
        else:
            self.open[ledger.job] = ledger

        def write() -> None:
            expires = None if ledger.purged else ledger.expires
            row = (ledger.job, ledger.user, not close, bool(ledger.paths), expires, to_json(ledger))
            self._store.execute("REPLACE INTO job_storage VALUES (?, ?, ?, ?, ?, ?)", row)

        self._store.later(("job_storage", ledger.job), write)
