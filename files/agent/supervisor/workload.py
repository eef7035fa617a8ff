"""What every kind of job does under its supervisor."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import format_duration, format_size
from ...common.messages.agent import AttemptOrder, Contact
from ...common.slurm import signals
from .. import cgroups
from ..launcher.programs.system import open_output
from ..launcher.programs.wire import shell_status
from .context import Context, End

LEFTOVER_GRACE = 1.0
"""Seconds between TERM and KILL for what a job leaves running when its command exits."""


class Workload:
    """A job's own part of an attempt. An exception from `prepare` or `start` declines the job."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.pid: int | None = None
        self.status: int | None = None
        """The command's exit status as a shell would give it, once it has exited."""

    def prepare(self) -> Contact | None:
        """Get ready, and return what the attempt's other nodes must know of this one."""
        raise NotImplementedError

    def start(self, order: AttemptOrder) -> None:
        """Start, now that all nodes are ready. The first runs the command."""
        raise NotImplementedError

    def on_order(self, order: AttemptOrder) -> None:
        """Follow an order that came after the start, and is not to stop."""

    def tick(self) -> None:
        """Do periodic work. Called five times a second while the job runs."""

    def warn(self, number: int) -> None:
        """Send the signal that the user asked for before the time limit."""
        if not self.context.spec.warn_script_only:
            others = signals.to_steps(self.context.processes(), number)
            for process in () if self.context.spec.warn_steps_only else others:
                processes.send(process, number)
        elif self.pid and self.status is None:
            os.kill(self.pid, number)

    def at_limit(self) -> None:
        """Act on the time limit. Called once for each limit."""
        limit = format_duration(self.context.order.time_limit or 0)
        self.context.finish("timeout", reason=f"it reached its time limit of {limit}")

    def ending(self, end: End) -> None:
        """Get ready for the supervisor to end whatever is left of the job."""

    def owns(self, process: processes.Process) -> bool:
        """Whether the process is ours, and so nothing that the job has left behind."""
        return False

    def failed_on(self) -> str:
        """The node from which the command has its status, if that is known."""
        return ""

    def close(self) -> None:
        """Release what is held, once the job's processes are gone. Also called if `prepare` failed."""

    def launch(self, argv: list[str], environment: dict[str, str], directory: str) -> None:
        """Start the job's command. Its exit ends the attempt."""
        context = self.context
        pipe = context.output.pipe(context.account.pw_uid)

        def work() -> int:
            _enter(directory)
            self._redirect(pipe)
            return _execute(argv, environment)

        try:
            self.pid = context.fork(work, self._reaped, keep=[pipe])
        finally:
            os.close(pipe)

    def _redirect(self, pipe: int) -> None:
        """Opens the user's files as the user. Unless the job says, a later attempt adds to what the earlier wrote."""
        spec, (output, error) = self.context.spec, self.context.stdio_paths()
        append = spec.open_mode == "append" or (not spec.open_mode and self.context.assignment.restarts > 0)
        try:
            os.dup2(open_output(output, append, spec.for_slurm) if output else pipe, 1)
            os.dup2(open_output(error, append, spec.for_slurm) if error and error != output else 1, 2)
        except OSError as problem:
            raise NodemendError(f"cannot write {problem.filename}: {problem.strerror}") from None

    def _reaped(self, status: int, problem: str) -> None:
        if problem:
            self.context.finish("refused", reason=problem)
            return
        self.status = shell_status(status)
        self.context.finish("exited", self.status, self.cause_of(status))

    def cause_of(self, status: int) -> str:
        """What the exit status alone does not say."""
        cgroup, memory = self.context.attempt_cgroup, self.context.spec.memory
        if status and self.context.aborted:
            return self.context.aborted
        if status and cgroup:
            events = cgroups.counters(cgroup, "memory.events")
            if memory and events.get("oom"):
                return f"the kernel killed it for passing its memory limit of {format_size(memory)}"
            if events.get("oom_kill"):
                advice = "" if memory else "; reserve what it needs with --mem"
                return f"the kernel killed it because the node ran out of memory{advice}"
            if cgroups.counters(cgroup, "pids.events").get("max"):
                return f"it reached its limit of {cgroups.read(cgroup, 'pids.max').strip()} processes and threads"
        if status < 0:
            with contextlib.suppress(ValueError):
                return f"it was killed by {signal.Signals(-status).name}"
        return ""


def _enter(directory: str) -> None:
    try:
        os.chdir(directory)
    except OSError as error:
        raise NodemendError(f"cannot enter {directory}: {error.strerror}") from None


def _execute(argv: list[str], environment: dict[str, str]) -> int:
    try:
        # Left to search for itself, it would encode the environment anew for each directory.
        os.execvpe(shutil.which(argv[0], path=environment["PATH"]) or argv[0], argv, environment)
    except (OSError, ValueError) as error:
        os.write(2, os.fsencode(f"nodemend: cannot run {argv[0]}: {getattr(error, 'strerror', error)}\n"))
        return 127 if isinstance(error, FileNotFoundError) else 126
