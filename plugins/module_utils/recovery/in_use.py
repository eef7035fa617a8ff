"""The files and directories that are in use: open, mapped, mounted, worked in, listened on, or a live lock."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import glob
import os
import re
import socket
import stat
import struct
from collections.abc import Iterable, Iterator

from .. import processes
from ..checks.mount_table import holder, parse_mountinfo

FileId = tuple[int, int]

_AT_CWD, _DONT_SYNC, _INODE, _BIRTH = -100, 0x4000, 0x100, 0x800
_LOCK_NAME = re.compile(r"(?i:lock|lck|(?<![a-z])pid(?:file)?(?![a-z]))|^\.#")
_LOCK_TEXT = re.compile(rb"\s*(\d{1,7})(?:\s|\0|$)|.{0,200}?(?<!\d)(\d{1,7})(?::\d{9,})?\s*(?:\n|$)")
"""A PID at the start of the first line, or at its end, where Emacs adds the time of the boot."""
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
    """Device and inode of what these processes use, so that it is known under any name and in any container."""
    found: set[FileId | None] = set()
    prefix = os.fsencode(os.path.join(root, ""))
    named: set[bytes] = set()
    for pid in processes.pids() if pids is None else pids:
        found.update(_identify(link.encode()) for link in _links(pid))
        # The first thread may have ended, and then shows no memory.
        for mapping in next(filter(None, (list(processes.mappings(thread)) for thread in _threads(pid))), ()):
            found.add((mapping.device, mapping.inode))
            # On BTRFS and overlays, the device in this table is not the one that stat gives.
            named.add(mapping.path)
    found.update(_identify(path) for path in named if path.startswith(prefix))
    return set(filter(None, found))


def files_mounted(root: str) -> set[FileId]:
    """What the kernel holds of `root`'s file system: the files of loop devices, and what is bound in any container."""
    paths: list[bytes] = []
    namespaces: dict[FileId | None, int] = {}
    for file in glob.glob("/sys/block/loop*/loop/backing_file"):
        with contextlib.suppress(OSError), open(file, "rb") as backing:
            paths += [path for path in [backing.read()[:-1]] if path.startswith(os.fsencode(root))]
    for pid in processes.pids():
        namespaces.setdefault(_identify(b"/proc/%d/ns/mnt" % pid), pid)
    ours = parse_mountinfo(os.fsdecode(processes.content(os.getpid(), "mountinfo")))
    source = mount.source if (mount := ours.get(holder(ours, root))) else None
    for pid in namespaces.values():
        rows = parse_mountinfo(os.fsdecode(processes.content(pid, "mountinfo"))).values()
        paths += [os.fsencode(f"/proc/{pid}/root{row.path}") for row in rows if row.source == source]
    return set(filter(None, map(_identify, paths)))


def is_lock(name: str) -> bool:
    """Whether a file of this name may hold the PID of its owner."""
    return bool(_LOCK_NAME.search(name))


class Claims:
    """The files that a live process needs though it does not have them open: its socket's name, and its lock."""

    def on(self, directory: int, name: str, status: os.stat_result) -> bool:
        """Whether an entry of the open directory is claimed. It is, too, if that cannot be found out."""
        try:
            if stat.S_ISSOCK(status.st_mode):
                return _bound(directory, name)
            return status.st_size <= 4096 and is_lock(name) and _owner(directory, name, status) in self._pids
        except (ConnectionRefusedError, FileNotFoundError):
            return False
        except OSError:
            return True

    @functools.cached_property
    def _pids(self) -> set[int]:
        """Also as each process knows itself in its container."""
        pids = {process.pid for process in processes.scan() if not process.kernel and not process.dead}
        inner = (processes.content(pid, "status").partition(b"\nNSpid:")[2].partition(b"\n")[0] for pid in pids)
        return pids | {int(number) for numbers in inner for number in numbers.split()}


def _bound(directory: int, name: str) -> bool:
    """Only a name that nobody is bound to refuses. A datagram socket cannot reach a listener, which so sees nothing."""
    handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=directory)
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as asker:
            asker.connect(f"/proc/self/fd/{handle}")
        return True
    finally:
        os.close(handle)


def _owner(directory: int, name: str, status: os.stat_result) -> int | None:
    """The PID in a lock, which is a small file or the target of a link."""
    text = b""
    if stat.S_ISLNK(status.st_mode):
        text = os.readlink(os.fsencode(name), dir_fd=directory)
    elif stat.S_ISREG(status.st_mode):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOATIME
        with open(os.open(name, flags, dir_fd=directory), "rb", buffering=0) as file:
            text = file.read(256) or b""
    match = _LOCK_TEXT.match(text)
    return int(match[1] or match[2]) if match else None


def _threads(pid: int) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def _links(pid: int) -> Iterator[str]:
    """A thread may have a working directory and open files of its own. Most share them, and are read once."""
    tables: list[list[str]] = []
    for thread in _threads(pid):
        yield from (f"/proc/{thread}/{link}" for link in ("cwd", "root", "exe"))
        with contextlib.suppress(OSError):
            if (numbers := os.listdir(f"/proc/{thread}/fd")) not in tables:
                tables.append(numbers)
                yield from (f"/proc/{thread}/fd/{number}" for number in numbers)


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
