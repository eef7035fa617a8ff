"""What a job's processes hold open outside its own files, and so need to find unchanged wherever they are restored."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import some
from ...common.job_files import stamp
from .task import Setback

Digests = dict[str, str]
"""The checksum of each version of a file that has been read."""

DELETED = " (deleted)"
_NOT_FILES = ("/proc", "/sys", "/dev")
_ACCELERATORS = re.compile(r"/dev/(nvidia|kfd|dri/|infiniband/|hfi|cxi|ipath)")
_FLAGS = re.compile(rb"flags:\s*(\d+)")


class Holding(NamedTuple):
    path: str
    program: str
    code: bool = False
    """Mapped to be executed."""
    rewritable: bool = False
    """Open for writing anywhere but at its end."""


def survey(members: Iterable[processes.Process]) -> set[Holding]:
    """The processes must be frozen. Asks no file system anything."""
    return {holding for process in members for holding in _of(process)}


def _of(process: processes.Process) -> Iterator[Holding]:
    for path, mode, _, _ in processes.mappings(process.pid):
        yield Holding(os.fsdecode(path), process.name, b"x" in mode, mode.endswith(b"s") and b"w" in mode)
    for number in os.listdir(f"/proc/{process.pid}/fd"):
        target = os.readlink(f"/proc/{process.pid}/fd/{number}")
        if target.startswith("/") and (found := _FLAGS.search(processes.content(process.pid, f"fdinfo/{number}"))):
            flags = int(found[1], 8)
            yield Holding(target, process.name, rewritable=bool(flags & os.O_ACCMODE and not flags & os.O_APPEND))


def outside(holdings: Iterable[Holding], own: Iterable[str]) -> dict[str, bool]:
    """The files outside the directories `own`, and whether each is code. Raises for what cannot be restored."""
    prefixes = tuple(f"{directory}/" for directory in (*own, *_NOT_FILES))
    files: dict[str, bool] = {}
    for path, program, code, rewritable in holdings:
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
        files[path] = files.get(path, False) or code
    return files


def fingerprints(files: dict[str, bool], known: Digests) -> tuple[dict[str, str], Digests]:
    """Code is known by its content, and other files by their size. Also returns `known` with what was read now."""
    return {path: _fingerprint(path, code, known) for path, code in files.items()}, known


def verify(expected: dict[str, str]) -> Digests:
    """Raise the setback `mismatch`, naming what differs here."""
    differences, known = [], Digests()
    for path, fingerprint in sorted(expected.items()):
        found = "missing"
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            found = _fingerprint(path, fingerprint.startswith("sha256"), known)
        if found != fingerprint:
            differences.append(f"{path} {'is missing' if found == 'missing' else 'differs'}")
    if differences:
        raise Setback("mismatch", f"it lacks the files that the job was using: {some(differences)}")
    return known


def _fingerprint(path: str, code: bool, known: Digests) -> str:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return "present"
    if not code:
        return f"{status.st_size} bytes"
    version = f"{path} {stamp(status)}"
    if version not in known:
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        known[version] = digest.hexdigest()
    return f"sha256 {known[version]}"
