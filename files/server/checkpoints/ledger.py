"""What each job has in the job storage, and which of it is still wanted."""

import json
import secrets
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages.checkpoints import Finish, Image, Stage
from ....plugins.module_utils.records import build, to_json
from ..jobs.records import Job
from ..jobs.table import Jobs
from ..jobs.verdict import Verdict
from ..store.sql import upsert
from ..store.store import Store, amended
from .interval import Choice
from .protocol import Round

KEPT = 2


@dataclass(frozen=True)
class Checkpoint:
    number: int
    path: str
    """Within the job storage. That of a job's first checkpoints may lie with the job that it goes on from."""
    time: float
    """The date on which it was begun."""
    attempt: int
    images: list[Image]
    pause: float
    machine: str
    cpu: list[str]
    failed_restores: int = 0
    began: float = 0
    """`time` on the steady clock."""


@dataclass(frozen=True)
class Mismatch:
    """What differs on a node that could not restore the job. It lapses when the node's libraries change."""

    until: float
    libraries: str
    reason: str


@dataclass(frozen=True)
class Ledger:
    """Paths are within the job storage. No path is ever used twice. Times are the steady clock's."""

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
    finished: Finish | None = None
    """Once results have begun to go back, the job's code never runs again: it would meet some of its own."""
    returned: bool = False
    """The results of the job's end are in the submit directory."""
    failure: str = ""
    failed_at: float = 0
    choice: Choice | None = None
    """With `auto_interval`, from the job's first instruction on."""
    refused: list[str] = field(default_factory=list)
    """`Progress.refused`, of all nodes and attempts."""
    expires: float | None = None
    purged: bool = False
    skipped: int = 0
    """Added to the numbers in new paths, to pass those that a restored database does not know."""
    mismatches: dict[str, Mismatch] = field(default_factory=dict)
    delay: str = ""
    """Why the next attempt waits, until `delayed_until`. Without that time, it waits for room."""
    delayed_until: float = 0
    needs: int = 0
    """The room for a copy of its files that it has asked for, and has yet to fill."""
    fruitless: dict[str, int] = field(default_factory=dict)
    """How many attempts were lost, and how many declined, since one got somewhere."""
    removal_failures: int = 0
    removal_paused_until: float = 0

    # These describe the present attempt.
    volume: str = ""
    volume_ready: bool = False
    asking: bool = False
    """Whether it has said what it `needs`. The file server then measures, and the room is `granted` or not."""
    granted: bool = False
    restoring: Checkpoint | None = None
    stage: Stage = "wait"
    running_since: float = 0
    requested: float = 0
    leave: str = ""
    """Why it should move."""
    limit_settled: bool = False
    delivering: bool = False
    verdict: Verdict | None = None
    """What is to follow it, if its checkpoint has proved of no use."""
    round: Round | None = None
    rested_since: float = 0
    retries: int = 0
    """Of the round, after failures that may pass."""
    failures: int = 0
    """Rounds that have failed in a row. Until `stays_until` none is begun in order to leave."""
    stays_until: float = 0

    def path(self, kind: str, number: int) -> str:
        return f"{self.directory}/{kind}-{number + self.skipped}"

    def saved_in(self, attempt: int) -> bool:
        """Whether that attempt of this job has left a checkpoint."""
        return any(each.attempt == attempt and each.path in self.paths for each in self.checkpoints)

    @property
    def unwanted(self) -> list[str]:
        kept = {self.volume, self.results, self.delivered, self.round and self.round.name}
        kept.update(each.path for each in self.checkpoints)
        return [path for path in self.paths if self.purged or path not in kept]


_BLANK = list(vars(Ledger(0, "", 0, "", "")).items())
NO_ATTEMPT = dict(_BLANK[_BLANK.index(("volume", "")) :])


