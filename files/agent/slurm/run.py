"""One call of `nodemend run`: a checkpointed job that may hold this node only while Slurm's job does."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import time
from dataclasses import dataclass
from typing import Callable, Literal

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError, Unreachable
from ....plugins.module_utils.messages.jobs import LIVE_STATES
from ....plugins.module_utils.records import build
from ...common.messages.slurm import RunRequest, RunState
from ..agent import Agent
from ..attempts import Attempt
from .control import INTERRUPTED, OVER, Slurm, SlurmJob
from .reconciler import Reconciler

BEAT = 0.25
RETRY = 2
WHILE_CLOSED = 5
OBJECTION_PATIENCE = 60
"""An engine that has yet to prove itself, or a node that has yet to be swept, may do in a moment."""
SUSPEND_PATIENCE = 900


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


def next_step(slurm_job: SlurmJob, restarts: int, advanced: bool) -> Literal["wait", "requeue", "cancel", "leave"]:
    """What follows once the job has left the node. One that a whole time limit did not advance stays ended."""
    if slurm_job.restarts > restarts and slurm_job.state in ("RUNNING", *INTERRUPTED):
        return "leave"
    if slurm_job.state in INTERRUPTED:
        return "requeue" if advanced or slurm_job.state != "TIMEOUT" else "cancel"
    return "cancel" if slurm_job.state in OVER else "wait"


class Run:
    def __init__(self, call: Call, agent: Agent, slurm: Slurm, reconciler: Reconciler) -> None:
        self.call, self._agent, self._slurm, self._reconciler = call, agent, slurm, reconciler
        self.state = RunState(call.job)
        self.superseded = threading.Event()
        """A later call on this node has taken the job over."""
        self.gone = threading.Event()
        """The job holds the node no more."""
        self._server = agent.config.client()

    def follow(self, remember: Callable[[], None]) -> None:
        """Keep the job running while it is wanted, then get it off the node, then settle what becomes of it."""
        try:
            self._hold(remember)
            self._release()
            self.gone.set()
            self._settle()
        finally:
            self.gone.set()
            self._server.close()

    def _wanted(self) -> bool:
        caller = processes.read(self.call.caller[0])
        alive = caller is not None and caller.identity == self.call.caller and not caller.dead
        return alive and self._reconciler.may_be_here(self.call.slurm_job)

    def _active(self) -> bool:
        return self.state.state in LIVE_STATES and not self.superseded.is_set()

    def _attempts(self) -> list[Attempt]:
        return [each for each in self._agent.attempts.all() if each.job == self.call.job and not each.ended]

    def _ask(self, want: Literal["run", "suspend", "cancel"]) -> bool:
        request = dataclasses.replace(self.call.request, want=want)
        try:
            self.state = build(RunState, self._server.post("/v1/agent/slurm-run", request), strict=False)
        except Unreachable as error:
            self.state.reason = f"waiting for the server: {error}"
            return False
        except NodemendError as error:
            self.state = RunState(self.call.job, "failed", str(error))
        return True

    def _hold(self, remember: Callable[[], None]) -> None:
        """Have the job run for as long as it is wanted. Nothing here moves one that is running."""
        unobjected = heard = time.monotonic()
        while self._active() and self._wanted():
            if self.state.output and self._attempts():
                if self._reconciler.why_closed() and time.monotonic() > heard + WHILE_CLOSED:
                    self._hear_why_it_stays()
                    heard = time.monotonic()
                self.superseded.wait(BEAT)
                continue
            answered = self._ask("run")
            if self.state.job and not self.call.job:
                self.call.job = self.state.job
                with contextlib.suppress(NodemendError):
                    remember()
            if not self.state.objection:
                unobjected = time.monotonic()
            elif self._reconciler.why_closed() or time.monotonic() > unobjected + OBJECTION_PATIENCE:
                self._move()
            if self._active():
                self.superseded.wait(BEAT if answered and self.state.here else RETRY)

    def _hear_why_it_stays(self) -> None:
        """The server moves a job off a closed node, or says why not. The job runs on whatever the answer."""
        with contextlib.suppress(NodemendError):
            answer = self._server.post("/v1/agent/slurm-run", self.call.request, timeout=RETRY)
            self.state.reason = build(RunState, answer, strict=False).reason

    def _move(self) -> None:
        """Have Slurm find another node. It avoids a closed one by itself."""
        job = self.call.slurm_job
        self._agent.event("slurm_job_moved", f"Slurm's job {job} cannot go on here: {self.state.objection}")
        try:
            self._slurm.requeue(job)
        except Unreachable:
            return
        except NodemendError as error:
            self.state.reason = f"{self.state.objection}; and it cannot move: {error}"
            return
        if not self._reconciler.why_closed():
            with contextlib.suppress(NodemendError):
                self._slurm.exclude(job, ",".join(filter(None, (self._slurm.job(job).excluded, self._slurm.node))))

    def _release(self) -> None:
        began = time.monotonic()
        while self._active():
            answered = self._ask("suspend")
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
            with contextlib.suppress(Unreachable):
                step = self._next_step()
                if step == "leave" or (step == "cancel" and self._ask("cancel")):
                    return
            self.superseded.wait(pause)
            pause = min(2 * pause, 60)

    def _next_step(self) -> str:
        try:
            slurm_job = self._slurm.job(self.call.slurm_job)
        except NodemendError:
            return "wait"
        if slurm_job.state in INTERRUPTED and not self._ask("suspend"):
            return "wait"
        step = next_step(slurm_job, self.call.restarts, self.state.advanced)
        if step == "requeue":
            try:
                self._slurm.requeue(self.call.slurm_job)
            except Unreachable:
                raise
            except NodemendError:
                return "cancel"
        return step
