"""Shares the job's slots and GPUs out among steps. Each is one locked byte of a file, freed however `srun` ends."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Sequence

from .....plugins.module_utils.errors import NodemendError
from .allocation import KIT
from .layout import Part, Room, Wish, place

SLOTS_FILE = "slots"
_GPUS, _WIDTH = 1 << 17, 1 << 18
"""Where in a node's bytes those of its GPUs begin, and how many it has."""


def take(wish: Wish, whole: Sequence[Room], give_up: float) -> list[Part]:
    """Wait for room, until that time on the monotonic clock."""
    file = os.open(os.path.join(KIT, SLOTS_FILE), os.O_RDWR)

    def lock(start: int, count: int = 1) -> bool:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, count, 1 + start)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def free(node: int) -> Room:
        if lock(base := node * _WIDTH, _WIDTH):
            return whole[node]
        cpus, gpus = whole[node]
        return Room([cpu for cpu in cpus if lock(base + cpu)], [gpu for gpu in gpus if lock(base + _GPUS + gpu)])

    while True:
        # Byte 0 is the turn to choose: two steps that each held half of what they need would wait for ever.
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 0)
        parts = place(wish, whole, {node: free(node) for node in wish.eligible})
        fcntl.lockf(file, fcntl.LOCK_UN, 0, 1)
        for node, _, (cpus, gpus) in parts:
            for byte in (*cpus, *(_GPUS + gpu for gpu in gpus)):
                lock(node * _WIDTH + byte)
        fcntl.lockf(file, fcntl.LOCK_UN, 1, 0)
        if parts:
            return parts
        if time.monotonic() >= give_up:
            raise NodemendError("other steps hold the slots or GPUs that this one needs")
        time.sleep(0.1)
