"""Joins the standard streams of `nodemend run` to its command's, which are files that are rolled back with the job."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import stat
import threading
import time
from typing import Any

from ....plugins.module_utils.errors import NodemendError
from ...common import job_files
from ...common.messages.slurm import STDERR, STDIN, STDOUT

PIECE, LOOK = 1 << 20, 4096
_WANTED = ".wanted"
_UNSEEN = ("/tmp/", "/var/tmp/", "/dev/", "/proc/")
"""The job has its own."""


def describe(copied: bool) -> dict[str, Any]:
    """The fields of a Streams. `copied` says that the job sees the files of the present directory."""
    streams: dict[str, Any] = {"errors_apart": not os.path.sameopenfile(1, 2)}
    given, path = os.fstat(0), os.readlink("/proc/self/fd/0")
    if os.path.samestat(given, os.stat(os.devnull)):
        return streams
    seen = not path.startswith(_UNSEEN) and (copied or not path.startswith(f"{os.getcwd()}/"))
    with contextlib.suppress(OSError):
        if seen and stat.S_ISREG(given.st_mode) and os.path.samestat(given, os.stat(path)):
            return {**streams, "input": path, "offset": os.lseek(0, 0, os.SEEK_CUR)}
    return {**streams, "relayed": True}


def files() -> dict[str, str]:
    """The files that the streams lead to, as variables. A pipe or a here-document has no name that lasts."""
    found = {}
    for descriptor, name in enumerate((STDIN, STDOUT, STDERR)):
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode) and status.st_nlink:
            found[name] = os.readlink(f"/proc/self/fd/{descriptor}")
    return found


class Output:
    """Prints what the command has written. A later attempt repeats some of it, which is printed only once."""

    def __init__(self) -> None:
        self._copied, self._closed = {1: 0, 2: 0}, set[int]()

    def copy(self, output: str, *, last: bool) -> bool:
        """Whether the command has met a pipe that nobody reads any more. The `last` copy must be whole."""
        before = len(self._closed)
        for target, path in ((2, os.path.join(_state_of(output), job_files.ERRORS)), (1, output)):
            try:
                with open(path, "rb", buffering=0) as file:
                    self._pour(file.fileno(), target)
            except OSError as error:
                # An attempt that was replaced has taken its files along, and a full disk may have room again.
                if last and not (target == 2 and isinstance(error, FileNotFoundError)):
                    raise NodemendError(f"cannot pass on the command's output ({error.strerror}); see {path}") from None
        return len(self._closed) > before

    def _pour(self, source: int, target: int) -> None:
        """Stops at the size that it finds, so that a command which never pauses still gets its signals."""
        size = os.fstat(source).st_size
        try:
            while target not in self._closed and self._copied[target] < size:
                if not (data := os.pread(source, PIECE, self._copied[target])):
                    return
                select.select([], [target], [])
                self._copied[target] += os.write(target, data)
        except BrokenPipeError:
            self._closed.add(target)


class Input:
    """Answers the job's feeder, which asks for its input piece by piece.

    When the script runs again so does whatever writes to the pipe, and what the job has had is skipped.
    """

    def __init__(self) -> None:
        self.output: str | None = None
        """That of the present attempt."""
        self.trouble = ""
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
        self._taken, self._last = 0, (-1, b"")
        threading.Thread(target=self._answer_for_ever, daemon=True).start()

    def _answer_for_ever(self) -> None:
        pause = 0.002
        while not self.trouble:
            time.sleep(pause)
            pause = min(2 * pause, 0.2)
            try:
                if self.output and self._answer(os.path.join(_state_of(self.output), "input")):
                    pause = 0.002
            except FileNotFoundError:
                continue
            except OSError as error:
                self.trouble = f"its input cannot be passed on: {error.strerror}"

    def _answer(self, directory: str) -> bool:
        names = os.listdir(directory)
        asked = [name.removesuffix(_WANTED) for name in names if name.endswith(_WANTED)]
        if not asked or asked[0] in names or not asked[0].isdecimal():
            return False
        position = int(asked[0])
        if position != self._last[0]:
            self._last = position, self._read(position)
        if not self.trouble:
            with open(draft := os.path.join(directory, "draft"), "wb") as file:
                file.write(self._last[1])
            os.rename(draft, os.path.join(directory, asked[0]))
        return True

    def _read(self, position: int) -> bytes:
        if self._start is not None:
            return os.pread(0, PIECE if position else LOOK, self._start + position)
        if position < self._taken:
            self.trouble = "it has gone back to a checkpoint, and its input cannot be read a second time"
            return b""
        while self._taken < position and self._take(min(PIECE, position - self._taken)):
            pass
        if not position and stat.S_ISFIFO(os.fstat(0).st_mode):
            return _look_into_pipe()
        data = more = self._take(PIECE if position else LOOK)
        while position and more and len(data) < PIECE and select.select([0], [], [], 0.002)[0]:
            data += (more := self._take(PIECE))
        return data

    def _take(self, most: int) -> bytes:
        select.select([0], [], [])
        data = os.read(0, most)
        self._taken += len(data)
        return data


def _look_into_pipe() -> bytes:
    """The start of the input, which stays there for the script's next line if the command never reads."""
    reader, writer = os.pipe()
    with open(reader, "rb") as copy:
        select.select([0], [], [])
        ctypes.CDLL(None).tee(0, writer, ctypes.c_size_t(LOOK), 0)
        os.close(writer)
        return copy.read()


def _state_of(output: str) -> str:
    return os.path.join(os.path.dirname(output), job_files.STATE)
