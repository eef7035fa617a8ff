"""The files and directories that processes have open, mapped or as their working directory."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterable

from .. import processes

FileId = tuple[int, int]

_AT_CWD, _DONT_SYNC, _INODE, _BIRTH = -100, 0x4000, 0x100, 0x800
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
        for line in processes.content(pid, "maps").splitlines():
            fields = line.split(None, 5)
            if len(fields) == 6 and fields[4] != b"0":
                major, minor = fields[3].split(b":")
                found.add((os.makedev(int(major, 16), int(minor, 16)), int(fields[4])))
                # On BTRFS and overlays, the device in this table is not the one that stat gives.
                named.add(fields[5])
    named.update(line.split(None, 7)[-1] for line in processes.content(os.getpid(), "net/unix").splitlines())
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
