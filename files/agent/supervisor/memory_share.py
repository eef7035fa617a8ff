"""Decides who dies when the node runs out of memory. The kernel decides when.

It kills the process whose thousandths of the memory, plus its `oom_score_adj`, are the most. A job that named its
memory has 0 added, and so stays under 1000. One that named none gets up to 1000, by how it keeps to its share.
"""

from __future__ import annotations

import contextlib

from ....plugins.module_utils import processes
from ....plugins.module_utils.checks.host import Host
from ....plugins.module_utils.units import format_size
from .. import cgroups
from .context import Context

FIRST_TO_DIE = 1000
STEP = 10
SHORT = 0.05
_NO_CAPABILITY = b"\nCapEff:\t0000000000000000"


def adjustment(used: int, share: float, total: int) -> int:
    """Past its share, each of a job's processes scores over 1000. Within it, none does. Pure."""
    return FIRST_TO_DIE if used > share else max(FIRST_TO_DIE - STEP * (1000 * used // total // STEP + 1), 1)


class MemoryShare:
    """Follows the use of a job that named no memory. Its share of the node's memory is its share of the slots."""

    def __init__(self, context: Context, cgroup: str) -> None:
        self._context, self._cgroup, self._host = context, cgroup, Host()
        self._share = context.site.capacity.memory * context.slot_share
        self._set = FIRST_TO_DIE, ""

    def tick(self) -> None:
        held = cgroups.counters(self._cgroup, "memory.stat")
        total, available, swap = self._host.memory("MemTotal", "MemAvailable", "SwapFree")
        shared = held.get("shmem", 0)
        # The kernel would kill one job after another, since this memory outlives the processes that wrote it.
        if shared > self._share and available + swap < SHORT * total:
            self._context.abort(f"it was killed for holding {format_size(shared)} of shared memory on a full node")
        wanted = adjustment(held.get("anon", 0) + shared, self._share, total)
        if self._set != (now := (wanted, cgroups.read(self._cgroup, "pids.current"))):
            self._set = now
            for process in self._context.processes():
                # One that is being restored still holds capabilities, and must be free to set its old value.
                if not self._context.spec.checkpoint or _NO_CAPABILITY in processes.content(process.pid, "status"):
                    with contextlib.suppress(OSError):
                        cgroups.write(f"/proc/{process.pid}", "oom_score_adj", wanted)
