"""Work done in a forked process: it may change user or namespace, hang on a dead file server, and be killed."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import traceback
from collections.abc import Callable
from typing import Generic, TypeVar

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError, explain
from ....plugins.module_utils.messages.checkpoints import SetbackKind
from .. import kernel

T = TypeVar("T")


class Setback(NodemendError):
    """An error whose kind tells the server what to try next."""

    def __init__(self, kind: SetbackKind, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def reset_signals() -> None:
    """Forget what the parent does about signals."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_DFL)


def as_error(error: BaseException) -> NodemendError:
    if isinstance(error, NodemendError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return NodemendError(explain(error))
    traceback.print_exception(type(error), error, error.__traceback__)
    return NodemendError(f"{type(error).__name__}: {error}")


class Task(Generic[T]):
    """Starts at once, and dies with its parent. Its descriptor becomes readable when `result` will not block."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._answer, writer = os.pipe()
        parent, self._pid = os.getpid(), os.fork()
        if not self._pid:
            try:
                kernel.die_with(parent)
                reset_signals()
                try:
                    answer = json.dumps({"result": work()}, default=vars)
                except BaseException as error:
                    answer = json.dumps({"error": str(as_error(error)), "kind": getattr(error, "kind", None)})
                with open(writer, "w", encoding="ascii") as pipe:
                    pipe.write(answer)
            finally:
                os._exit(0)
        os.close(writer)
        self._process = processes.read(self._pid)

    def fileno(self) -> int:
        return self._answer

    def result(self) -> T:
        """What the work returned, as plain data. Whatever it raised is raised here as a NodemendError."""
        with open(self._answer, "rb") as pipe:
            answer = pipe.read()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)
        if not answer:
            raise Setback("interrupted", "the process that did the work was killed")
        outcome = json.loads(answer)
        if "error" in outcome:
            raise Setback(outcome["kind"], outcome["error"]) if outcome["kind"] else NodemendError(outcome["error"])
        result: T = outcome["result"]
        return result

    def cancel(self) -> None:
        """Kill it and the programs that it runs, and wait for none of them."""
        if self._process and processes.send(self._process, signal.SIGSTOP):
            for process in (*processes.descendants(self._pid), self._process):
                processes.send(process, signal.SIGKILL)
        os.close(self._answer)
