"""Where an attempt of a checkpointed job may start, from which checkpoint, and what its end means for the next."""

from dataclasses import dataclass, replace

from ....plugins.module_utils.messages.checkpoints import Instruction
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_duration
from ..clock import Clock
from ..events.log import Events
from ..jobs.records import Ending, Job
from ..jobs.verdict import Verdict, pause
from ..nodes.table import Nodes
from . import connections, matching, recovery
from .file_server import FileServer
from .ledger import NO_ATTEMPT, Ledger, Ledgers, Mismatch
from .room import Room
from .settings import CheckpointSettings

MISMATCH_RETRY = 600
FRUITFUL = 600
"""An attempt that runs this long, or is checkpointed, has got somewhere."""


@dataclass
class Resumption:
    settings: CheckpointSettings
    clock: Clock
    events: Events
    nodes: Nodes
    ledgers: Ledgers
    file_server: FileServer
    room: Room

    def waits_for(self, job: Job) -> str:
        """Why the job cannot start yet."""
        if trouble := self.file_server.trouble:
            return f"waiting: {trouble}"
        return (
            self.ledgers.open[job.id].delay
            if job.id in self.ledgers.open and job.record.serial
            else self.room.waits_for(job)
        )

    def objection(self, job: Job, node: str) -> str | None:
        """Why this node will not do."""
        able, ledger = self.nodes.hosts[node].extras.checkpoints, self.ledgers.open.get(job.id)
        mismatch = ledger.mismatches.get(node) if ledger else None
        if able and mismatch and able.libraries == mismatch.libraries and self.clock.now() < mismatch.until:
            return mismatch.reason
        latest = ledger.checkpoints[-1] if ledger and ledger.checkpoints else None
        return matching.objection(able, job.wish.engine or "", latest)

    def begin_attempt(self, job: Job) -> None:
        ledger = self.ledgers.of(job)
        if ledger.finished:
            self.ledgers.update(job.id, volume=ledger.results, volume_ready=True, limit_settled=True, returned=False)
            return
        volume, latest = ledger.path("attempt", job.record.serial), next(reversed(ledger.checkpoints), None)
        self.ledgers.update(job.id, paths=[*ledger.paths, volume], volume=volume, returned=False, restoring=latest)

    def instruction(self, job: Job, node: str) -> Instruction:
        ledger = self.ledgers.of(job)
        limit = self.file_server.largest_copy(ledger.uid, self.settings.max_copy)
        image = ledger.restoring.images[job.record.nodes.index(node)] if ledger.restoring else None
        order, gently = ledger.round.order if ledger.round else None, bool(job.record.cancelled)
        if order and len(ledger.checkpoints) > 1:
            # That one shares nothing with the last, so neither will the new one: no damage can cost both.
            order.base = ledger.checkpoints[-2].images[job.record.nodes.index(node)]
        if finished := None if ledger.delivering else ledger.finished:
            # A supervisor that does not know `finished` must not copy inputs over the results.
            limit = -1
        earlier = ledger.delivered
        instruction = Instruction(
            ledger.stage, ledger.volume, ledger.key, limit, image, earlier, order, gently, finished, not ledger.granted
        )
        instruction.licence_servers = self.settings.licence_servers
        return instruction

    def writes_are_private(self, job: Job) -> bool:
        """Whether all that the attempt can write is its own, so that the next may start while it still lives."""
        ledger = self.ledgers.of(job)
        if connections.changes_outside(job.wish.connect, self.settings.licence_servers):
            return False
        return job.wish.engine != "blcr" and not job.wish.writable and not (ledger.delivering or ledger.finished)

    def note_refusals(self, job: Job) -> None:
        """Keep what the attempt's nodes say that the job was not allowed to reach, and tell its user."""
        known, said = self.ledgers.of(job).refused, job.attempt.progress.values()
        heard = dict.fromkeys(printable(each)[:300] for node in said for each in node.refused)
        if new := [each for each in heard if each not in known][: connections.MAX_REFUSED - len(known)]:
            self.ledgers.update(job.id, refused=known + new)
            self.events.add("connection_refused", self.explain_refusals(job, new), job=job.id, user=job.user)

    def explain_refusals(self, job: Job, refused: list[str]) -> str:
        return "; ".join(connections.explain_refusals(refused, job.wish.connect + self.settings.licence_servers))

    def note_setback(self, job: Job, kind: str, reason: str, node: str = "") -> None:
        """Record that the attempt could not go on from its checkpoint, and decide what follows."""
        ledger, host = self.ledgers.of(job), self.nodes.hosts.get(node)
        if kind == "mismatch" and host and host.extras.checkpoints:
            mismatch = Mismatch(self.clock.now() + MISMATCH_RETRY, host.extras.checkpoints.libraries, reason)
            verdict: Verdict | None = Verdict("pending", f"{node}: {reason}")
            self.ledgers.update(job.id, mismatches=ledger.mismatches | {node: mismatch}, verdict=verdict)
        elif kind in ("damaged", "unrestorable", "restart") and not ledger.verdict:
            kept, verdict = recovery.after_bad_restore(job.wish, ledger, kind, reason)
            self.ledgers.update(
                job.id, checkpoints=kept, verdict=verdict, mismatches={} if verdict else ledger.mismatches
            )
            if verdict:
                self.events.add("checkpoint_unusable", verdict.reason, job=job.id, user=job.user)

    def end_attempt(self, job: Job, ending: Ending, verdict: Verdict) -> Verdict:
        """Have the last word on what follows."""
        said = job.attempt.progress
        if (cause := said.get(ending.node)) and cause.setback and self.ledgers.of(job).restoring:
            self.note_setback(job, cause.setback, ending.reason, ending.node)
        verdict, returned = self.ledgers.of(job).verdict or verdict, next(iter(said.values())).done == "deliver"
        self._back_off(job, verdict)
        self.note_refusals(job)
        refused = self.ledgers.update(job.id, returned=returned, **NO_ATTEMPT).refused
        if verdict.state == "completed" and not returned:
            verdict = Verdict("failed", ending.reason)
        failure = next(filter(None, (node.failure for node in said.values())), "")
        if failure and failure not in verdict.reason and verdict.state in ("completed", "failed"):
            verdict = Verdict("failed", "; ".join(filter(None, (verdict.reason, failure))))
        if verdict.state in ("completed", "failed", "timeout") and refused:
            reasons = (verdict.reason, self.explain_refusals(job, refused))
            verdict = replace(verdict, reason="; ".join(filter(None, reasons)))
        return verdict

    def start_anew(self, job: Job) -> bool:
        """Have the next attempt begin like the first, if all that the job wrote is back. Says whether it is."""
        ledger = self.ledgers.of(job)
        if whole := bool(ledger.returned and ledger.finished and not ledger.finished.failure):
            self.ledgers.update(job.id, finished=None, checkpoints=[], results="", delivered="")
        return whole

    def _back_off(self, job: Job, verdict: Verdict) -> None:
        """Have the next attempt wait, the longer the more in a row have got nowhere."""
        ledger, now = self.ledgers.of(job), self.clock.now()
        fruitful = ledger.saved_in(job.record.serial) or 0 < ledger.running_since < now - FRUITFUL
        counts, kind = {} if fruitful else ledger.fruitless, verdict.setback or ""
        count = counts.get(kind, 0) + 1 if kind in ("lost", "declined") else 0
        self.ledgers.update(job.id, fruitless=counts | {kind: count} if count else counts)
        if (seconds := pause(count)) and now + seconds > ledger.delayed_until:
            delay = f"pausing for {format_duration(seconds)}, since {count} attempts in a row were {kind}"
            self.ledgers.update(job.id, delay=delay, delayed_until=now + seconds)

    def forget_attempt(self, job: Job) -> None:
        self.ledgers.update(self.ledgers.of(job).job, **NO_ATTEMPT)

    def end_job(self, job: Job) -> None:
        if ledger := self.ledgers.open.get(job.id):
            self.ledgers.update(job.id, purged=not ledger.results, mismatches={}, delay="", delayed_until=0)
            if ledger.returned:
                self.note_returned(job, ledger)

    def note_returned(self, job: Job, ledger: Ledger) -> None:
        """Record that the results of an ended job are back, so that the rest may go in time."""
        # A batch script that Slurm runs again has the job repeat its output.
        done = job.record.state == "completed" and not job.spec.slurm_job
        keep = self.settings.keep_completed if done else self.settings.keep
        self.ledgers.update(job.id, returned=True, delivered=ledger.results, expires=self.clock.now() + keep)

    def note_unneeded(self, ledger: Ledger) -> None:
        """Record that Slurm's job is over, inside which this one has completed."""
        soon = self.clock.now() + self.settings.keep_completed
        self.ledgers.update(ledger.job, expires=min(soon, ledger.expires or soon))
