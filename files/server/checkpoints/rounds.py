"""Takes the checkpoints of one running attempt: decides when, and carries out what the protocol says."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ....plugins.module_utils.messages.checkpoints import Abilities, Chore, ChoreResult, Progress, RoundOrder
from ....plugins.module_utils.records import build
from ....plugins.module_utils.units import format_duration, format_size
from ..cluster import Cluster
from ..nodes import Node
from ..queue.model import Ending, Job
from ..signals import Listeners
from . import protocol
from .file_server import FileServer
from .keeper import Keeper
from .ledger import Checkpoint, Ledger
from .recovery import on_probation
from .settings import Settings

BEAT = 2
TRANSIENT_TRIES = 5
FIRST_BACKOFF, LONGEST_BACKOFF = 10, 600


def abilities(node: Node | None) -> Abilities | None:
    said = node and node.record.status and node.record.status.extras.get("checkpoints")
    return build(Abilities, said, strict=False) if said else None


@dataclass
class Services:
    """What the rounds of all jobs share."""

    cluster: Cluster
    settings: Settings
    file_server: FileServer
    keeper: Keeper
    on_taken: Listeners[[Job, Ledger]]


class Rounds:
    """Nothing here outlives the server. A round that it forgets is given up by the nodes, and its files removed."""

    def __init__(self, services: Services, job: Job, ledger: Ledger) -> None:
        assert job.spec.checkpoint and job.record.current
        self._services, self._cluster, self._job, self._ledger = services, services.cluster, job, ledger
        self._wish = job.spec.checkpoint
        self.nodes = {
            name: build(Progress, part.status.progress if part.status else {}, strict=False)
            for name, part in job.record.current.parts.items()
        }
        """Each node's latest word, in the order of their ranks."""
        self._round: protocol.Round | None = None
        self._chore = ""
        self._began = self._not_before = 0.0
        self._rested_since = max([ledger.running_since, *(each.time for each in ledger.checkpoints)])
        self._beat = self._tries = 0
        self._backoff = FIRST_BACKOFF
        self._leaving, self._at_limit = "", False
        """What the present round is for."""
        self.preempted = ""

    @property
    def can_leave(self) -> bool:
        """False for a while after a checkpoint has failed."""
        return time.time() >= self._not_before

    def order(self) -> RoundOrder | None:
        if not self._round or not self._round.step:
            return None
        path, hold = self._round.name, bool(self._leaving or self._at_limit)
        return RoundOrder(path, self._round.step, path, self._round.patience, hold, self._beat)

    def describe(self) -> dict[str, Any] | None:
        if not self._round:
            return None
        size = sum(
            node.round.size for node in self.nodes.values() if node.round and node.round.name == self._round.name
        )
        return {"step": self._round.step or "prepare", "since": self._began, "size": size, "copied": self._round.copied}

    def review(self, leave: str) -> None:
        """Call it on any news, and on each tick, while all nodes run the job. `leave` is why it should move."""
        now = time.time()
        if not self._round:
            self._rested_since = max(self._rested_since, self._ledger.running_since)
            self._begin_if_due(leave, now)
        if not self._round:
            return
        answers = {name: node.round for name, node in self.nodes.items()}
        before, after = self._round, protocol.advance(self._round, answers, time.monotonic())
        if isinstance(after, protocol.Failed):
            self._fail(after)
        elif isinstance(after, protocol.Taken):
            self._commit(before.name, after)
        else:
            self._round, beat = after, int((now - self._began) / BEAT)
            if after.step != before.step or beat != self._beat:
                self._beat = beat
                self._cluster.jobs.push(self._job)
            if after.step != before.step and after.step == "dump":
                self._ask("snapshot", lambda round: replace(round, snapshotted=True))
            if after != before:
                self._cluster.jobs.waiters.wake(("checkpoint", self._job.id))

    def abandon(self) -> None:
        if self._round:
            self._services.file_server.withdraw(self._chore)
            self._round, self._rested_since = None, time.time()
            del self._services.keeper.under_way[self._job.id]
            self._services.keeper.save(self._ledger)
            self._cluster.jobs.push(self._job)
        self._cluster.jobs.waiters.wake(("checkpoint", self._job.id))

    def _begin_if_due(self, leave: str, now: float) -> None:
        ledger, wish = self._ledger, self._wish
        self._at_limit = next(iter(self.nodes.values())).at_limit
        self._leaving, self.preempted = (self.preempted or leave) if self.can_leave else "", ""
        periodic = wish.every and now >= self._rested_since + wish.every and not on_probation(wish, ledger, now)
        if not (self._at_limit or self._leaving or ledger.requested or periodic or self._tries):
            return
        if self._tries and now < self._rested_since + 0.4:
            return
        self._began, self._beat = now, 0
        ledger.serial += 1
        path = self._services.keeper.under_way[self._job.id] = ledger.add_path(f"checkpoint-{ledger.serial}")
        patience = self._services.settings.timeout
        self._round = protocol.Round(
            path, patience, time.monotonic() + patience, wish.signal_wait if wish.signal else 0
        )
        self._services.keeper.save(ledger)
        if trouble := self._services.file_server.trouble:
            self._fail(protocol.Failed(trouble))
        else:
            self._ask("reserve", lambda round: replace(round, reserved=True))

    def _ask(self, action: Any, note: Callable[[protocol.Round], protocol.Round]) -> None:
        assert self._round

        def answered(result: ChoreResult) -> None:
            assert self._round
            if result.error:
                self._fail(protocol.Failed(f"the file server: {result.error}"))
            else:
                self._round = note(self._round)
                self.review("")

        ledger = self._ledger
        chore = Chore(action, ledger.directory, target=os.path.basename(self._round.name), source=ledger.volume)
        self._chore = self._services.file_server.ask(chore, answered)

    def _commit(self, path: str, taken: protocol.Taken) -> None:
        job, ledger = self._job, self._ledger
        hosts = [host for name in self.nodes if (host := abilities(self._cluster.nodes.hosts.get(name)))]
        machine, cpu = hosts[0].machine if hosts else "", sorted({flag for host in hosts for flag in host.cpu})
        # Only news: the first, one that follows a failure, and one that somebody asked for.
        notable = not ledger.taken or ledger.failure or ledger.requested or self._at_limit
        number = ledger.taken + 1
        ledger.add_checkpoint(
            Checkpoint(number, path, self._began, job.record.serial, taken.images, taken.pause, machine, cpu)
        )
        self._services.on_taken(job, ledger)
        if notable:
            size = format_size(sum(image.size for image in taken.images))
            self._tell("checkpoint", f"checkpoint {number}: {size}, paused for {format_duration(taken.pause)}")
        self._backoff, self._not_before = FIRST_BACKOFF, 0
        self._close()
        if self._leaving and not self._at_limit:
            self._cluster.jobs.attempts.stop(job, Ending("suspended", reason=self._leaving))

    def _fail(self, failed: protocol.Failed) -> None:
        if failed.transient and self._tries < TRANSIENT_TRIES:
            self._tries += 1
            self.abandon()
            return
        if failed.reason != self._ledger.failure:
            self._tell("checkpoint_failed", f"a checkpoint failed: {failed.reason}")
        self._ledger.failure, self._ledger.failed_at = failed.reason, self._began
        self._not_before, self._backoff = time.time() + self._backoff, min(2 * self._backoff, LONGEST_BACKOFF)
        self._close()

    def _close(self) -> None:
        ledger, self._tries = self._ledger, 0
        ledger.limit_settled = self._at_limit
        if ledger.requested <= self._began:
            ledger.requested = 0
        self.abandon()

    def _tell(self, kind: str, message: str) -> None:
        self._cluster.events.add(kind, message, job=self._job.id, user=self._job.user)
