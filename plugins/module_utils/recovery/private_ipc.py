"""Shared memory and IPC objects that cannot outlive their job.

The kernel does not record which job made such an object, so none could be removed with proof
afterwards. In namespaces of the job's own, they all go with its last process.
"""

from __future__ import annotations

import ctypes
import os

_NEW_MOUNTS, _NEW_IPC = 0x00020000, 0x08000000
_NOSUID, _NODEV, _RECURSIVE, _SLAVE = 0x2, 0x4, 0x4000, 0x80000
_LIMITS = (
    *(f"kernel/{name}" for name in ("shmmax", "shmall", "shmmni", "sem", "msgmax", "msgmnb", "msgmni")),
    *(f"fs/mqueue/{name}" for name in ("msg_max", "msgsize_max", "queues_max")),
)
_libc = ctypes.CDLL(None, use_errno=True)


def enter_private_ipc() -> bool:
    """Give this process and its descendants their own /dev/shm, System V objects and message queues.

    The host's mounts, limits and size of /dev/shm carry over. False, with nothing changed, if we may not.
    """
    limits = {name: _limit(name) for name in _LIMITS}
    host = os.statvfs("/dev/shm")
    if _libc.unshare(_NEW_MOUNTS | _NEW_IPC) != 0:
        return False
    _mount(b"none", b"/", None, _RECURSIVE | _SLAVE, None)
    _mount(b"tmpfs", b"/dev/shm", b"tmpfs", _NOSUID | _NODEV, b"mode=1777,size=%d" % (host.f_blocks * host.f_frsize))
    for name, value in limits.items():
        if value != _limit(name) and os.access(f"/proc/sys/{name}", os.W_OK):
            with open(f"/proc/sys/{name}", "wb", buffering=0) as file:
                file.write(value)
    return True


def _limit(name: str) -> bytes:
    try:
        with open(f"/proc/sys/{name}", "rb", buffering=0) as file:
            return file.read(128)
    except FileNotFoundError:
        return b""


def _mount(source: bytes, target: bytes, kind: bytes | None, flags: int, options: bytes | None) -> None:
    if _libc.mount(source, target, kind, ctypes.c_ulong(flags), options) != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), target.decode())
