"""Collects a job's output in a file from which the agent uploads it."""

from __future__ import annotations

import contextlib
import functools
import os

from ....plugins.module_utils.checks.kinds.disk import LOW
from ....plugins.module_utils.limits import MAX_OUTPUT
from .. import kernel
from .loop import Loop

_CUT = (
    f"\nnodemend: output past {MAX_OUTPUT >> 20} MiB is not kept; submit with --output FILE to keep it all\n".encode()
)


ALWAYS_KEPT = 512 << 10
SHARE = 1 / 64


def first_kept(descriptor: int) -> int:
    """Where the file's data begins. The agent turns what the server has into a hole."""
    try:
        return os.lseek(descriptor, 0, os.SEEK_DATA)
    except OSError:
        return os.fstat(descriptor).st_size


class Output:
    """One attempt's output. Past its allowance on the disk the job's writes block, so that nothing is lost.

    The allowance is a small `SHARE` of what the disk has free above the check's warning, since the scratch directory
    is often on the same disk. It shrinks as the disk fills, so any number of jobs leave room for one more.
    """

    def __init__(self, loop: Loop, path: str) -> None:
        self._loop, self._path = loop, path
        self._file: int | None = None
        self._pipes: set[int] = set()
        self._backlog = b""
        self._paused = False
        self.offered = self.size = 0
        """The bytes that it has taken in, and those of them that are in the file."""
        loop.on_tick.append(self.flush)

    @property
    def cut(self) -> bool:
        """Whether the job wrote more than is kept."""
        return self.offered > MAX_OUTPUT

    def open(self) -> None:
        """Create the file, which tells a later agent that the job may have started."""
        self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def pipe(self, uid: int) -> int:
        """A descriptor for the job; close it once the job has it. The user owns it, for `> /dev/stdout`."""
        reader, writer = os.pipe()
        os.fchown(writer, uid, -1)
        os.set_blocking(reader, False)
        self._pipes.add(reader)
        self._watch(reader)
        return writer

    def write(self, data: bytes) -> None:
        """Add to the output."""
        if not self.cut:
            self._backlog += data[: MAX_OUTPUT - self.offered]
            self.offered += len(data)
            self._backlog += _CUT if self.cut else b""
            self.flush()

    def flush(self) -> bool:
        """Write what waits, and say whether all is on the disk."""
        if self._backlog and self._file is not None:
            with contextlib.suppress(OSError):
                if not self._pipes or self._may_grow(self._file):
                    written = os.write(self._file, self._backlog)
                    self.size, self._backlog = self.size + written, self._backlog[written:]
            if self._paused != bool(self._backlog):
                self._paused = not self._paused
                for reader in self._pipes:
                    self._loop.unwatch(reader) if self._paused else self._watch(reader)
        return not self._backlog

    def drain(self) -> None:
        """Take what the pipes still hold, and close them."""
        for reader in list(self._pipes):
            self._read(reader)
            self._close(reader)

    @functools.cached_property
    def _has_holes(self) -> bool:
        """Where the space cannot be given back, a job that waited for room would wait for ever."""
        with contextlib.suppress(OSError), open(f"{self._path}.trial", "wb") as trial:
            kernel.punch_hole(trial.fileno(), 1)
            return True
        return False

    def _may_grow(self, file: int) -> bool:
        if self.size < ALWAYS_KEPT or not self._has_holes:
            return True
        disk = os.fstatvfs(file)
        spare = disk.f_bavail * disk.f_frsize - LOW.of(disk.f_blocks * disk.f_frsize)
        allowance = max(spare * SHARE, ALWAYS_KEPT)
        return self.size < allowance or self.size - first_kept(file) < allowance

    def _watch(self, reader: int) -> None:
        if not self._paused:
            self._loop.watch(reader, lambda: self._read(reader))

    def _read(self, reader: int) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(reader, 1 << 20):
                self.write(data)
            else:
                self._close(reader)

    def _close(self, reader: int) -> None:
        if reader in self._pipes:
            self._pipes.remove(reader)
            self._loop.unwatch(reader)
            os.close(reader)
