"""The files and directories that processes have open, mapped or as their working directory."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import struct
from collections.abc import Iterable

from .. import processes

FileId = tuple[int, int]

_AT_CWD, _DONT_SYNC, _INODE, _BIRTH = -100, 0x4000, 0x100, 0x800
_NEXT_SOCKET = re.compile(rb"\n(?:[0-9a-f]{8,16}: |\Z)")
_statx = getattr(ctypes.CDLL(None), "statx", None)


def identity_of(status: os.stat_result) -> FileId:
    return status.st_dev, status.st_ino


def born(path: str) -> float:
    """When the file was made; 0 where the kernel does not say."""
    answer = _ask(os.fsencode(path), _BIRTH)
    if answer is None or not struct.unpack_from("I", answer)[0] & _BIRTH:
        return 0.0
    seconds, nanoseconds = struct.unpack_from("qI", answer, 80)
    return float(seconds + nanoseconds / 1e9)


def files_in_use(root: str, pids: Iterable[int] | None = None) -> set[FileId]:
    """Device and inode of each, so that it is known under any name and in any container. Sockets only below `root`."""
    found: set[FileId] = set()
    prefix = os.fsencode(os.path.join(root, ""))
    named: set[bytes] = set()
    for pid in processes.pids() if pids is None else pids:
        links = ["cwd", "exe"]
        with contextlib.suppress(OSError):
            links += [f"fd/{number}" for number in os.listdir(f"/proc/{pid}/fd")]
        found.update(filter(None, (_identify(f"/proc/{pid}/{link}".encode()) for link in links)))
        for mapping in processes.mappings(pid):
            found.add((mapping.device, mapping.inode))
            # On BTRFS and overlays, the device in this table is not the one that stat gives.
            named.add(mapping.path)
    # A socket's name may hold newlines, so a row ends only where the next begins.
    rows = _NEXT_SOCKET.split(processes.content(os.getpid(), "net/unix"))
    named.update(path for row in rows for path in row.split(None, 6)[6:])
    found.update(filter(None, (_identify(path) for path in named if path.startswith(prefix))))
    return found


def _identify(path: bytes) -> FileId | None:
    """From the kernel's cache where it can be, so that an open file on a hung share does not hang us."""
    if _statx is None:
        with contextlib.suppress(OSError):
            return identity_of(os.stat(path))
    answer = _ask(path, _INODE)
    if answer is None:
        return None
    return os.makedev(*struct.unpack_from("II", answer, 136)), struct.unpack_from("Q", answer, 32)[0]


def _ask(path: bytes, fields: int) -> bytes | None:
    """A `struct statx`, which Python does not offer."""
    answer = ctypes.create_string_buffer(256)
    return answer.raw if _statx and _statx(_AT_CWD, path, _DONT_SYNC, fields, answer) == 0 else None
