"""Looks after checkpointed jobs, from their submission to the return of their results."""

from __future__ import annotations

import dataclasses
import functools
import os
import time
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.checkpoints import (
    CheckpointSpec,
    Chore,
    ChoreResult,
    Instruction,
    Progress,
    Stage,
)
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.records import build
from ....plugins.module_utils.units import format_duration
from ...common.messages.agent import AttemptStatus
from ..cluster import Cluster
from ..credentials import Caller
from ..nodes import Node
from ..queue import admission
from ..queue.model import Attempt, Ending, Job
from ..queue.verdict import MAX_SICKENED, Verdict
from ..signals import Listeners
from . import matching, protocol, recovery
from .file_server import FileServer
from .keeper import Keeper
from .ledger import Checkpoint, Ledger, Ledgers
from .rounds import Rounds, Services, abilities
from .settings import Settings
from .views import describe

SICK_FOR = 2
"""A job leaves a gated node only after this many seconds, in which it may turn out that many are sick together."""
STORAGE_RETRY = 20
MISMATCH_RETRY = 600


class CheckpointGuardian:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self._cluster, self._jobs, self.settings = cluster, cluster.jobs, settings
        self.ledgers, self.file_server = Ledgers(cluster.store), FileServer(cluster)
        self.keeper = Keeper(cluster, self.ledgers, self.file_server)
        self.on_taken: Listeners[[Job, Ledger]] = Listeners()
        """The ledger's last checkpoint is new."""
        self.on_restored: Listeners[[Job, Checkpoint]] = Listeners()
        self._services = Services(cluster, settings, self.file_server, self.keeper, self.on_taken)
        self._rounds: dict[int, Rounds] = {}
        self._stages: dict[int, Stage] = {}
        self._delayed: dict[int, tuple[float, str]] = {}
        self._mismatches: dict[int, dict[str, tuple[float, str, str]]] = {}
        """By job and node: until when, with which of the node's libraries, and what differs."""
        self._decided: dict[int, Verdict] = {}
        self._held: set[int] = set()
        attempts = cluster.jobs.attempts
        cluster.jobs.on_submit.add(self._submitted)
        cluster.jobs.on_end.add(self._ended)
        attempts.on_begin.add(self._began)
        attempts.on_status.add(self._heard)
        attempts.on_end.add(self._attempt_ended)
        self.file_server.on_change.add(self._release_held)
        cluster.on_tick.add(self._tick)

    # What the queue asks.

    def complete(self, spec: JobSpec, caller: Caller) -> JobSpec:
        number = _wish(spec).from_job
        if number is None:
            return spec
        earlier = self._jobs.find(number, caller)
        if earlier.user != caller.name:
            raise Refused(403, f"job {number} is not yours")
        if number in self._jobs.live:
            raise Refused(409, f"job {number} has not ended; wait for it, or cancel it")
        ledger = self.ledgers.find(number)
        if not ledger or not self.ledgers.existing(ledger):
            raise Refused(409, f"job {number} has no checkpoint{' any more' if ledger and ledger.taken else ''}")
        return recovery.continuation(self._jobs.archive.select("id = ?", (number,), whole=True)[0].spec, spec)

    def accept(self, spec: JobSpec, caller: Caller) -> list[str]:
        if not self.file_server.root:
            raise Refused(400, "this cluster cannot checkpoint jobs: it has no job storage (see docs/checkpoints.md)")
        need, hosts = admission.need_of(spec, self._cluster.config), self._jobs.scheduler.hosts
        in_slurm = spec.slurm_job
        nodes = (node for node in self._cluster.nodes if node.name in hosts)
        return matching.settle(
            spec, {n.name: abilities(n) for n in nodes if in_slurm or hosts[n.name].could_hold(need)}
        )

    def waits_for(self, job: Job) -> str | None:
        if trouble := self.file_server.trouble:
            self._held.add(job.id)
            return f"waiting: {trouble}"
        return self._delayed.get(job.id, (0, None))[1]

    def objects_to(self, job: Job, node: Node) -> str | None:
        able, ledger = abilities(node), self.ledgers.open.get(job.id)
        until, libraries, differs = self._mismatches.get(job.id, {}).get(node.name, (0, "", ""))
        if able and able.libraries == libraries and time.monotonic() < until:
            return differs
        latest = ledger.checkpoints[-1] if ledger and ledger.checkpoints else None
        return matching.objection(able, _wish(job.spec).engine or "", latest)

    def orders(self, job: Job, node: Node) -> dict[str, Any]:
        ledger, rounds = self.ledgers.of(job), self._rounds_of(job)
        stage = self._stages[job.id]
        image = ledger.restoring.images[job.record.nodes.index(node.name)] if ledger.restoring else None
        gently = bool(job.record.cancelled)
        limit, round = self.settings.max_copy, rounds.order()
        return vars(Instruction(stage, ledger.volume, ledger.key, limit, image, ledger.delivered, round, gently))

    def restarts_unfenced(self, job: Job) -> bool:
        wish = _wish(job.spec)
        return wish.engine != "blcr" and not wish.writable and not self.ledgers.of(job).delivering

    def can_suspend(self, job: Job) -> bool:
        """Without a signal, a program that writes its own restart files would lose what it did since the last."""
        wish = _wish(job.spec)
        return (wish.engine != "app" or bool(wish.signal)) and self._rounds_of(job).can_leave

    def suspend(self, job: Job, reason: str) -> None:
        if job.record.current:
            self._rounds_of(job).preempted = reason
            self._review(job)

    def judge(self, job: Job, ending: Ending, verdict: Verdict) -> Verdict:
        verdict, ledger = self._decided.pop(job.id, verdict), self.ledgers.of(job)
        return Verdict("failed", ending.reason) if verdict.state == "completed" and not ledger.returned else verdict

    def describe(self, job: Job) -> dict[str, Any]:
        rounds = self._rounds.get(job.id)
        return describe(job, self.ledgers.find(job.id), self.file_server.root, rounds.describe() if rounds else None)

    # What users and operators ask.

    def request(self, job: Job) -> float:
        """Have a checkpoint taken now. Returns the time from which on one that begins answers this."""
        ledger = self.ledgers.of(job)
        asked = ledger.requested = time.time()
        self.keeper.save(ledger)
        self._review(job)
        return asked

    def migrate(self, job: Job, reason: str) -> None:
        ledger = self.ledgers.of(job)
        ledger.leave = reason
        self.keeper.save(ledger)
        self._review(job)

    def note_returned(self, job: Job, ledger: Ledger) -> None:
        """The results of a job that has ended are back, so the rest may go in time."""
        completed = job.record.state == "completed"
        ledger.returned, ledger.delivered = True, ledger.results
        ledger.expires = time.time() + (self.settings.keep_completed if completed else self.settings.keep)
        self.keeper.save(ledger)

    # The life of an attempt.

    def _submitted(self, job: Job) -> None:
        wish = job.spec.checkpoint
        if wish and wish.from_job and (earlier := self.ledgers.find(wish.from_job)):
            ledger = self.ledgers.of(job)
            ledger.checkpoints = [
                dataclasses.replace(each, failed_restores=0) for each in self.ledgers.existing(earlier)
            ]
            ledger.key, ledger.taken, ledger.delivered = earlier.key, earlier.taken, earlier.delivered

    def _began(self, job: Job) -> None:
        if job.spec.checkpoint:
            ledger = self.ledgers.of(job)
            ledger.volume, ledger.returned = ledger.add_path(f"attempt-{job.record.serial}"), False
            ledger.restoring = ledger.checkpoints[-1] if ledger.checkpoints else None
            self.keeper.save(ledger)
            self._rounds_of(job)

    def _rounds_of(self, job: Job) -> Rounds:
        """Also takes up an attempt that an earlier run of the server began."""
        if job.id not in self._rounds:
            ledger = self.ledgers.of(job)
            self._rounds[job.id] = Rounds(self._services, job, ledger)
            self._stages[job.id] = self._stage(job, ledger)
            if not ledger.volume_ready:
                source = ledger.restoring.path if ledger.restoring else ""
                chore = Chore("create", ledger.directory, ledger.uid, os.path.basename(ledger.volume), source)
                self.file_server.ask(chore, functools.partial(self._created, job, job.record.current))
        return self._rounds[job.id]

    def _created(self, job: Job, attempt: Attempt | None, result: ChoreResult) -> None:
        if job.record.current is not attempt:
            return
        ledger = self.ledgers.of(job)
        if not result.error:
            ledger.volume_ready = True
            self.keeper.save(ledger)
            self._review(job)
            return
        if result.source_missing:
            self._setback(job, ledger, "damaged", result.error, "")
        else:
            self._delayed[job.id] = time.monotonic() + STORAGE_RETRY, f"waiting for the file server: {result.error}"
        self._jobs.attempts.stop(job, Ending("declined", reason=result.error))

    def _heard(self, job: Job, node: Node, status: AttemptStatus) -> None:
        if job.spec.checkpoint:
            self._rounds_of(job).nodes[node.name] = build(Progress, status.progress, strict=False)
            if status.phase != "ended":
                self._review(job)

    def _stage(self, job: Job, ledger: Ledger) -> Stage:
        settled = ledger.limit_settled or not _wish(job.spec).at_limit
        nodes = list(self._rounds[job.id].nodes.values())
        stage = protocol.stage_of(nodes, volume_ready=ledger.volume_ready, limit_settled=settled)
        return "wind_up" if stage == "deliver" and not ledger.delivering else stage

    def _review(self, job: Job) -> None:
        attempt, ledger, rounds = job.record.current, self.ledgers.of(job), self._rounds_of(job)
        if not attempt or attempt.ending:
            rounds.abandon()
            return
        done = {node.done for node in rounds.nodes.values()}
        if done == {"run"} and not ledger.running_since:
            self._running(job, ledger)
        if done == {"run"} and self._stage(job, ledger) == "run":
            rounds.review(self._why_leave(job, ledger))
        elif done == {"wind_up"} and not ledger.delivering:
            self._conclude(job, ledger, list(rounds.nodes.values()))
        if job.record.current is attempt and (stage := self._stage(job, ledger)) != self._stages[job.id]:
            self._stages[job.id] = stage
            rounds.abandon()
            self._jobs.push(job)

    def _running(self, job: Job, ledger: Ledger) -> None:
        ledger.running_since, ledger.results = time.time(), ledger.volume
        self.keeper.save(ledger)
        if restored := ledger.restoring:
            age = format_duration(time.time() - restored.time)
            message = f"it goes on from checkpoint {restored.number}, {age} old, on {','.join(job.record.nodes[:20])}"
            self._cluster.events.add("job_restored", message, job=job.id, user=job.user)
            self.on_restored(job, restored)

    def _why_leave(self, job: Job, ledger: Ledger) -> str:
        if ledger.leave or self._cluster.liveness.storm:
            return ledger.leave
        for node in filter(None, map(self._cluster.nodes.hosts.get, job.record.nodes)):
            if node.faults and time.time() > (node.record.troubled_since or 0) + SICK_FOR:
                return f"moving off {node.name}, which has the fault {node.faults[0].name}"
        return ""

    def _conclude(self, job: Job, ledger: Ledger, nodes: list[Progress]) -> None:
        """All nodes have answered, so no dead one made the job fail. Its results go back unless it is to run again."""
        exit_code, shaken = nodes[0].exit_code, any(node.setback == "interrupted" for node in nodes)
        if exit_code and shaken and job.record.setbacks.get("sickened", 0) < MAX_SICKENED:
            self._jobs.attempts.stop(job, Ending("lost", exit_code, "it failed after a dump was killed halfway"))
        elif recovery.restart_failed(_wish(job.spec), ledger, exit_code, time.time()):
            reason = f"its restart command exited with status {exit_code}"
            self._setback(job, ledger, "restart", reason, "")
            self._jobs.attempts.stop(job, Ending("exited", exit_code, reason, job.record.nodes[0]))
        elif exit_code and job.record.setbacks.get("failed", 0) < job.spec.retries:
            self._jobs.attempts.stop(job, Ending("exited", exit_code, node=job.record.nodes[0]))
        else:
            ledger.delivering, ledger.delivered = True, ledger.volume
            self.keeper.save(ledger)

    def _attempt_ended(self, job: Job, attempt: Attempt, ending: Ending) -> None:
        if not job.spec.checkpoint:
            return
        ledger = self.ledgers.of(job)
        if rounds := self._rounds.pop(job.id, None):
            rounds.abandon()
        self._stages.pop(job.id, None)
        said = {name: build(Progress, p.status.progress, strict=False) for name, p in attempt.parts.items() if p.status}
        first = said.get(next(iter(attempt.parts)), Progress())
        ledger.returned = first.done == "deliver"
        if (cause := said.get(ending.node)) and cause.setback and ledger.restoring:
            self._setback(job, ledger, cause.setback, ending.reason, ending.node)
        ledger.end_attempt()
        self.keeper.save(ledger)

    def _setback(self, job: Job, ledger: Ledger, kind: str, reason: str, node: str) -> None:
        if kind == "mismatch" and (able := abilities(self._cluster.nodes.hosts.get(node))):
            self._mismatches.setdefault(job.id, {})[node] = time.monotonic() + MISMATCH_RETRY, able.libraries, reason
            self._decided[job.id] = Verdict("pending", f"{node}: {reason}")
        elif kind in ("damaged", "unrestorable", "restart"):
            verdict = recovery.after_bad_restore(_wish(job.spec), ledger, kind, reason)
            if verdict:
                self._decided[job.id] = verdict
                self._mismatches.pop(job.id, None)
                self._cluster.events.add("checkpoint_unusable", verdict.reason, job=job.id, user=job.user)
            self.keeper.save(ledger)

    def _ended(self, job: Job) -> None:
        for table in (self._delayed, self._mismatches, self._decided):
            table.pop(job.id, None)
        self._held.discard(job.id)
        if ledger := self.ledgers.open.get(job.id):
            ledger.purged = not ledger.results
            self.note_returned(job, ledger) if ledger.returned else self.keeper.save(ledger)
            self._jobs.waiters.wake(("checkpoint", job.id))

    def _release_held(self) -> None:
        held, self._held = self._held, set()
        for job in filter(None, map(self._jobs.live.get, held)):
            self._jobs.reconsider(job)

    def _tick(self) -> None:
        for job in list(self._jobs.attempts.checkpointed.values()):
            if job.record.current:
                self._review(job)
        for number in [number for number, (until, _) in self._delayed.items() if until < time.monotonic()]:
            del self._delayed[number]
            self._jobs.reconsider(self._jobs.live[number])
        self.keeper.tick()


def _wish(spec: JobSpec) -> CheckpointSpec:
    assert spec.checkpoint
    return spec.checkpoint
