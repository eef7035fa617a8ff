"""Keeps the agent's times right over a step of the wall clock, and over a reboot."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import threading
import time
from dataclasses import dataclass

from ...plugins.module_utils import processes

WAKE = signal.SIGURG


@dataclass(frozen=True)
class Moment:
    """A point in time on the clock of one boot. The wall clock's reading counts only once that boot is over."""

    boot_id: str
    uptime: float
    wall: float

    @classmethod
    def ago(cls, seconds: float = 0) -> Moment:
        """The moment so many seconds before now."""
        return cls(processes.boot_id(), _uptime() - seconds, time.time() - seconds)

    def age(self) -> float:
        """The seconds since. A moment of an earlier boot is at least as old as this boot."""
        if self.boot_id == processes.boot_id():
            return max(_uptime() - self.uptime, 0)
        return max(time.time() - self.wall, since_boot())


def since_boot() -> float:
    """The seconds since this host's first process started. In a container, the kernel has been up for longer."""
    first = processes.read(1)
    return _uptime() - (first.start / processes.TICKS if first else 0)


def wake_threads_after_steps() -> None:
    """Before Python 3.11 a wait for a lock ends by the wall clock. A signal makes it reckon the time left anew."""
    offset = time.time() - time.monotonic()
    while sys.version_info < (3, 11):
        time.sleep(2)
        before, offset = offset, time.time() - time.monotonic()
        for thread in threading.enumerate() if offset < before - 1 else ():
            ctypes.CDLL(None).tgkill(os.getpid(), thread.native_id or 0, WAKE)


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