class Ledgers:
    """The one way to change a ledger. `changed` holds the jobs whose ledgers the other parts have yet to follow."""

    def __init__(self, store: Store, jobs: Jobs) -> None:
        self._store, self._jobs = store, jobs
        self.open: dict[int, Ledger] = {}
        """Those of live jobs, and those with something to remove."""
        self.open = {ledger.job: ledger for ledger in self._select("open")}
        self.changed = OrderedDict.fromkeys(self.open)

    def find(self, job: int) -> Ledger | None:
        return self.open.get(job) or next(iter(self._select("job = ?", job)), None)

    def of(self, job: Job) -> Ledger:
        """The ledger of a live job, new if it has none."""
        if job.id not in self.open:
            directory = f"{job.id}-{time.strftime('%Y%m%dT%H%M%S', time.gmtime(job.batch.time))}"
            self._save(Ledger(job.id, job.user, job.batch.uid, directory, secrets.token_hex(32)))
        return self.open[job.id]

    def occupied(self, user: str | None) -> list[Ledger]:
        """Those that hold something, of one user or of all."""
        found = self._select("occupied AND user = ?", user) if user else self._select("occupied")
        return [ledger for ledger in found if not ledger.purged]

    def expired(self, now: float) -> list[Ledger]:
        return self._select("expires < ?", now)

    def completed(self, user: str | None) -> list[Ledger]:
        """Those that are kept though the job has completed and its results are back, of one user or of all."""
        done = "EXISTS (SELECT 1 FROM jobs WHERE id = job AND state = 'completed')"
        return self._select(f"expires < 1e99 AND user = coalesce(?, user) AND {done}", user)

    def existing(self, ledger: Ledger) -> list[Checkpoint]:
        """Its checkpoints, less those that have been purged with the job in whose directory they lay."""
        numbers = (int(each.path.partition("-")[0]) for each in ledger.checkpoints)
        owners = (ledger if number == ledger.job else self.find(number) for number in numbers)
        return [each for each, owner in zip(ledger.checkpoints, owners, strict=True) if owner and not owner.purged]

    def update(self, job: int, **changes: Any) -> Ledger:
        """Change and save a ledger, and wake those who wait for it."""
        before = self.find(job)
        assert before
        if (ledger := amended(before, **changes)) != before or job not in self._jobs.live:
            self._save(ledger)
            self._jobs.waiters.wake(("checkpoint", job))
            if (live := self._jobs.live.get(job)) and _orders(ledger) != _orders(before):
                self._jobs.wake_nodes(live)
            if live and ledger.delay != before.delay:
                self._jobs.touch([live])
        return ledger

    def touch(self, job: int) -> None:
        """Have the other parts look at the ledger again."""
        self.changed[job] = None
        self._store.plan_commit()

    def forget(self, jobs: range) -> None:
        self._store.execute("DELETE FROM job_storage WHERE job BETWEEN ? AND ?", (jobs[0], jobs[-1]))

    def hold_files(self, jobs: range) -> bool:
        return bool(
            self._store.one("SELECT 1 FROM job_storage WHERE job BETWEEN ? AND ? AND occupied", (jobs[0], jobs[-1]))
        )

    def _select(self, where: str, *parameters: object) -> list[Ledger]:
        rows = self._store.query(f"SELECT job, record FROM job_storage WHERE {where} ORDER BY job", parameters)
        return [self.open.get(row["job"]) or build(Ledger, json.loads(row["record"]), strict=False) for row in rows]

    def _save(self, ledger: Ledger) -> None:
        if in_use := ledger.job in self._jobs.live or bool(ledger.unwanted):
            self.open[ledger.job] = ledger
        else:
            self.open.pop(ledger.job, None)
        row = (ledger.job, ledger.user, in_use, bool(ledger.paths), None if ledger.purged else ledger.expires)
        sql = upsert("job_storage", "job", "user, open, occupied, expires, record")
        self._store.defer("job_storage", ledger.job, lambda: self._store.execute(sql, (*row, to_json(ledger))))
        self.touch(ledger.job)


def _orders(ledger: Ledger) -> object:
    return ledger.stage, ledger.volume, ledger.granted, ledger.delivered, ledger.round and ledger.round.order
