"""Brings a job's inputs to a private directory, and takes its results back.

Two processes do it. The carrier speaks to the server with the node's credential and opens none of the user's files.
Its child runs as the user, packs or unpacks, and sees only a pipe.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import math
import os
import signal
import time
from collections.abc import Iterator
from typing import BinaryIO, Callable

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.recovery.remove import remove_tree
from ...common.transfer import archive, contents
from ...common.transfer.wire import Download, Line, upload
from .. import kernel
from .context import Context, End
from .loop import Loop

WORK, NOTES, TMP = "work", ".nodemend-inputs", "tmp"
TRIES = 3
_PARTLY = "all came but"
_KILLED = "the process that moved them was killed"


def bring_inputs(context: Context) -> None:
    """From here on the job's directory is the private one. If that fails, the attempt has been ended."""
    spec, submitted_in = context.spec, context.spec.directory
    spec.directory, context.tmp = os.path.join(context.scratch, WORK), os.path.join(context.scratch, TMP)
    spec.output, spec.error = (_relative(name, submitted_in) for name in (spec.output, spec.error))
    if problem := _carry(context, _download, lambda: context.end):
        nodes_fault = problem == _KILLED or os.strerror(errno.ENOSPC) in problem
        context.finish("declined" if nodes_fault else "refused", reason=f"its inputs did not arrive: {problem}")


def take_results(context: Context) -> None:
    """Wait for as long as it takes the server to store them. A job whose results are lost has not succeeded."""
    end = context.end
    if end and end.outcome in ("exited", "timeout", "stopped") and (problem := _carry(context, _upload, lambda: False)):
        reason = f"results were lost: {problem}"
        context.event("results_lost", reason)
        if (end.outcome, end.exit_code) == ("exited", 0):
            context.end = End("lost", None, reason) if problem == _KILLED else End("exited", 1, reason)


def _relative(name: str | None, directory: str) -> str | None:
    return name and name.removeprefix(os.path.join(directory, ""))


def _carry(context: Context, errand: Callable[[Context, Line], None], interrupted: Callable[[], object]) -> str:
    """Says what went wrong."""
    supervisor = os.getpid()

    def carrier() -> int:
        kernel.die_with(supervisor)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        context.loop = Loop()
        line = Line(context.config.client(), math.inf)
        for tries_left in reversed(range(TRIES)):
            try:
                errand(context, line)
                break
            except NodemendError as error:
                if not tries_left or not (
                    isinstance(error, archive.Damaged) or getattr(error, "status", 0) in (422, 500)
                ):
                    raise
                time.sleep(1)
        return 0

    ended: list[str] = []
    pid = context.fork(carrier, lambda *how: ended.append(_complaint(*how)), as_user=False)
    context.loop.run_until(lambda: ended or interrupted())
    if not ended:
        os.kill(pid, signal.SIGKILL)
        context.loop.run_until(lambda: ended)
    return ended[0]


def _complaint(status: int, problem: str) -> str:
    return problem or (_KILLED if status else "")


@contextlib.contextmanager
def _as_user(context: Context, work: Callable[[Context, BinaryIO], None], *, feeding: bool) -> Iterator[BinaryIO]:
    """A pipe to or from `work`. Its complaint is raised at the end."""
    ours, theirs = reversed(os.pipe()) if feeding else os.pipe()

    def child() -> int:
        with open(theirs, "rb") if feeding else open(theirs, "wb") as pipe:
            work(context, pipe)
        return 0

    ended: list[str] = []
    context.fork(child, lambda *how: ended.append(_complaint(*how)), keep=[theirs])
    os.close(theirs)
    try:
        with contextlib.suppress(BrokenPipeError), open(ours, "wb") if feeding else open(ours, "rb") as pipe:
            yield pipe
    finally:
        context.loop.run_until(lambda: ended)
    if ended[0]:
        raise NodemendError(ended[0])


def _download(context: Context, line: Line) -> None:
    source = Download(line, f"/v1/agent/attempts/{context.assignment.name}/inputs", context.spec.upload or "")
    with _as_user(context, _unpack, feeding=True) as pipe:
        for block in iter(functools.partial(source.read, archive.BLOCK), b""):
            pipe.write(block)


def _upload(context: Context, line: Line) -> None:
    """A file that cannot be read is complained of only once the others are safe."""
    complaints = []

    def packed() -> Iterator[bytes]:
        try:
            with _as_user(context, _pack, feeding=False) as pipe:
                yield from iter(functools.partial(pipe.read, archive.BLOCK), b"")
        except NodemendError as error:
            if not str(error).startswith(_PARTLY):
                raise
            complaints.append(error)

    upload(line, f"/v1/agent/attempts/{context.assignment.name}/results", packed)
    if complaints:
        raise complaints[0]


def _unpack(context: Context, pipe: BinaryIO) -> None:
    work = context.spec.directory
    remove_tree(work)
    os.makedirs(context.tmp, 0o700, exist_ok=True)
    contents.note_inputs(work, archive.unpack(pipe, work), os.path.join(context.scratch, NOTES))


def _pack(context: Context, pipe: BinaryIO) -> None:
    unreadable: set[str] = set()
    pipe.writelines(contents.results(context.spec.directory, os.path.join(context.scratch, NOTES), unreadable))
    if unreadable:
        raise NodemendError(f"{_PARTLY} {len(unreadable)} that the job's user cannot read, such as {min(unreadable)}")
