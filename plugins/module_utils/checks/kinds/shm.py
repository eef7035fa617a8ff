"""Shared memory that outlived whoever made it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Optional

from ...units import format_size
from ..base import Check, Outcome
from ..host import Host
from ..settings import Amount, Path, Space

NOTABLE = Amount(share=0.1)
FULL = 0.99


def _unattached(host: Host) -> int:
    """Resident bytes of System V segments that no process has attached."""
    try:
        with open(f"{host.root}/proc/sysvipc/shm") as file:
            rows = [line.split() for line in file]
    except FileNotFoundError:
        return 0
    attached, resident = rows[0].index("nattch"), rows[0].index("rss")
    return sum(int(row[resident]) for row in rows[1:] if row[attached] == "0")


@dataclass(eq=False, repr=False)
class SharedMemory(Check):
    """Sites stage data here on purpose, so without `max_leaked` only a full directory gates."""

    KIND = "shm"
    SWEEPS = 20
    AFTER_JOB = True

    path: Path = "/dev/shm"
    max_leaked: Optional[Space] = None

    def run(self, host: Host) -> Outcome:
        size = files = 0
        if os.path.ismount(self.path):
            usage = os.statvfs(self.path)
            size, files = usage.f_blocks * usage.f_frsize, (usage.f_blocks - usage.f_bfree) * usage.f_frsize
        segments = _unattached(host)
        measured: dict[str, float] = {"used_bytes": files + segments}
        seen = f"{format_size(files)} in {self.path} and {format_size(segments)} in unattached System V segments"
        if host.busy():
            return Outcome("pass", seen, measured)
        if size and files >= FULL * size:
            return Outcome("fail", f"{self.path} is full, with no job running", measured, path=self.path)
        limit = (self.max_leaked or NOTABLE).of(host.memory("MemTotal")[0])
        if files + segments > limit:
            message = f"{seen} with no job running, allows {format_size(limit)}"
            return Outcome("fail" if self.max_leaked else "warn", message, measured, path=self.path)
        return Outcome("pass", seen, measured)
