"""One call of `nodemend run`, on the batch host: a checkpointed job that may hold nodes only while Slurm's job does."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import threading
import time
from dataclasses import dataclass, field
from typing import Callable, Literal

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError, Refused, Unreachable
from ....plugins.module_utils.messages.jobs import LIVE_STATES
from ....plugins.module_utils.records import build
from ....plugins.module_utils.text import printable
from ...common.messages.slurm import RunRequest, RunState
from ..agent import Agent
from ..attempts import Attempt
from ..slurm_place import Streams
from .control import INTERRUPTED, OVER, Slurm, SlurmJob
from .parts import BEAT, RETRY, SUSPEND_PATIENCE
from .reconciler import Reconciler

WHILE_CLOSED, WHILE_RUNNING = 5, 30
"""Seconds between two questions to the server about a job that runs."""
OBJECTION_PATIENCE = 60
"""A node that has yet to be swept, or whose agent is restarting, may do in a moment."""
DOUBT_PATIENCE = 6
"""The server may judge by what a witness saw this long ago, before a requeue."""
WANTED_FOR = 4.5
"""No node is set DOWN sooner than this after the server has spoken to it."""
UNANSWERED = "the server has yet to answer"


@dataclass
class Call:
    """What the agent must remember over its own restart."""

    request: RunRequest
    slurm_job: int
    restarts: int
    caller: tuple[int, int]
    """The PID and start time of the command."""
    job: int = 0
    settled: bool = False
    streams: Streams = field(default_factory=Streams)
    offered: bool = False
    """An attempt has come to the node, so the command may have run."""
    ends: float = 0
    """The date of Slurm's time limit, until the checkpoint ahead of it has been asked for."""
    ended: Literal["", "withdrawn", "cancelled"] = ""
    """The command has no more use for the job. One that is only withdrawn may go on after a requeue."""


def next_step(slurm_job: SlurmJob, restarts: int, advanced: bool) -> Literal["wait", "requeue", "cancel", "leave"]:
    """What follows once the job has left the node. One that a whole time limit did not advance stays ended."""
    if slurm_job.restarts > restarts and slurm_job.state in ("RUNNING", *INTERRUPTED):
        return "leave"
    if slurm_job.state in INTERRUPTED:
        return "requeue" if advanced or slurm_job.state != "TIMEOUT" else "cancel"
    return "cancel" if slurm_job.state in OVER else "wait"


def limit_is_near(left: float, run_for: float, cost: float) -> bool:
    """Whether to checkpoint ahead of Slurm's time limit, after which it may wait for no more than KillWait."""
    return left < min(2 * cost + 10, run_for)


