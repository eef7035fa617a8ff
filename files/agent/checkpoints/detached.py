"""Work in a process that outlives its caller, even when the caller's `Task` is cancelled."""

from __future__ import annotations

import json
import os
from collections.abc import Callable

from ....plugins.module_utils.errors import NodemendError
from .task import Setback, as_error, reset_signals


def detach(work: Callable[[], object], afterwards: Callable[[bool], object]) -> None:
    """Wait for `work`, and raise what it raises. Its process goes on with `afterwards(the caller was still there)`."""
    answer, writer = os.pipe()
    middle = os.fork()
    if not middle:
        try:
            if not os.fork():
                os.close(answer)
                reset_signals()
                afterwards(_tell(writer, work))
        finally:
            os._exit(0)
    os.close(writer)
    os.waitpid(middle, 0)
    with open(answer, "rb") as pipe:
        problem, kind = json.loads(pipe.read() or b'["the process that did the work was killed", null]')
    if problem:
        raise Setback(kind, problem) if kind else NodemendError(problem)


def _tell(writer: int, work: Callable[[], object]) -> bool:
    outcome: tuple[str, str | None] = "", None
    try:
        work()
    except Exception as error:
        outcome = str(as_error(error)), getattr(error, "kind", None)
    try:
        os.write(writer, json.dumps(outcome).encode())
    except BrokenPipeError:
        return False
    finally:
        os.close(writer)
    return True
