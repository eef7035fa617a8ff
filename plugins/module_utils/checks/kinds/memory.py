"""Memory that is short, or missing, with no job to explain it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Optional

from ... import processes
from ...processes import Process
from ...units import Size, format_size
from ..base import Check, Outcome
from ..host import Host, read_optional
from ..settings import Amount, Space

if TYPE_CHECKING:
    from ...messages.jobs import JobSpec

SHORT = Amount(1 << 30, 0.03)
SYSTEM_SHARE = 0.1
"""A job may ask for all of a node's memory, of which the system always holds some."""
LARGEST = 256


def _job_of(process: Process) -> str | None:
    """An inherited variable is enough to excuse a process, though never to kill one."""
    block = processes.environment(process.pid)
    return processes.variable(block, "NODEMEND_JOB_ID") or processes.variable(block, "SLURM_JOB_ID")


def _zfs_cache(host: Host) -> int:
    """ZFS gives its cache back on demand, but the kernel counts it as used."""
    match = re.search(r"^size +\d+ +(\d+)", read_optional(f"{host.root}/proc/spl/kstat/zfs/arcstats"), re.MULTILINE)
    return int(match[1]) if match else 0


@dataclass(eq=False, repr=False)
class Memory(Check):
    """`excuse_jobs: false` makes the limits hold whoever uses the memory."""

    KIND = "memory"
    BEFORE_JOB = True

    failures: int = 2
    min_available: Optional[Space] = None
    min_free_swap: Optional[Space] = None
    min_available_with_swap: Optional[Size] = None
    excuse_jobs: bool = True

    def run(self, host: Host) -> Outcome:
        total, available, swap, free_swap = host.memory("MemTotal", "MemAvailable", "SwapTotal", "SwapFree")
        measured: dict[str, float] = {"available_bytes": available, "total_bytes": total}
        if swap:
            measured["swap_used_bytes"] = swap - free_swap
        shortage = self._shortage(total, available, swap, free_swap)
        if shortage:
            available += _zfs_cache(host)
            shortage = self._shortage(total, available, swap, free_swap)
        if not shortage:
            return Outcome("pass", f"{format_size(available)} of memory available", measured)
        largest = sorted(host.processes(), key=lambda process: -process.rss)[:LARGEST]
        live = {attempt.partition(".")[0] for attempt in host.jobs().live}
        strangers = [p for p in largest if (job := _job_of(p)) is None or not (host.standalone or job in live)]
        has_jobs = live or len(strangers) < len(largest)
        if self.excuse_jobs and has_jobs and sum(process.rss for process in strangers) < (total - available) / 2:
            return Outcome("pass", f"{format_size(available)} of memory available; jobs use the rest", measured)
        if strangers:
            top = strangers[0]
            shortage += f"; the largest process outside jobs is {top.name} (PID {top.pid}, {format_size(top.rss)})"
        return Outcome("fail", shortage, measured)

    def _shortage(self, total: int, available: int, swap: int, free_swap: int) -> str | None:
        for what, have, need in (
            ("memory", available, (self.min_available or SHORT).of(total)),
            ("swap", free_swap, self.min_free_swap.of(swap) if self.min_free_swap else 0),
            ("memory and swap", available + free_swap, self.min_available_with_swap or 0),
        ):
            if have < need:
                return f"{format_size(have)} of {what} available, needs {format_size(need)}"
        return None

    def no_room(self, spec: JobSpec, host: Host, outcome: Outcome) -> str | None:
        if not spec.memory or not outcome.measurements:
            return None
        available, total = outcome.measurements["available_bytes"], outcome.measurements["total_bytes"]
        need = spec.memory - SYSTEM_SHARE * total
        if available < need and available + _zfs_cache(host) < need:
            return f"{format_size(available)} of memory available, the job needs {format_size(spec.memory)}"
        return None
