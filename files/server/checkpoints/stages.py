"""Leads the nodes of a checkpointed attempt through its stages, from its subvolume to the return of its results."""

import errno
import os
from dataclasses import dataclass

from ....plugins.module_utils.messages.checkpoints import Finish, Stage
from ....plugins.module_utils.units import format_duration
from ..clock import Clock
from ..events.log import Events
from ..history.checkpoint_log import CheckpointLog
from ..jobs.attempts import Attempts
from ..jobs.records import Ending, Job
from ..jobs.table import Jobs
from ..jobs.verdict import MAX_SICKENED
from ..nodes.storm import Storm
from ..nodes.table import Nodes
from . import protocol, recovery
from .file_server import FileServer
from .ledger import Ledger, Ledgers
from .resumption import Resumption
from .room import Room
from .rounds import Rounds

SICK_FOR = 2
"""A job leaves a gated node only after this many seconds, in which it may turn out that many are sick together."""
STORAGE_RETRY = 20


@dataclass
class Stages:
    clock: Clock
    events: Events
    nodes: Nodes
    storm: Storm
    jobs: Jobs
    attempts: Attempts
    ledgers: Ledgers
    file_server: FileServer
    resumption: Resumption
    room: Room
    rounds: Rounds
    log: CheckpointLog

    def follow(self, job: Job) -> None:
        """Take the step that the attempt's record and its ledger call for."""
        self.resumption.note_refusals(job)
        ledger, done = self.ledgers.of(job), {node.done for node in job.attempt.progress.values()}
        if job.attempt.ending:
            self.rounds.abandon(job)
        elif made := self.file_server.answer(ledger, "create"):
            self._made(job, made.error, made.source_missing)
        elif not ledger.asking and (needs := next(iter(job.attempt.progress.values())).needs):
            self.ledgers.update(job.id, asking=True, needs=needs)
        elif self.file_server.answer(ledger, "measure"):
            if verdict := self.room.decide(job):
                self.ledgers.update(job.id, verdict=verdict)
                self.attempts.stop(job, Ending("declined", reason=verdict.reason))
        elif done == {"run"} and not ledger.running_since:
            self._running(job, ledger)
        elif (stage := _stage(job, ledger)) != ledger.stage:
            self.rounds.abandon(job)
            self.ledgers.update(job.id, stage=stage)
        elif done == {"run"} and stage == "run":
            self.rounds.review(job, self._why_leave(job, ledger))
        elif done == {"wind_up"} and not ledger.delivering:
            self._conclude(job, ledger)

    def tick(self) -> None:
        now = self.clock.now()
        for ledger in [each for each in self.ledgers.open.values() if 0 < each.delayed_until <= now]:
            self.ledgers.update(ledger.job, delay="", delayed_until=0)
        for number in self.jobs.checkpointed:
            self.ledgers.touch(number)

    def _made(self, job: Job, error: str, source_missing: bool) -> None:
        if not error:
            self.ledgers.update(job.id, volume_ready=True)
            return
        if source_missing:
            self.resumption.note_setback(job, "damaged", error)
        else:
            until = self.clock.now() + STORAGE_RETRY
            self.ledgers.update(job.id, delay=f"waiting for the file server: {error}", delayed_until=until)
            if os.strerror(errno.EDQUOT) in error and not self.ledgers.of(job).restoring:
                # What its own lost attempt wrote may be what fills the quota.
                self.ledgers.update(job.id, results="")
        self.attempts.stop(job, Ending("declined", reason=error))

    def _running(self, job: Job, ledger: Ledger) -> None:
        self.ledgers.update(job.id, running_since=self.clock.now(), results=ledger.volume, needs=0)
        self.rounds.begin_turn(job)
        if restored := ledger.restoring:
            age = format_duration(max(self.clock.now() - (restored.began or restored.time), 0))
            message = f"it goes on from checkpoint {restored.number}, {age} old, on {','.join(job.record.nodes[:20])}"
            self.events.add("job_restored", message, job=job.id, user=job.user)
            self.log.note_restored(restored)

    def _why_leave(self, job: Job, ledger: Ledger) -> str:
        if ledger.leave or self.storm.members:
            return ledger.leave
        for node in filter(None, map(self.nodes.hosts.get, job.record.nodes)):
            if node.faults and self.clock.now() > (node.record.troubled_since or 0) + SICK_FOR:
                return f"moving off {node.name}, which has the fault {node.faults[0].name}"
        return ""

    def _conclude(self, job: Job, ledger: Ledger) -> None:
        """All nodes have answered, so no dead one made the job fail. Its results go back unless it is to run again."""
        nodes, first, setbacks = list(job.attempt.progress.values()), job.record.nodes[0], job.record.setbacks
        exit_code, shaken = nodes[0].exit_code, any(node.setback == "interrupted" for node in nodes)
        failed = 0 if job.record.requeued else exit_code
        if failed and shaken and setbacks.get("sickened", 0) < MAX_SICKENED:
            self.attempts.stop(job, Ending("lost", exit_code, "it failed after a dump was killed halfway"))
        elif recovery.restart_failed(job.wish, ledger, failed, self.clock.now()):
            reason = f"its restart command exited with status {exit_code}"
            self.resumption.note_setback(job, "restart", reason)
            self.attempts.stop(job, Ending("exited", exit_code, reason, first))
        elif failed and setbacks.get("failed", 0) < job.spec.retries:
            self.attempts.stop(job, Ending("exited", exit_code, node=first))
        else:
            finished = Finish(exit_code, next(filter(None, (node.failure for node in nodes)), ""))
            self.ledgers.update(job.id, delivering=True, delivered=ledger.volume, finished=finished)


def _stage(job: Job, ledger: Ledger) -> Stage:
    settled, nodes = ledger.limit_settled or not job.wish.at_limit, list(job.attempt.progress.values())
    stage = protocol.stage_of(nodes, volume_ready=ledger.volume_ready, limit_settled=settled)
    return "wind_up" if stage == "deliver" and not ledger.delivering else stage
