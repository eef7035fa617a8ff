"""Copies a directory into a part of a checkpointed job's subvolume, as the job's user.

The subvolume of an array's task begins as a snapshot of another task's. Of that, `thin_out` keeps the inputs that are
still true copies, and only the rest is copied.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterator

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.recovery.remove import remove_tree
from ...plugins.module_utils.units import format_size
from . import job_files
from .delivery import attributes, content, copying
from .delivery.attributes import Attributes
from .delivery.record import Input
from .delivery.tree import Tree, path_of, unless_absent
from .delivery.versions import Version
from .job_files import LINKED, RECORD, WORK

MAX_FILES = 1_000_000
SMALL_FILES = 10_000
MAX_LEFT = 500
"""Each entry that is left out takes a mount, and for a moment a descriptor."""
_BLOCK, _PER_FILE = 4096, 1024
"""What BTRFS rounds a file up to, and roughly what its metadata takes."""


def size_within(path: str, most_bytes: int, most_files: int) -> int | None:
    """The bytes at and below a path. None as soon as they pass a limit, or if any cannot be read."""
    total = count = 0
    try:
        for status in _statuses(path):
            total, count = total + status.st_size * stat.S_ISREG(status.st_mode), count + 1
            if total > most_bytes or count > most_files:
                return None
    except PermissionError:
        return None
    return total


def leave_out(source: str, limit: int, small: int) -> list[str]:
    """The entries of a directory without which it can be copied: none, or all that are large, and then the largest."""
    if size_within(source, limit * 7 // 8, MAX_FILES) is not None:
        return []
    names = [entry.name for entry in os.scandir(source) if not entry.is_symlink()]
    sizes = {name: size_within(os.path.join(source, name), small, SMALL_FILES) for name in names}
    left, total = [name for name, size in sizes.items() if size is None], sum(filter(None, sizes.values()))
    for size, name in sorted(((size, name) for name, size in sizes.items() if size), reverse=True):
        if total > limit // 2:
            left.append(name)
            total -= size
    return left if len(left) <= MAX_LEFT else []


def measure(source: str, limit: int, part: str | None = None, left: Collection[str] = ()) -> int:
    """The room that a copy would take, beyond what the part has. Stops at once if it would pass the limit."""
    total = room = 0
    had = _had(part) if part else {}
    with Tree(source) as tree:
        for count, (name, status) in enumerate(tree.walk(shallow=left)):
            size = status.st_size if stat.S_ISREG(status.st_mode) and name not in left else 0
            total, room = total + size, room + (size + -size % _BLOCK + _PER_FILE) * (name not in had)
            if total > limit or count > MAX_FILES:
                what = format_size(limit) if total > limit else f"{MAX_FILES:,} files"
                raise NodemendError(
                    f"{source} holds more than {what}, the most that is copied for a checkpointed job "
                    "(see your quota in `nodemend usage`); name a smaller directory with --input or --shared"
                )
    return room


def thin_out(source: str, part: str) -> None:
    """Remove all from the part but the files that were copied from `source`, and have since changed in neither."""
    inputs, top = _inputs(part), os.path.join(part, WORK)
    os.chmod(top, 0o700)
    with Tree(source) as originals:
        for directory, inner, files in os.walk(top):
            for path in (os.path.join(directory, last) for last in (*inner, *files)):
                name, status = path[len(top) + 1 :], os.lstat(path)
                if name not in inputs or not _is_true_copy(originals, name, inputs[name], status):
                    if errors := remove_tree(path).errors:
                        raise NodemendError(f"cannot remove {errors[0]}")
                elif stat.S_ISDIR(status.st_mode):
                    os.chmod(path, 0o700)


def copy_in(
    source: str, home: str, part: str, limit: int, job: int, array: str = "", left: Collection[str] = ()
) -> None:
    """`home` is the directory to which the results will go. An entry in `left` gets an empty stand-in."""
    measure(source, limit, left=left)
    record = job_files.begin_record(part, home, job, array)
    with Tree(source) as inputs, Tree(home) as top, Tree(os.path.join(part, WORK)) as work:
        record.mirror, copier = top.place == inputs.place, _Copier(work, part)
        for name, status in inputs.walk(shallow=left):
            with contextlib.suppress(FileNotFoundError):
                if name in left:
                    copier.add_stand_in(name, status)
                else:
                    copier.add(inputs if name else top, name, status if name else os.stat(home))
        record.inputs = copier.finish()
    record.save(os.path.join(part, RECORD))


def await_copy(volume: str) -> None:
    """Until another node has made it. The record may at first be that of another task of the array."""
    seen, mine = (0, 0), job_files.begin_record(volume, None, 0, "").copy
    while True:
        with open(os.path.join(volume, RECORD), "rb") as file:
            status = os.fstat(file.fileno())
        if status.st_size and seen != (seen := (status.st_size, status.st_mtime_ns)):
            with contextlib.suppress(ValueError):
                # The last release did not name its copies.
                if job_files.load_record(volume).copy in (mine, ""):
                    return
        time.sleep(0.05)


def _statuses(path: str) -> Iterator[os.stat_result]:
    """In no order, so that a directory of any size costs only as much as is asked for."""
    yield (top := os.stat(path))
    waiting = [path] if stat.S_ISDIR(top.st_mode) else []
    while waiting:
        with unless_absent(), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with unless_absent():
                    yield (status := entry.stat(follow_symlinks=False))
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(entry.path)
                    elif stat.S_ISREG(status.st_mode) and not status.st_mode & 0o004 and not os.access(entry, os.R_OK):
                        raise PermissionError(entry.path)


def _inputs(part: str) -> dict[str, Input]:
    """A snapshot may have caught the record half written."""
    try:
        return job_files.load_record(part).inputs
    except ValueError:
        return {}


def _had(part: str) -> dict[str, Input]:
    """The files that `thin_out` has kept."""
    if not (inputs := _inputs(part)):
        return {}
    with Tree(os.path.join(part, WORK)) as work:
        files = (name for name, status in work.walk() if stat.S_ISREG(status.st_mode))
        return {name: inputs[name] for name in files if name in inputs}


def _is_true_copy(originals: Tree, name: str, was: Input, status: os.stat_result) -> bool:
    """The original is opened, since an NFS client would answer `stat` from its cache."""
    same = was.copy.kind == stat.S_IFREG and was.original.links == 1 and was.copy.untouched(status)
    with unless_absent(), contextlib.suppress(PermissionError):
        if stat.S_ISDIR(status.st_mode):
            return stat.S_ISDIR(originals.present(name).st_mode)
        if same and stat.S_ISREG(originals.present(name).st_mode):
            with originals.open(name) as file:
                return was.original.untouched(os.fstat(file))
    return False


class _Copier:
    """Copies inputs so that the job finds them as it would the originals."""

    def __init__(self, work: Tree, part: str) -> None:
        self._work, self._pins, self._had = work, os.path.join(part, LINKED), _had(part)
        self._shielded = not os.stat(part).st_mode & stat.S_IXOTH
        self._originals: dict[str, Version] = {}
        self._copies: dict[str, Attributes] = {}
        self._linked: dict[tuple[int, ...], str] = {}

    def add(self, source: Tree, name: str, status: os.stat_result) -> None:
        work, identity = self._work, (status.st_dev, status.st_ino, status.st_mtime_ns)
        if had := self._had.get(name):
            self._originals[name], self._copies[name] = had.original, had.copy.attributes
            return
        if first := self._linked.get(identity):
            work.link(work, first, name)
            self._originals[name], self._copies[name] = self._originals[first], self._copies[first]
            return
        if stat.S_ISREG(status.st_mode):
            with source.open(name) as original, work.create(name) as file:
                status, digest = os.fstat(original), content.Digest()
                content.copy(original, file, status.st_size, digest)
                version = Version.of(status, attributes.read(original, status), str(digest))
                copying.furnish(file, _as_owner(source, name, status, version.attributes), version.mtime)
                self._copies[name] = attributes.read(file, os.fstat(file))
        else:
            version = source.version(name, status)
            self._copies[name] = _as_owner(source, name, status, version.attributes)
            if not version.is_directory:
                copying.copy(source, name, version, work, name, self._copies[name])
                self._copies[name] = work.version(name, work.present(name)).attributes
            elif not work.status(name):
                directory, last = work.at(name)
                os.mkdir(last, 0o700, dir_fd=directory)
        self._originals[name] = version
        if version.links > 1:
            self._linked[identity] = name
            work.pin(name, self._pins)

    def add_stand_in(self, name: str, status: os.stat_result) -> None:
        """Something for the original to be mounted on."""
        remove_tree(path := os.path.join(self._work.path, name))
        os.mkdir(path, 0o700) if stat.S_ISDIR(status.st_mode) else os.mknod(path)
        self._originals[name] = self._work.version(name, self._work.present(name))
        self._copies[name] = self._originals[name].attributes

    def finish(self) -> dict[str, Input]:
        """A directory gets its attributes last, since they may shut it or be handed down."""
        inputs = {}
        for name, original in reversed(self._originals.items()):
            found = self._copies[name]
            if original.is_directory:
                if not (name or self._shielded):
                    found = found._replace(mode=found.mode & ~0o077)
                with self._work.open(name) as directory:
                    copying.furnish(directory, found, None)
                    found = attributes.read(directory, os.fstat(directory))
            inputs[name] = Input(original, Version.of(self._work.present(name), found))
        return inputs


def _as_owner(source: Tree, name: str, status: os.stat_result, wanted: Attributes) -> Attributes:
    """The copy of someone else's file is the user's own, and gives them the rights that they have to the original."""
    if status.st_uid == os.geteuid() or stat.S_ISLNK(status.st_mode):
        return wanted
    with source.handle(name) as handle:
        rights = sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(path_of(handle), right))
    return wanted._replace(mode=wanted.mode & ~0o700 | rights << 6)
