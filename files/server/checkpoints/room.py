"""Lets a job's files be copied into the job storage only when they fit, and says when the storage is filling up."""

import errno
import os
from collections import Counter
from collections.abc import MutableMapping
from dataclasses import dataclass, field

from ....plugins.module_utils.messages.space import Space
from ....plugins.module_utils.units import format_size
from ..clock import Clock
from ..events.log import Events
from ..jobs.records import Batch, Job
from ..jobs.table import Jobs
from ..jobs.verdict import Verdict
from .cleanup import Cleanup
from .file_server import FileServer
from .ledger import Ledger, Ledgers

BESIDE_OTHERS = 0.75
"""While a user has jobs running, further copies fill only this much of the quota, so that those can be checkpointed."""
CALM, ALERT = 0.7, 0.8
"""The operator is alerted when this much is used, and again only after it has fallen below the first."""
LOOK_EVERY = 2
SKIPPED = "it was skipped, and the older ones stay"


def warning(space: Space | None) -> str:
    """What an operator should know of the storage's room. Pure."""
    if not space or space.free > space.size * (1 - ALERT):
        return ""
    most = sorted(space.used.items(), key=lambda item: -item[1])[:3]
    parts = (
        f"the job storage has {format_size(space.free)} free of {format_size(space.size)}",
        "jobs wait and checkpoints are skipped" if space.spare <= 0 else "",
        ", ".join(f"uid {uid} holds {format_size(used)}" for uid, used in most if used),
        "see `nodemend usage`, and purge jobs or grow the storage",
    )
    return "; ".join(filter(None, parts))


def explain_failure(space: Space | None, uid: int, reason: str) -> str:
    """Why a checkpoint failed, in the user's terms if the kernel had no room for it. Pure."""
    if not space or os.strerror(errno.EDQUOT) not in reason:
        return reason
    if space.spare < space.room(uid):
        return f"No space left for it in the job storage; {SKIPPED}"
    return f"it would pass your quota of {format_size(space.quota_of(uid))} in the job storage; {SKIPPED}"


@dataclass
class _Demand:
    """The copies that have been promised room and have yet to fill it, and the users who have a job in the storage."""

    promised: Counter[int] = field(default_factory=Counter)
    busy: set[int] = field(default_factory=set)

    def add(self, ledger: Ledger) -> None:
        self.promised[ledger.uid] += ledger.needs
        self.busy.add(ledger.uid)

    def obstacle(self, space: Space, ledger: Ledger) -> str:
        uid, quota, copy = ledger.uid, space.quota_of(ledger.uid), f"its copy of {format_size(ledger.needs)}"
        most = quota * BESIDE_OTHERS if uid in self.busy else space.largest(uid)
        if space.used_by(uid) + self.promised[uid] + ledger.needs > most:
            advice = "`nodemend usage` shows what holds it, and `nodemend purge` frees an ended job's"
            return f"waiting for room for {copy} within your quota of {format_size(quota)} in the job storage; {advice}"
        if self.promised.total() + ledger.needs > space.spare:
            return f"waiting for room for {copy}: the job storage is nearly full"
        return ""


@dataclass
class Room:
    """A node says what its copy `needs` and waits until that is `granted`. Else the job gets a `delay` with no end."""

    clock: Clock
    events: Events
    jobs: Jobs
    ledgers: Ledgers
    file_server: FileServer
    cleanup: Cleanup
    told: MutableMapping[str, int]
    """How far each of the alerts has gone."""
    _waiting: dict[int, Batch] = field(default_factory=dict)
    _arrays: Counter[Batch] = field(default_factory=Counter)
    _last_look: int = 0

    def decide(self, job: Job) -> Verdict | None:
        """Grant the attempt its copy, or say what becomes of the job. The file server has just measured."""
        space, ledger = self.file_server.space, self.ledgers.of(job)
        if space and ledger.needs > space.largest(ledger.uid):
            quota, most = format_size(space.quota_of(ledger.uid)), format_size(space.largest(ledger.uid))
            return Verdict(
                "failed",
                f"its copy needs {format_size(ledger.needs)}, and your quota of {quota} in the job storage allows "
                f"{most}; name a smaller directory with --input or --shared",
            )
        if space and (obstacle := self._demand(released=False).obstacle(space, ledger)):
            # A job that starts afresh would else wait for ever for the room that its own lost attempt holds.
            self.ledgers.update(job.id, delay=obstacle, delayed_until=0, results="")
            return Verdict("pending", obstacle)
        self.ledgers.update(job.id, granted=True)
        return None

    def waits_for(self, job: Job) -> str:
        """Why a task is not even tried: it would find what another of its array has found."""
        behind = not job.record.serial and job.batch in self._arrays
        return "waiting for room in the job storage, behind other tasks of its array" if behind else ""

    def follow(self, number: int) -> None:
        ledger, job = self.ledgers.open.get(number), self.jobs.live.get(number)
        if job and ledger and ledger.delay and not ledger.delayed_until:
            if number not in self._waiting:
                self._waiting[number] = job.batch
                self._count(job.batch, 1)
        elif batch := self._waiting.pop(number, None):
            self._count(batch, -1)

    def tick(self) -> None:
        space, look = self.file_server.space, int(self.clock.now() / LOOK_EVERY)
        if look == self._last_look or self.file_server.trouble:
            return
        self._last_look = look
        self._release(space)
        if space:
            self._evict(space)
            self._alert(space)

    def _count(self, batch: Batch, step: int) -> None:
        before = batch in self._arrays
        self._arrays += Counter({batch: step})
        if before != (batch in self._arrays):
            self.jobs.touch(batch.jobs.values())

    def _demand(self, *, released: bool) -> _Demand:
        """With `released`, the jobs count too that have waited and have yet to ask again."""
        demand = _Demand()
        for ledger in self.ledgers.open.values():
            asks = released and ledger.needs and not ledger.delay and ledger.job in self.jobs.live
            if ledger.granted or ledger.running_since or asks:
                demand.add(ledger)
        return demand

    def _release(self, space: Space | None) -> None:
        """Let those try again, oldest first, whose copy seems to fit now, or never will."""
        demand = self._demand(released=True) if self._waiting else _Demand()
        for ledger in filter(None, map(self.ledgers.open.get, sorted(self._waiting))):
            obstacle = demand.obstacle(space, ledger) if space and ledger.needs <= space.largest(ledger.uid) else ""
            if ledger.delay and not ledger.volume:
                self.ledgers.update(ledger.job, delay=obstacle)
            if not obstacle:
                demand.add(ledger)

    def _evict(self, space: Space) -> None:
        """Where room is short, completed jobs whose results are back go before their time."""
        short = {
            ledger.user
            for ledger in self.ledgers.open.values()
            if ledger.job in self._waiting
            or ledger.failure.endswith(SKIPPED)
            or space.used_by(ledger.uid) > space.quota_of(ledger.uid) * BESIDE_OTHERS
        }
        for user in [None] if warning(space) else sorted(short):
            self.cleanup.evict(user)

    def _alert(self, space: Space) -> None:
        level = 2 if space.spare <= 0 else 1 if warning(space) else 0
        if level > self.told.get("full", 0):
            self.events.add("alert", warning(space))
            self.told["full"] = level
        elif space.free > space.size * (1 - CALM):
            self.told.pop("full", None)
        if not space.problem:
            self.told.pop("problem", None)
        elif "problem" not in self.told:
            self.events.add("alert", f"the job storage: {space.problem}")
            self.told["problem"] = 1
