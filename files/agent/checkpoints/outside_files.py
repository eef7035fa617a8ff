"""What a job's processes hold open outside its own files, and so need to find unchanged wherever they are restored."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import some
from ...common.delivery import content
from .task import Setback

Digests = dict[str, str]
"""The checksum of each version of a file that has been read."""

DELETED = " (deleted)"
_NOT_FILES = ("/proc", "/sys", "/dev")
_ACCELERATORS = re.compile(r"/dev/(nvidia|kfd|dri/|infiniband/|hfi|cxi|ipath)")
_TAIL = 1 << 20
_FLAGS = re.compile(rb"flags:\s*(\d+)")


class Holding(NamedTuple):
    path: str
    program: str
    rewritable: bool = False
    """Open for writing anywhere but at its end."""
    appending: bool = False


class Glance(NamedTuple):
    size: int
    stamp: str
    tail: str
    """Of a file that may grow."""
    log: bool
    """The job adds to it, so its end is enough to know it by."""


def survey(members: Iterable[processes.Process]) -> set[Holding]:
    """The processes must be frozen. Asks no file system anything."""
    return {holding for process in members for holding in _of(process)}


def _of(process: processes.Process) -> Iterator[Holding]:
    for path, mode, _, _ in processes.mappings(process.pid):
        yield Holding(os.fsdecode(path), process.name, mode.endswith(b"s") and b"w" in mode)
    for number in os.listdir(f"/proc/{process.pid}/fd"):
        target = os.readlink(f"/proc/{process.pid}/fd/{number}")
        if target.startswith("/") and (found := _FLAGS.search(processes.content(process.pid, f"fdinfo/{number}"))):
            flags = int(found[1], 8)
            writing, at_end = bool(flags & os.O_ACCMODE), bool(flags & os.O_APPEND)
            yield Holding(target, process.name, writing and not at_end, writing and at_end)


def outside(holdings: Iterable[Holding], own: Iterable[str]) -> dict[str, bool]:
    """The files outside the directories `own`, and whether each is a log. Raises for what cannot be restored."""
    prefixes = tuple(f"{directory}/" for directory in (*own, *_NOT_FILES))
    files: dict[str, bool] = {}
    for path, program, rewritable, appending in holdings:
        if _ACCELERATORS.match(path):
            raise NodemendError(f"{program} uses {path}, whose state CRIU cannot save; use --engine app")
        if f"{path}/".startswith(prefixes) or path.startswith(("/memfd:", "/SYSV", "/[aio]", "/anon_hugepage")):
            continue
        if path.endswith(DELETED):
            raise NodemendError(f"{program} uses {path.removesuffix(DELETED)}, which has been deleted or replaced")
        if rewritable:
            raise NodemendError(
                f"{program} is writing to {path}, which is outside its directory and is not rolled back"
            )
        files[path] = files.get(path, False) or appending
    return files


def glance(files: dict[str, bool], writable: Iterable[str]) -> dict[str, Glance | None]:
    """While the job is frozen: which version of each file it has. None stands for what is no regular file."""
    found: dict[str, Glance | None] = dict.fromkeys(files)
    for path, log in files.items():
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            # Seen through a layer, such a file still has its name.
            if not status.st_nlink:
                raise NodemendError(f"the job uses {path}, which has been deleted or replaced")
            tail = _tail(path, status.st_size) if log or _may_grow(path, writable) else ""
            found[path] = Glance(status.st_size, _stamp(status), tail, log)
    return found


def fingerprints(
    glanced: dict[str, Glance | None], known: Digests, on_progress: Callable[[int], object]
) -> tuple[dict[str, str], Digests]:
    """After the thaw: the content of those same versions. Also returns `known` with what was read now."""
    found, read = dict.fromkeys(glanced, "present"), 0

    def count(size: int) -> None:
        nonlocal read
        on_progress(read := read + size)

    for path, (size, stamp, tail, log) in ((path, seen) for path, seen in glanced.items() if seen):
        if log:
            found[path] = f"log {tail} {size}"
            continue
        if f"{path} {stamp}" not in known:
            digest, now = _digest(path, size, count), os.stat(path)
            if _stamp(now) != stamp and not (tail and now.st_size > size and _tail(path, size) == tail):
                raise Setback("transient", f"{path}, which the job has open, changed during the checkpoint")
            known[f"{path} {stamp}"] = digest
        found[path] = f"sha256 {known[f'{path} {stamp}']} {stamp}"
    return found, known


def verify(expected: dict[str, str], writable: Iterable[str]) -> Digests:
    """Raise the setback `mismatch`, naming what differs here."""
    differences, known = [], Digests()
    for path, fingerprint in sorted(expected.items()):
        try:
            if not _matches(path, fingerprint, _may_grow(path, writable), known):
                differences.append(f"{path} differs")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            differences.append(f"{path} is missing")
    if differences:
        raise Setback("mismatch", f"it lacks the files that the job was using: {some(differences)}")
    return known


def growing(files: Iterable[str], writable: Iterable[str]) -> list[str]:
    """Those that the job or others may have added to."""
    return [path for path in files if _may_grow(path, writable)]


def _may_grow(path: str, writable: Iterable[str]) -> bool:
    return path.startswith(tuple(f"{directory}/" for directory in writable))


def _matches(path: str, fingerprint: str, may_grow: bool, known: Digests) -> bool:
    """A fingerprint is `present`, `log TAIL SIZE`, `sha256 DIGEST` with or without a stamp, or `SIZE bytes`."""
    status, (kind, *words) = os.stat(path), fingerprint.split()
    if stat.S_ISREG(status.st_mode) == (kind == "present"):
        return False
    size = int(kind) if kind.isdigit() else int(words[1]) if words[1:] else status.st_size
    if status.st_size < size or (status.st_size > size and not may_grow):
        return False
    if kind == "log":
        return _tail(path, size) == words[0]
    if kind == "sha256":
        # The very same file, on a shared file system, need not be read again.
        if _stamp(status).split() != words[1:] and _digest(path, size, lambda _: None) != words[0]:
            return False
        if status.st_size == size:
            known[f"{path} {_stamp(status)}"] = words[0]
    return True


def _stamp(status: os.stat_result) -> str:
    """No change to a file keeps this."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino} {status.st_ctime_ns}"


def _digest(path: str, size: int, count: Callable[[int], object]) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in content.blocks(file.fileno(), 0, size):
            digest.update(block)
            count(len(block))
    return digest.hexdigest()


def _tail(path: str, size: int) -> str:
    """A checksum of what comes just before `size`. The job may be allowed to add to a log, and not to read it."""
    try:
        with open(path, "rb") as file:
            return hashlib.sha256(os.pread(file.fileno(), min(size, _TAIL), max(0, size - _TAIL))).hexdigest()
    except PermissionError:
        return "unreadable"
