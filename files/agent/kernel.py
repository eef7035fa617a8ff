"""The system calls for namespaces, mounts and privileges that Python 3.9 lacks."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
from collections.abc import Iterator

NAMESPACES = {"time": 0x80, "mnt": 0x20000, "uts": 0x4000000, "ipc": 0x8000000, "pid": 0x20000000, "net": 0x40000000}
MS_NOSUID, MS_NODEV, MS_NOEXEC = 0x2, 0x4, 0x8
MS_BIND, MS_REC, MS_PRIVATE, MS_SLAVE = 0x1000, 0x4000, 0x40000, 0x80000
PR_SET_PDEATHSIG, PR_SET_KEEPCAPS, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 8, 36, 38

# Calls added since Linux 5.1 have the same number on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _FSCONFIG, _FSPICK, _PIDFD_GETFD, _MOUNT_SETATTR = 428, 429, 431, 433, 438, 442
_AT_FDCWD, _AT_NOFOLLOW, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x100, 0x1000, 0x8000
_RECONFIGURE, _BIRTH_TIME, _NEW_NAMES = 7, 0x800, 0x180
_OPEN_TREE_CLONE, _MOVE_MOUNT_BY_DESCRIPTORS = 0x1, 0x44
_READ_ONLY, _NOSUID = 0x1, 0x2
_PR_GET_PDEATHSIG, _PUNCH_HOLE, _DETACH = 2, 0x3, 0x2
_BPF = {"x86_64": 321, "ppc64le": 361}
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAPABILITY_VERSION = 47, 2, 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, what: str, *arguments: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), what)
    return result


def unshare(*kinds: str) -> None:
    _call("unshare", f"a new {'/'.join(kinds)} namespace", sum(NAMESPACES[kind] for kind in kinds))


def setns(descriptor: int) -> None:
    _call("setns", "the job's namespace", descriptor, 0)


def prctl(option: int, *values: int) -> None:
    _call("prctl", "prctl", option, *values, *[0] * (4 - len(values)))


def die_with(parent: int) -> None:
    """Be killed when the parent ends, or now if it has. One in an outer PID namespace shows as 0 either way."""
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() not in (parent, 0):
        os._exit(1)


@contextlib.contextmanager
def changing_user() -> Iterator[None]:
    """The kernel forgets `die_with` at any change of user or group. This renews it."""
    parent, number = os.getppid(), ctypes.c_int()
    prctl(_PR_GET_PDEATHSIG, ctypes.addressof(number))
    yield
    if number.value:
        die_with(parent)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _call("mount", target, os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


def unmount(target: str) -> None:
    _call("umount2", target, os.fsencode(target), _DETACH)


def clone_tree(descriptor: int, *, recursive: bool = False) -> int:
    """A bind mount that is attached nowhere yet, and so escapes `make_read_only`."""
    flags = _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_EMPTY_PATH | (_AT_RECURSIVE if recursive else 0)
    return _call("syscall", "a bind mount", _OPEN_TREE, descriptor, b"", flags)


def attach_tree(tree: int, target: int) -> None:
    _call("syscall", "a bind mount", _MOVE_MOUNT, tree, b"", target, b"", _MOVE_MOUNT_BY_DESCRIPTORS)


def make_read_only(path: str) -> None:
    """Every mount at or below the path. It asks no file system anything, so a hung one does not block it."""
    change = struct.pack("4Q", _READ_ONLY | _NOSUID, 0, 0, 0)
    _call("syscall", path, _MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), _AT_RECURSIVE, change, len(change))


def own_new_files(uid: int, gid: int) -> None:
    """Have the files and sockets that this thread and its later ones make belong to that user."""
    _call("setfsgid", "setfsgid", gid)
    _call("setfsuid", "setfsuid", uid)


def disconnect(descriptor: int) -> None:
    """End a TCP connection for all who hold it. They get ECONNRESET."""
    _call("connect", "a connection of the job", descriptor, bytes(16), 16)


def forget_names(mount_point: str) -> None:
    """Drop what the kernel remembers of a file system's unused names, as any remount does. No option changes."""
    context = _call("syscall", mount_point, _FSPICK, _AT_FDCWD, os.fsencode(mount_point), 1)
    try:
        _call("syscall", mount_point, _FSCONFIG, context, _RECONFIGURE, None, None, 0)
    finally:
        os.close(context)


def birth_time(path: str) -> int:
    """In nanoseconds."""
    status = ctypes.create_string_buffer(256)
    _call("statx", path, _AT_FDCWD, os.fsencode(path), _AT_NOFOLLOW, _BIRTH_TIME, ctypes.addressof(status))
    seconds, nanoseconds = struct.unpack_from("qI", status, 80)
    return int(seconds * 10**9 + nanoseconds)


def new_inotify() -> int:
    return _call("inotify_init1", "inotify", os.O_CLOEXEC | os.O_NONBLOCK)


def watch_new_names(inotify: int, directory: str) -> int:
    return _call("inotify_add_watch", directory, inotify, os.fsencode(directory), _NEW_NAMES)


def borrow_descriptor(pidfd: int, number: int) -> int:
    """A duplicate of another process's descriptor."""
    return _call("syscall", "a descriptor of the job", _PIDFD_GETFD, pidfd, number, 0)


def ptrace(request: int, pid: int, data: int = 0, address: int = 0) -> None:
    _call("ptrace", "a process of the job", request, pid, address, data)


def signal_main_thread(pid: int, number: int) -> None:
    _call("tgkill", "a process of the job", pid, pid, number)


def punch_hole(descriptor: int, length: int) -> None:
    """Give back the space of a file's first bytes. The rest keeps its place."""
    _call("fallocate", "a hole in a file", descriptor, _PUNCH_HOLE, 0, length)


def bpf(command: int, attributes: bytes) -> int:
    return _call("syscall", "a BPF program", _BPF.get(os.uname().machine, 280), command, attributes, len(attributes))


def close_all_but(*kept: int) -> None:
    """The standard streams stay too."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor not in kept:
            with contextlib.suppress(OSError):
                os.close(descriptor)


def regain_capabilities() -> None:
    """Make the permitted capabilities effective again, after a change of the effective user."""
    header, sets = struct.pack("Ii", _CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _call("capget", "capget", header, ctypes.addressof(sets))
    sets[0], sets[3] = sets[1], sets[4]
    _call("capset", "capset", header, ctypes.addressof(sets))


def keep_capabilities(mask: int) -> None:
    """Hold these capabilities, also across exec, under a user id that is not root."""
    low, high = mask & 0xFFFFFFFF, mask >> 32
    _call("capset", "capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), struct.pack("6I", *[low] * 3, *[high] * 3))
    for capability in range(mask.bit_length()):
        if mask >> capability & 1:
            prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)
