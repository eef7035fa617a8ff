"""SQLite databases, each of which is delivered together with its logs or not at all.

A log beside another version of its database would silently overwrite or undo that one's rows.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import struct
from collections.abc import Container

from .tree import Tree, unless_absent
from .versions import Version

LOGS, INDEX = ("-wal", "-journal"), "-shm"
"""What follows the database's name. The index holds no rows, and SQLite makes it anew."""
_MAGIC, _LEAST_PAGE, _WRITE_AHEAD = b"SQLite format 3\0", 512, b"\2"
_LOCK = struct.Struct("hhqqi0q")


def with_logs(name: str) -> list[str]:
    return [name + suffix for suffix in ("", *LOGS)]


def without_suffix(name: str) -> str:
    """The database that a log or an index of this name would belong to. Any other name stays as it is."""
    return name.rpartition("-")[0] if name.endswith((*LOGS, INDEX)) else name


def has_log(name: str, names: Container[str]) -> bool:
    return any(name + suffix in names for suffix in LOGS)


def has_header(file: int) -> bool:
    return os.pread(file, len(_MAGIC), 0) == _MAGIC


def writes_ahead(file: int) -> bool:
    return os.pread(file, 1, 18) == _WRITE_AHEAD


def is_database(tree: Tree, name: str, version: Version) -> bool:
    if version.kind == stat.S_IFREG and version.size and not version.size % _LEAST_PAGE:
        with unless_absent(), contextlib.suppress(PermissionError), tree.open(name) as file:
            return has_header(file)
    return False


def is_in_use(tree: Tree, name: str) -> bool:
    """Whether a program would go on writing to this database after another had taken its name.

    That is one in a transaction, or in write-ahead mode any that has it open. All others notice the change.
    """
    with contextlib.suppress(OSError), tree.open(name) as file:
        kind = fcntl.F_WRLCK if writes_ahead(file) else fcntl.F_RDLCK
        return bool(_LOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, _LOCK.pack(kind, 0, 0, 0, 0)))[0] != fcntl.F_UNLCK)
    return False
