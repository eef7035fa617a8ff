"""Takes the checkpoints of running attempts: decides when, and carries out what the protocol says."""

from dataclasses import dataclass, replace
from typing import Any

from ....plugins.module_utils.units import format_duration, format_size
from ..clock import Clock
from ..events.log import Events
from ..history.checkpoint_log import CheckpointLog
from ..jobs.attempts import Attempts
from ..jobs.records import Ending, Job
from ..nodes.table import Nodes
from ..notify.job_mail import JobMail
from . import interval, protocol, room
from .file_server import FileServer
from .interval import FailureRate
from .ledger import KEPT, Checkpoint, Ledger, Ledgers
from .protocol import Failed, Round, Taken
from .recovery import on_probation
from .settings import CheckpointSettings

BEAT = 2
TRANSIENT_TRIES = 5
FIRST_BACKOFF, LONGEST_BACKOFF = 10, 600


@dataclass
class Rounds:
    settings: CheckpointSettings
    clock: Clock
    events: Events
    nodes: Nodes
    attempts: Attempts
    ledgers: Ledgers
    file_server: FileServer
    log: CheckpointLog
    mail: JobMail
    failure_rate: FailureRate

    def begin_turn(self, job: Job) -> None:
        """Call it when all nodes of an attempt have begun to run the job."""
        self._choose_interval(job)
        if job.wish.continue_at_limit and self.ledgers.of(job).restoring and _at_limit(job):
            # It would be restored and saved for ever, and never compute.
            self.ledgers.update(job.id, limit_settled=True)

    def request(self, job: Job) -> float:
        """Have a checkpoint taken now. Returns the time from which on one that begins answers this."""
        return self.ledgers.update(job.id, requested=self.clock.now()).requested

    def can_suspend(self, job: Job) -> bool:
        """Whether `suspend` may work and lose nothing."""
        return movable(job) and self.clock.now() >= self.ledgers.of(job).stays_until

    def suspend(self, job: Job, reason: str) -> None:
        """Begin a checkpoint with which the attempt ends as `suspended`. Ask again until that has happened."""
        ledger, running = self.ledgers.of(job), all(node.done == "run" for node in job.attempt.progress.values())
        if running and ledger.running_since and ledger.stage == "run" and not ledger.round and not job.attempt.ending:
            self._begin(job, ledger, reason)

    def review(self, job: Job, leave: str) -> None:
        """Call it on any news, and on each tick, while all nodes run the job. `leave` is why it should move."""
        ledger, now, wish = self.ledgers.of(job), self.clock.now(), job.wish
        if ledger.round:
            self._advance(job, ledger, ledger.round)
            return
        leave, rested = leave if self.can_suspend(job) else "", now - max(ledger.rested_since, ledger.running_since)
        every = ledger.choice.interval if ledger.choice else wish.every
        periodic = every and rested >= every and not on_probation(wish, ledger, now)
        if rested >= 0.4 if ledger.retries else _at_limit(job) or leave or ledger.requested or periodic:
            self._begin(job, ledger, leave)

    def abandon(self, job: Job, **changes: Any) -> None:
        """End the round, if there is one. The nodes give it up, and its files are removed unless it was taken."""
        if self.ledgers.of(job).round:
            self.ledgers.update(job.id, round=None, rested_since=self.clock.now(), **changes)

    def _begin(self, job: Job, ledger: Ledger, leave: str) -> None:
        now, patience, path = self.clock.now(), self.settings.timeout, ledger.path("checkpoint", ledger.serial + 1)
        wait = job.wish.signal_wait if job.wish.signal else 0
        begun = Round(path, patience, now + patience, wait, began=now, leaving=leave, at_limit=_at_limit(job))
        ledger = self.ledgers.update(job.id, serial=ledger.serial + 1, paths=[*ledger.paths, path], round=begun)
        if trouble := self.file_server.trouble:
            self._fail(job, ledger, begun, Failed(trouble))

    def _advance(self, job: Job, ledger: Ledger, now: Round) -> None:
        beat = int((self.clock.now() - now.began) / BEAT)
        now = replace(now, beat=beat, disturbed=now.disturbed or beat > now.beat + 2 or now.began < self.clock.started)
        if result := self.file_server.answer(ledger, "snapshot" if now.reserved else "reserve"):
            if result.error:
                self._fail(job, ledger, now, Failed(f"the file server: {result.error}"))
                return
            now = replace(now, reserved=True, snapshotted=now.reserved)
        answers = {name: node.round for name, node in job.attempt.progress.items()}
        match protocol.advance(now, answers, self.clock.now()):
            case Failed() as failed:
                self._fail(job, ledger, now, failed)
            case Taken() as taken:
                self._commit(job, ledger, now, taken)
            case after:
                self.ledgers.update(job.id, round=after)

    def _commit(self, job: Job, ledger: Ledger, done: Round, taken: Taken) -> None:
        nodes = filter(None, map(self.nodes.hosts.get, job.record.nodes))
        hosts = [node.extras.checkpoints for node in nodes if node.extras.checkpoints]
        machine, cpu = hosts[0].machine if hosts else "", sorted({flag for host in hosts for flag in host.cpu})
        number, date = ledger.taken + 1, self.clock.date(done.began)
        new = Checkpoint(
            number, done.name, date, job.record.serial, taken.images, taken.pause, machine, cpu, 0, done.began
        )
        cores = sum(len(part.slots) for part in job.attempt.parts.values())
        self.log.note_taken(job.id, new, cores * max(done.began - ledger.running_since, 0))
        # Only news: the first, one that follows a failure, and one that somebody asked for.
        if not ledger.taken or ledger.failure or ledger.requested or done.at_limit:
            size = format_size(sum(image.size for image in taken.images))
            self._tell(job, "checkpoint", f"checkpoint {number}: {size}, paused for {format_duration(taken.pause)}")
        kept = [*ledger.checkpoints, new][-KEPT:]
        self._close(job, ledger, done, checkpoints=kept, taken=number, failure="", failures=0, stays_until=0)
        if not done.leaving and not done.at_limit:
            # A job that is to stop stays frozen until its images are stored, which says nothing of the usual cost.
            self._choose_interval(job, taken.pause + done.signal_wait)
        elif not done.at_limit:
            self.attempts.stop(job, Ending("suspended", reason=done.leaving))

    def _fail(self, job: Job, ledger: Ledger, done: Round, failed: Failed) -> None:
        if done.disturbed or (failed.transient and ledger.retries < TRANSIENT_TRIES):
            self.abandon(job, retries=ledger.retries + 1)
            return
        reason = room.explain_failure(self.file_server.space, ledger.uid, failed.reason)
        if reason != ledger.failure:
            self._tell(job, "checkpoint_failed", message := f"a checkpoint failed: {reason}")
            if not ledger.failure:
                self.mail.checkpoint_failed(job, message)
        until = self.clock.now() + min(FIRST_BACKOFF * 2 ** min(ledger.failures, 10), LONGEST_BACKOFF)
        count = ledger.failures + 1
        self._close(job, ledger, done, failure=reason, failed_at=done.began, failures=count, stays_until=until)
        self._choose_interval(job)

    def _close(self, job: Job, ledger: Ledger, done: Round, **changes: Any) -> None:
        requested = ledger.requested if ledger.requested > done.began else 0
        self.abandon(job, retries=0, limit_settled=done.at_limit, requested=requested, **changes)
        if done.at_limit and job.wish.continue_at_limit and self.ledgers.of(job).saved_in(job.record.serial):
            limit, last = format_duration(job.record.time_limit or 0), self.ledgers.of(job).taken
            reason = f"it reached its time limit of {limit}, and goes on from checkpoint {last}"
            self.attempts.stop(job, Ending("suspended", reason=reason))

    def _choose_interval(self, job: Job, measured: float | None = None) -> None:
        """The cost is a running mean, in which the latest measure weighs half."""
        if job.wish.auto_interval:
            ledger = self.ledgers.of(job)
            costs = [each for each in (ledger.choice.cost if ledger.choice else None, measured) if each is not None]
            cost, history = sum(costs) / len(costs) if costs else None, self.failure_rate.measure()
            self.ledgers.update(job.id, choice=interval.choose(cost, ledger.failures, job.spec.nodes, *history))

    def _tell(self, job: Job, kind: str, message: str) -> None:
        self.events.add(kind, message, job=job.id, user=job.user)


def movable(job: Job) -> bool:
    """Whether the job can leave its nodes and lose nothing. Without a signal, a program's restart files may be old."""
    return job.spec.checkpoint is not None and (job.wish.engine != "app" or bool(job.wish.signal))


def _at_limit(job: Job) -> bool:
    return next(iter(job.attempt.progress.values())).at_limit
