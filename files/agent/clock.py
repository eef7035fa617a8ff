"""Moments that can be stored, and whose age is still right after a step of the wall clock or a reboot."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ...plugins.module_utils import processes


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


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
