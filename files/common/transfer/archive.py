"""A directory as one stream: for each entry a line of JSON, then its bytes. A link's bytes are its target.

Unlike tar this has no devices or owners to guard against, and it keeps the nanoseconds by which a changed
file is told. Only ever call it as the user whose files they are.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any, Callable, NamedTuple, Optional, Protocol

from ....plugins.module_utils.errors import NodemendError
from ..delivery import attributes, content
from ..delivery.tree import Tree

BLOCK = 1 << 20
MAX_LINE = 1 << 20
MAX_LINK = 4096
_KINDS = (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)


class Damaged(NodemendError):
    """The archive is not what it should be."""


class Entry(NamedTuple):
    """`was` describes the submitter's file. A result may replace that file while it is still the same."""

    name: str
    mode: int
    size: int
    mtime_ns: int
    was: Optional[str] = None
    more: Optional[dict[str, Any]] = None
    """Only for a file that has them: `group`, `extended`, `holes`, or the `link` to an earlier entry."""

    @property
    def attributes(self) -> attributes.Attributes:
        more = self.more or {}
        extended = tuple(sorted(more.get("extended", {}).items()))
        return attributes.Attributes(self.mode, more.get("group", os.getegid()), extended)

    @property
    def holes(self) -> bool:
        return bool((self.more or {}).get("holes"))

    @property
    def link(self) -> str | None:
        return (self.more or {}).get("link")


class Source(Protocol):
    def readline(self, limit: int, /) -> bytes: ...
    def read(self, size: int, /) -> bytes: ...


def pack(root: Tree | str, entries: Iterable[Entry]) -> Iterator[bytes]:
    """The archive, in blocks of about a megabyte. A directory comes before what it holds."""
    gathered, size = [], 0
    with Tree(root) if isinstance(root, str) else contextlib.nullcontext(root) as tree:
        for entry in entries:
            for part in _parts(tree, entry):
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
    directories, files = {""}, set()
    _make_directory(root, 0o700)
    while line := source.readline(MAX_LINE):
        entry = _parse(line)
        parent, slash, last = entry.name.rpartition("/")
        top = not entry.name and stat.S_ISDIR(entry.mode)
        inside = parent in directories and bool(parent) == bool(slash) and last not in ("", ".", "..")
        if not (top or inside) or "\0" in last or (entry.link and entry.link not in files):
            raise Damaged(f"the archive names {entry.name[:200]!r}, which is not inside its directory")
        path = os.path.join(root, entry.name)
        files.discard(entry.name)
        if stat.S_ISDIR(entry.mode):
            _make_directory(path, entry.mode & 0o777 | 0o700)
            directories.add(entry.name)
        elif stat.S_ISLNK(entry.mode):
            _make_link(path, entry, b"".join(_blocks(source, entry.size)))
        elif entry.link:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            os.link(os.path.join(root, entry.link), path, follow_symlinks=False)
        else:
            _make_file(path, entry, source, skip)
            files.add(entry.name)
        yield entry


def _parts(tree: Tree, entry: Entry) -> Iterator[bytes]:
    yield json.dumps(entry if entry.more else entry[:-1]).encode() + b"\n"
    if stat.S_ISLNK(entry.mode):
        yield os.fsencode(tree.read_link(entry.name))
    elif entry.size:
        changed = f"{os.path.join(tree.path, entry.name)} changed while it was read; try again when it is at rest"
        with open(tree.open(entry.name), "rb", 0) as file:
            yield from _blocks(file, entry.size, changed)


def _blocks(source: Source, size: int, if_short: str = "the archive is cut short") -> Iterator[bytes]:
    while size:
        block = source.read(min(size, BLOCK))
        if not block:
            raise Damaged(if_short)
        size -= len(block)
        yield block


def _parse(line: bytes) -> Entry:
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        entry = Entry(*json.loads(line))
        os.fsencode(entry.name)
        if (
            all(type(number) is int for number in (entry.mode, entry.size, entry.mtime_ns))
            and isinstance(entry.was, (str, type(None)))
            and (entry.more is None or _has_sound_extras(entry))
            and 0 < entry.mode < 1 << 16
            and stat.S_IFMT(entry.mode) in _KINDS
            and 0 <= entry.size < (MAX_LINK if stat.S_ISLNK(entry.mode) else 1 << 63)
            and abs(entry.mtime_ns) < 1 << 63
        ):
            return entry
    raise Damaged(f"the archive is damaged: {line[:60]!r} describes no file, link or directory")


def _has_sound_extras(entry: Entry) -> bool:
    _, group, extended = entry.attributes
    return (
        type(group) is int
        and 0 <= group < (1 << 32) - 1
        and all(attributes.is_sound(name, bytes.fromhex(value)) for name, value in extended)
        and (entry.link is None or (type(entry.link) is str and stat.S_ISREG(entry.mode) and not entry.size))
    )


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
        if os.lstat(path).st_nlink > 1:
            # It has been delivered, and is the user's now.
            os.unlink(path)
            _make_file(path, entry, source, skip)
            return
        os.chmod(path, 0o600)
        descriptor = os.open(path, flags)
        while left and (block := os.read(descriptor, min(left, BLOCK))):
            skip(block)
            left -= len(block)
    try:
        write = content.write_sparsely if entry.holes else content.write
        for block in _blocks(source, left):
            write(descriptor, block)
        os.fchmod(descriptor, entry.mode & 0o777)
        os.utime(descriptor, ns=(entry.mtime_ns, entry.mtime_ns))
    finally:
        os.close(descriptor)
