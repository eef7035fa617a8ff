"""A directory as one stream: for each entry a line of JSON, then its bytes. A link's bytes are its target.

Unlike tar this has no hard links, devices or owners to guard against, and it keeps the nanoseconds by which a changed
file is told. Only ever call it as the user whose files they are.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Callable, NamedTuple, Optional, Protocol

from ....plugins.module_utils.errors import NodemendError

BLOCK = 1 << 20
MAX_LINE = 1 << 16
MAX_LINK = 4096
_KINDS = (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)


class Damaged(NodemendError):
    """The archive is not what it should be."""


class Entry(NamedTuple):
    """`was` is how the file looked to the submitter. A result may replace a file that still looks so."""

    name: str
    mode: int
    size: int
    mtime_ns: int
    was: Optional[str] = None

    @classmethod
    def of(cls, name: str, status: os.stat_result, was: str | None) -> Entry:
        """A directory's time is left out, so that an archive changes only with its content."""
        if stat.S_ISDIR(status.st_mode):
            return cls(name, status.st_mode, 0, 0)
        return cls(name, status.st_mode, status.st_size, status.st_mtime_ns, was)


class Source(Protocol):
    def readline(self, limit: int, /) -> bytes: ...
    def read(self, size: int, /) -> bytes: ...


def pack(root: str, entries: Iterable[Entry]) -> Iterator[bytes]:
    """The archive, in blocks of about a megabyte. A directory comes before what it holds."""
    gathered, size = [], 0
    for entry in entries:
        for part in _parts(os.path.join(root, entry.name), entry):
            gathered.append(part)
            size += len(part)
            if size >= BLOCK:
                yield b"".join(gathered)
                gathered, size = [], 0
    yield b"".join(gathered)


def unpack(source: Source, root: str, skip: Callable[[bytes], None] | None = None) -> Iterator[Entry]:
    """Make each entry below `root`, and yield it. Nothing is made but in a directory that this archive has made.

    With `skip`, it goes on from an interrupted call: bytes that are already there are passed to it, not read again.
    """
    directories = {""}
    _make_directory(root, 0o700)
    while line := source.readline(MAX_LINE):
        entry = _parse(line)
        parent, slash, last = entry.name.rpartition("/")
        if parent not in directories or (slash and not parent) or last in ("", ".", "..") or "\0" in last:
            raise Damaged(f"the archive names {entry.name[:200]!r}, which is not inside its directory")
        path = os.path.join(root, entry.name)
        if stat.S_ISDIR(entry.mode):
            _make_directory(path, entry.mode & 0o777 | 0o700)
            directories.add(entry.name)
        elif stat.S_ISLNK(entry.mode):
            _make_link(path, entry, b"".join(_blocks(source, entry.size)))
        else:
            _make_file(path, entry, source, skip)
        yield entry


def _parts(path: str, entry: Entry) -> Iterator[bytes]:
    yield json.dumps(entry).encode() + b"\n"
    if stat.S_ISLNK(entry.mode):
        yield os.fsencode(os.readlink(path))
    elif entry.size:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as file:
            yield from _blocks(file, entry.size, f"{path} changed while it was read; try again when it is at rest")


def _blocks(source: Source, size: int, if_short: str = "the archive is cut short") -> Iterator[bytes]:
    while size:
        block = source.read(min(size, BLOCK))
        if not block:
            raise Damaged(if_short)
        size -= len(block)
        yield block


def _parse(line: bytes) -> Entry:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        entry = Entry(*json.loads(line))
        os.fsencode(entry.name)
        if (
            all(type(number) is int for number in (entry.mode, entry.size, entry.mtime_ns))
            and 0 < entry.mode < 1 << 16
            and stat.S_IFMT(entry.mode) in _KINDS
            and 0 <= entry.size < (MAX_LINK if stat.S_ISLNK(entry.mode) else 1 << 63)
            and abs(entry.mtime_ns) < 1 << 63
        ):
            return entry
    raise Damaged(f"the archive is damaged: {line[:60]!r} describes no file, link or directory")


def _make_directory(path: str, mode: int) -> None:
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            raise


def _make_link(path: str, entry: Entry, target: bytes) -> None:
    if b"\0" in target:
        raise Damaged(f"the archive is damaged: the link {entry.name[:200]!r} holds a NUL")
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    os.symlink(target, path)
    os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)


def _make_file(path: str, entry: Entry, source: Source, skip: Callable[[bytes], None] | None) -> None:
    flags, left = os.O_RDWR | os.O_NOFOLLOW, entry.size
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        if skip is None or not stat.S_ISREG(os.lstat(path).st_mode):
            raise
        os.chmod(path, 0o600)
        descriptor = os.open(path, flags)
        while left and (block := os.read(descriptor, min(left, BLOCK))):
            skip(block)
            left -= len(block)
    try:
        for block in _blocks(source, left):
            while block:
                block = block[os.write(descriptor, block) :]
        os.fchmod(descriptor, entry.mode & 0o777)
        os.utime(descriptor, ns=(entry.mtime_ns, entry.mtime_ns))
    finally:
        os.close(descriptor)
