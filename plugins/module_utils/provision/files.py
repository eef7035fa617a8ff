"""Brings a set of files and directories to a wanted state."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import stat
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import NodemendError

FILE_OPTIONS: dict[str, Any] = {
    "path": {"type": "path", "required": True},
    "content": {"type": "str"},
    "secret": {"type": "str", "no_log": True},
    "mode": {"type": "str", "required": True},
    "owner": {"type": "str"},
    "group": {"type": "str"},
}
FILES_OPTION = {"type": "list", "elements": "dict", "options": FILE_OPTIONS, "default": []}


@dataclass
class Wanted:
    """A file, or with neither `content` nor `secret` a directory. Without an owner it is the caller's."""

    path: str
    mode: str
    content: str | None = None
    secret: str | None = None
    owner: str | None = None
    group: str | None = None

    @property
    def data(self) -> bytes | None:
        text = self.secret if self.content is None else self.content
        return None if text is None else text.encode()

    def ids(self) -> tuple[int, int]:
        try:
            uid = pwd.getpwnam(self.owner).pw_uid if self.owner else os.geteuid()
            return uid, grp.getgrnam(self.group).gr_gid if self.group else os.getegid()
        except KeyError:
            raise NodemendError(f"{self.path}: {self.owner or ''}:{self.group or ''} is no user and group") from None


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def plan(wanted: Iterable[Wanted]) -> list[Wanted]:
    """Those that are not yet as wanted."""
    return [item for item in wanted if not _holds(item)]


def _holds(item: Wanted) -> bool:
    try:
        found = os.stat(item.path)
        ids = item.ids()
    except (FileNotFoundError, NodemendError):  # in check mode its owner may not exist yet
        return False
    if (found.st_uid, found.st_gid) != ids or stat.S_IMODE(found.st_mode) != int(item.mode, 8):
        return False
    return stat.S_ISDIR(found.st_mode) if item.data is None else read(item.path) == item.data


def describe(changes: list[Wanted], *, diff: bool) -> dict[str, Any]:
    """A module's result, to be made before the changes are."""
    diffs = [_diff(item) for item in changes] if diff else []
    return {"changed": bool(changes), "written": [item.path for item in changes], "diff": diffs}


def _diff(item: Wanted) -> dict[str, str]:
    if item.content is None:
        return {"prepared": f"{item.path}: {'directory' if item.secret is None else 'secret'}, mode {item.mode}"}
    before = (read(item.path) or b"").decode(errors="replace")
    return {"before_header": item.path, "after_header": item.path, "before": before, "after": item.content}


def apply(item: Wanted) -> None:
    """A file is replaced whole, and nobody but its owner can read it before it has its mode."""
    ids, mode = item.ids(), int(item.mode, 8)
    os.makedirs(item.path if item.data is None else os.path.dirname(item.path), exist_ok=True)
    if item.data is None:
        os.chown(item.path, *ids)
        os.chmod(item.path, mode)
        return
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(item.path), prefix=".nodemend-")
    try:
        with open(descriptor, "wb") as file:
            file.write(item.data)
            file.flush()
            os.fchown(descriptor, *ids)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, item.path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
