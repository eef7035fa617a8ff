"""What is mounted, and what /etc/fstab says should be. Reading either touches no mounted file system."""

from __future__ import annotations

import os
import re
import select
import threading
from typing import BinaryIO, NamedTuple


class Mount(NamedTuple):
    """One row of either table."""

    path: str
    source: str
    type: str
    options: str
    number: int = 0
    """The kernel's id. A mount that was detached keeps it for as long as anything waits on it."""

    def has(self, option: str) -> bool:
        """Whether it has this very option; `errors=remount-ro` is not `ro`."""
        return option in self.options.split(",")


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field) if "\\" in field else field


def parse_mountinfo(text: str) -> dict[str, Mount]:
    """The topmost mount at each path. An automounter's row never hides the mount that it made."""
    table: dict[str, Mount] = {}
    for line in text.split("\n"):
        head, found, tail = line.partition(" - ")
        if found:
            fields, (kind, source, shared) = head.split(" "), tail.split(" ", 2)
            path, options = _unescape(fields[4]), [*fields[5].split(","), *shared.split(",")]
            if "ro" in options:
                options = [option for option in options if option != "rw"]
            if kind != "autofs" or path not in table:
                table[path] = Mount(path, _unescape(source), kind, ",".join(dict.fromkeys(options)), int(fields[0]))
    return table


def parse_fstab(text: str) -> list[Mount]:
    """The rows that name a directory."""
    rows = ([*line.split(), "defaults"] for line in text.split("\n") if not line.lstrip().startswith("#"))
    return [
        Mount(os.path.normpath("/" + _unescape(row[1]).lstrip("/")), _unescape(row[0]), row[2], row[3])
        for row in rows
        if len(row) > 3 and row[1].startswith("/")
    ]


def holder(table: dict[str, Mount], path: str) -> str:
    """The mount point that a path with no links in it lies on."""
    while path not in table and (parent := os.path.dirname(path)) != path:
        path = parent
    return path


class MountTable:
    """The kernel flags an open mountinfo when a mount changes, so it is parsed only then."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._changes = select.poll()
        self._table: dict[str, Mount] = {}
        self._lock = threading.Lock()

    def current(self) -> dict[str, Mount]:
        """By path. It is the same object for as long as nothing has changed."""
        with self._lock:
            if self._file is None:
                self._file = open(self._path, "rb", buffering=0)  # noqa: SIM115
                self._changes.register(self._file, select.POLLPRI)
            elif not self._changes.poll(0):
                return self._table
            self._file.seek(0)
            self._table = parse_mountinfo(os.fsdecode(self._file.read()))
            return self._table

    def close(self) -> None:
        """Stop watching."""
        with self._lock:
            if self._file:
                self._changes.unregister(self._file)
                self._file.close()
                self._file = None