class Run:
    def __init__(self, call: Call, agent: Agent, slurm: Slurm, reconciler: Reconciler) -> None:
        self.call, self._agent, self._slurm, self._reconciler = call, agent, slurm, reconciler
        self.state = RunState(call.job)
        self.notes: list[str] = []
        self.away = "" if call.offered or self._attempts() else UNANSWERED
        """Why the job cannot start, for as long as that is the server's absence."""
        self.superseded = threading.Event()
        """A later call on this node has taken the job over."""
        self.gone = threading.Event()
        """The job holds the node no more."""
        self.taken_back = self._moved = False
        self._server = agent.config.client()
        self._doubted_since, self._seen_running = math.inf, -math.inf

    def follow(self, remember: Callable[[], None]) -> None:
        """Keep the job running while it is wanted, then get it off the node, then settle what becomes of it."""
        try:
            self._hold(remember)
            self._release()
            self.gone.set()
            self._settle()
            self._retire()
        finally:
            self.gone.set()
            self._server.close()

    def may_print(self) -> bool:
        """Whether the script's output is surely still this run's. A node that is cut off may have been given up."""
        if self.state.state not in LIVE_STATES:
            return True
        now = time.monotonic()
        return now < self._seen_running + 1 or any(now < each.wanted_at + WANTED_FOR for each in self._attempts())

    def _wanted(self) -> bool:
        caller = processes.read(self.call.caller[0])
        alive = caller is not None and caller.identity == self.call.caller and not caller.dead
        over = self.call.ended or self.taken_back or self._moved
        return alive and not over and self._reconciler.may_be_here(self.call.slurm_job)

    def _active(self) -> bool:
        return self.state.state in LIVE_STATES and not self.superseded.is_set()

    def _attempts(self) -> list[Attempt]:
        return [each for each in self._agent.attempts.all() if each.job == self.call.job and not each.ended]

    def _ask(self, want: Literal["run", "checkpoint", "suspend", "cancel"], timeout: float = 30) -> bool:
        """Whether the server has answered. A refusal ends the call only while nothing can have started."""
        request = dataclasses.replace(self.call.request, want=want)
        try:
            answer = self._server.post("/v1/agent/slurm-run", request, timeout=timeout)
        except NodemendError as error:
            status = error.status if isinstance(error, Refused) else 500
            self._doubted_since = min(self._doubted_since, time.monotonic()) if status == 403 else math.inf
            final = status < 500 and (status != 403 or time.monotonic() > self._doubted_since + DOUBT_PATIENCE)
            if final and (not self.call.job or (want != "run" and not self._attempts())):
                self.state = RunState(self.call.job, "failed", str(error))
                return True
            self.away = "" if self.call.offered or self._attempts() else str(error)
            if not self._attempts():
                self.state.reason = f"waiting for the server: {error}"
            return False
        self.state, self.away = build(RunState, answer, strict=False), ""
        self._take_notes(self.state)
        return True

    def _take_notes(self, state: RunState) -> None:
        self.notes += [note for note in state.notes if note not in self.notes]

    def _hold(self, remember: Callable[[], None]) -> None:
        """Have the job run for as long as it is wanted. Nothing here moves one that is running."""
        began = unobjected = heard = busy = time.monotonic()
        while self._active() and self._wanted():
            now = time.monotonic()
            if self.state.output and self._attempts():
                unobjected = busy = now
                if self.call.ends and limit_is_near(self.call.ends - time.time(), now - began, self.state.cost):
                    self._checkpoint_ahead(now - began)
                elif now > heard + (WHILE_CLOSED if self._reconciler.why_closed() else WHILE_RUNNING):
                    heard = now
                    self._hear_why_it_stays()
                    self._ask_slurm_if_unheard()
                self.superseded.wait(BEAT)
                continue
            answered = self._ask("run")
            news = self.state.job, self.call.offered or self.state.here or bool(self._attempts())
            if self.state.job and news != (self.call.job, self.call.offered):
                self.call.job, self.call.offered = news
                with contextlib.suppress(NodemendError):
                    remember()
            if not self.state.objection:
                unobjected = now
            elif self.state.move.at_once or now > unobjected + OBJECTION_PATIENCE:
                self._move()
            if self._active():
                eager = answered and (self.state.here or now < busy + 5)
                self.superseded.wait(BEAT / 2 if eager else RETRY)

    def _hear_why_it_stays(self) -> None:
        """The server moves a job off a closed or silent node, or says why not. The job runs on whatever the answer."""
        with contextlib.suppress(NodemendError):
            answer = self._server.post("/v1/agent/slurm-run", self.call.request, timeout=RETRY)
            state = build(RunState, answer, strict=False)
            self.state.reason, self.state.cost = state.reason, state.cost
            self._take_notes(state)

    def _ask_slurm_if_unheard(self) -> None:
        """While the server is away, the controller's word lets the output out now and then."""
        with contextlib.suppress(NodemendError):
            asked, job = time.monotonic(), None if self.may_print() else self._slurm.job(self.call.slurm_job)
            if job and (job.state, job.restarts) == ("RUNNING", self.call.restarts):
                self._seen_running = asked

    def _checkpoint_ahead(self, run_for: float) -> None:
        """An admin may have extended the limit meanwhile."""
        with contextlib.suppress(NodemendError):
            self.call.ends = self._slurm.job(self.call.slurm_job).ends
        if not self.call.ends or not limit_is_near(self.call.ends - time.time(), run_for, self.state.cost):
            return
        if self._ask("checkpoint", timeout=RETRY):
            self.call.ends = 0
        else:
            self.superseded.wait(WHILE_CLOSED)

    def _move(self) -> None:
        """Have Slurm find other nodes. It avoids a closed one by itself."""
        job, move, why = self.call.slurm_job, self.state.move, self.state.objection
        # The script prints the reason meanwhile.
        self.superseded.wait(4 * BEAT)
        try:
            self._slurm.requeue(job, hold=move.hold)
        except Unreachable:
            return
        except NodemendError as error:
            self.state.reason = f"{why}; and it cannot move: {error}"
            self.superseded.wait(RETRY)
            return
        self._moved = True
        self._agent.event(
            "slurm_job_held" if move.hold else "slurm_job_moved", f"Slurm's job {job} cannot go on here: {why}"
        )
        with contextlib.suppress(NodemendError):
            if move.exclude or move.readmit:
                self._slurm.exclude(job, move.exclude, move.readmit)
            if move.nodes:
                self._slurm.update(job, NumNodes=f"{move.nodes}-{move.nodes}")
            if move.hold and not self._slurm.field(job, "%k"):
                self._slurm.update(job, Comment=f"nodemend: {printable(why)}")

    def _release(self) -> None:
        began = time.monotonic()
        while self._active():
            answered = self._ask("cancel" if self.call.ended == "cancelled" else "suspend")
            if not self._attempts() and not (answered and self.state.here):
                return
            if time.monotonic() > began + SUSPEND_PATIENCE:
                for attempt in self._attempts():
                    self._agent.attempts.stop(attempt)
            self.superseded.wait(BEAT if answered else RETRY)

    def _settle(self) -> None:
        """Requeue or cancel the job once Slurm says how its own ended, which is after the epilog."""
        pause = BEAT
        while self._active():
            with contextlib.suppress(NodemendError):
                step = self._next_step()
                if step == "leave" or (step == "cancel" and self._ask("cancel")):
                    return
            self.superseded.wait(pause)
            pause = min(2 * pause, 60)

    def _next_step(self) -> str:
        slurm_job = self._slurm.job(self.call.slurm_job)
        if slurm_job.state in INTERRUPTED and not self._ask("suspend"):
            return "wait"
        step = next_step(slurm_job, self.call.restarts, self.state.advanced)
        if step == "requeue" and self.call.ended:
            return "cancel"
        if step == "requeue":
            try:
                self._slurm.requeue(self.call.slurm_job)
            except Unreachable:
                raise
            except NodemendError:
                # Another call of the same script may have been quicker.
                return "cancel" if self._slurm.job(self.call.slurm_job).state in INTERRUPTED else "wait"
        return step

    def _retire(self) -> None:
        """A completed job keeps its output while the script may run again. Tell the server when it cannot."""
        pause = WHILE_CLOSED
        while self.state.state == "completed" and not self.superseded.wait(pause):
            if self._reconciler.may_be_here(self.call.slurm_job):
                continue
            pause = 60
            with contextlib.suppress(NodemendError):
                slurm_job = self._reconciler.job_lately(self.call.slurm_job)
                if next_step(slurm_job, self.call.restarts, advanced=True) == "leave":
                    return
                if slurm_job.state in OVER and self._ask("cancel"):
                    return
