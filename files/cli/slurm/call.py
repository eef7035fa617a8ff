"""One call of `nodemend run`, which stands in for its command in the batch script."""

from __future__ import annotations

import contextlib
import math
import os
import re
import signal
import subprocess
import sys
import time
from typing import Any, NoReturn

from ....plugins.module_utils.errors import NodemendError, Unreachable
from ....plugins.module_utils.local_socket import ask_agent
from ....plugins.module_utils.messages.jobs import LIVE_STATES
from .. import show
from . import streams
from .anchor import BEAT, Step
from .signals import ENDING, Signals

SERVER_PATIENCE = 60
SCRIPT_LAG = 3
STEP_LAG = 10
"""When the step ends with the command, as it may for lack of memory, the command's own status can be this late."""
_FINAL = re.compile("disabled|Only batch|Invalid job id|denied")


class Call:
    def __init__(self, socket: str, spec: dict[str, Any]) -> None:
        self._socket, self._spec, self._shell = socket, spec, os.getppid()
        self._signals, self._output = Signals(), streams.Output()
        self._streams = streams.describe(copied="input" not in spec["checkpoint"])
        self._input = streams.Input()
        self._key, self._bin_dir, self._said, self._answered = "", "", set[str](), False
        self._restarts = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
        self._heard: list[int] = []
        self._step: Step | None = None
        self._began, self._step_ended, self._steps_lost = False, 0.0, 0

    def run(self) -> int:
        """The command's exit status."""
        present = time.monotonic()
        while True:
            try:
                state = self._ask()
            except Unreachable as error:
                # The command goes on while the agent restarts.
                away = "" if self._step or self._steps_lost else str(error)
            else:
                if (status := self._follow(state)) is not None:
                    return status
                away = state["away"]
            if not away:
                present = time.monotonic()
            elif time.monotonic() > present + SERVER_PATIENCE:
                self._do_without(away)
            ending = [number for number in self._heard if number in ENDING]
            if ending and (not self._began or (signal.SIGTERM in ending and not self._answered)):
                return self._end("withdrawn", 128 + ending[0])
            self._heard += self._signals.wait(BEAT if self._began else BEAT / 5)

    def _ask(self) -> dict[str, Any]:
        self._answered = False
        self._key = self._key or ask_agent(self._socket, "slurm_run", spec=self._spec, streams=self._streams)
        state: dict[str, Any] = ask_agent(self._socket, "slurm_run_state", key=self._key, signals=self._heard)
        self._heard, self._restarts, self._answered = state["waiting"], bool(state["restarts"]), True
        self._bin_dir = state["bin_dir"]
        return state

    def _follow(self, state: dict[str, Any]) -> int | None:
        """Take the next step. Returns the exit status once there is one."""
        self._input.output = state["output"]
        if state["output"]:
            self._began = True
            if state["may_print"] and self._output.copy(state["output"], last=state["state"] == "completed"):
                self._heard.append(signal.SIGPIPE)
        for text in (*state["notes"], state["reason"]):
            if text and text not in self._said:
                self._said.add(text)
                show.note(f"job {state['job']}: {text}" if state["job"] else text)
        if state["state"] not in LIVE_STATES:
            status: int = 0 if state["state"] == "completed" else state["exit_code"] or 1
            said = self._step.end(5) if self._step else ""
            print(said if status else "", end="", file=sys.stderr)
            return status
        if state["taken_back"]:
            self._leave()
        if self._input.trouble:
            self._requeue(self._input.trouble)
        if state["job"] and not self._step:
            try:
                self._step = Step(os.path.join(self._bin_dir, "srun"), state["job"], state["restarts"])
            except OSError as error:
                self._do_without(f"srun cannot be run: {error.strerror}")
        return self._follow_step(self._step, state) if self._step else None

    def _follow_step(self, step: Step, state: dict[str, Any]) -> int | None:
        """Anchors that end before the job have failed to start, or were killed.

        A node that was cut off in an earlier run ends its steps when it returns, and Slurm ends this run's of the
        same numbers with them. So the step is started again, once for each earlier run.
        """
        if step.status is None:
            return None
        offered = state["offered"]
        if offered and step.status and self._steps_lost < state["restarts"]:
            if state["state"] != "running":
                show.note(f"job {state['job']}: its step was killed, and is started again; `scancel` ends the job")
                step.end(0)
                self._step, self._steps_lost = None, self._steps_lost + 1
            return None
        self._step_ended = self._step_ended or time.monotonic()
        lag = (STEP_LAG if offered else 0) if step.status else (math.inf if offered else STEP_LAG)
        if time.monotonic() < self._step_ended + lag:
            return None
        said, status, self._step = step.end(0).strip(), step.status, None
        if not offered:
            self._do_without(f"its step did not start: {said.partition(chr(10))[0] or 'Slurm has ended it'}")
        print(said, file=sys.stderr)
        return self._end("cancelled", status if status > 0 else 128 - status)

    def _leave(self) -> NoReturn:
        """Slurm has taken the job back, and is about to end the script. That comes first, unless it traps SIGTERM.

        Where the command never ran, no later line runs even then.
        """
        self._outlast_script(SCRIPT_LAG if self._began else math.inf)

    def _end(self, how: str, status: int) -> int:
        with contextlib.suppress(NodemendError):
            if self._key and not ask_agent(self._socket, "slurm_run_end", key=self._key, how=how):
                self._leave()
        return status

    def _do_without(self, why: str) -> NoReturn:
        """The job cannot be protected. Its command may run plainly only where no checkpoint can exist."""
        self._end("withdrawn", 0)
        if self._step:
            self._step.end(0)
        if self._restarts or self._spec["checkpoint"].get("from_job"):
            self._requeue(f"{why}; a checkpoint may exist, so the command is not run")
        show.note(f"{why}; the command runs UNPROTECTED, with no checkpoints")
        command = self._spec["command"]
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        # The shell finds it, and complains, as the script's would.
        os.execv("/bin/sh", ["nodemend", "-c", 'exec "$@"', "nodemend", *command])

    def _requeue(self, why: str) -> NoReturn:
        """Slurm starts a requeued job after two minutes. One that it cannot requeue is cancelled."""
        array, task = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
        name = f"{array}_{task}" if array and task else str(self._spec["slurm_job"])
        show.note(f"{why}; Slurm's job {name} is requeued")
        while complaint := self._tell_slurm("scontrol", "requeue", name):
            if _FINAL.search(complaint):
                show.note(f"{complaint}; so it is cancelled")
                if not self._tell_slurm("scancel", name):
                    break
            time.sleep(5)
        self._outlast_script(math.inf)

    def _tell_slurm(self, program: str, *arguments: str) -> str:
        """Returns the complaint, if there is one."""
        try:
            done = subprocess.run(
                [os.path.join(self._bin_dir, program), *arguments],
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
        except OSError as error:
            show.note(f"{program}: {error.strerror}")
            self._outlast_script(math.inf)
        return (done.stderr.strip() or f"{program} failed") if done.returncode else ""

    def _outlast_script(self, patience: float) -> NoReturn:
        """End once Slurm has ended the shell, which would go on to its next line. After `exec` there is none."""
        give_up, has_shell = time.monotonic() + patience, os.environ.get("SLURM_TASK_PID") != str(os.getpid())
        sys.stderr.flush()
        while has_shell and os.getppid() == self._shell and time.monotonic() < give_up:
            time.sleep(0.02)
        sys.exit(128 + signal.SIGTERM)
