"""Shared memory and IPC objects that cannot outlive their job.

The kernel does not record which job made such an object, so none could be removed with proof
afterwards. In namespaces of the job's own, they all go with its last process.
"""

from __future__ import annotations

import contextlib
import os

from .. import kernel

_LIMITS = (
    *(f"kernel/{name}" for name in ("shmmax", "shmall", "shmmni", "sem", "msgmax", "msgmnb", "msgmni")),
    *(f"fs/mqueue/{name}" for name in ("msg_max", "msgsize_max", "queues_max")),
)


def enter_private_ipc() -> bool:
    """Give this process and its descendants their own /dev/shm, System V objects and message queues.

    The host's mounts, limits and size of /dev/shm carry over. False, with nothing changed, if we may not.
    """
    limits = {name: _limit(name) for name in _LIMITS}
    host = os.statvfs("/dev/shm")
    try:
        kernel.unshare("mnt", "ipc")
    except OSError:
        return False
    kernel.mount("none", "/", flags=kernel.MS_REC | kernel.MS_SLAVE)
    options = f"mode=1777,size={host.f_blocks * host.f_frsize}"
    kernel.mount("tmpfs", "/dev/shm", "tmpfs", kernel.MS_NOSUID | kernel.MS_NODEV, options)
    for name, value in limits.items():
        if value != _limit(name) and os.access(f"/proc/sys/{name}", os.W_OK):
            with open(f"/proc/sys/{name}", "wb", buffering=0) as file:
                file.write(value)
    return True


def leave_private_ipc() -> None:
    """Give the memory back now. The supervisor stays for as long as the server is away."""
    with contextlib.suppress(OSError):
        kernel.unmount("/dev/shm")
        kernel.unshare("ipc")


def _limit(name: str) -> bytes:
    try:
        with open(f"/proc/sys/{name}", "rb", buffering=0) as file:
            return file.read(128)
    except FileNotFoundError:
        return b""
