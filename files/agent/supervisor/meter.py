"""Measures the processor time and the memory that an attempt uses on this node."""

from __future__ import annotations

import contextlib
import resource
import time

from ...common.messages.agent import Used
from .. import cgroups
from .context import Context

SAMPLE_EVERY = 0.4
MOST_SHARE = 0.005
"""Of a core. Going through the pages of a large job takes long, so such a job is sampled less often."""
LONGEST_PERIOD = 64


class Meter:
    """Takes each figure from the job's cgroup, or from its processes where the cgroup lacks it.

    The memory leaves out the cache of files, which grows to any limit and is given back on demand.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._began = context, time.monotonic()
        self._told, self._next_sample, self._period = self._began, self._began + SAMPLE_EVERY, 1
        self._cpu_before, self._largest_before = _reaped()
        self._cpu, self._memory, self._cache = 0.0, 0, 0
        self._accounted = bool(context.attempt_cgroup and cgroups.read(context.attempt_cgroup, "memory.stat"))

    def tick(self) -> None:
        """Sample, and now and then put the figures in the status. A node's jobs do that at the same moments."""
        now = time.monotonic()
        if now < self._next_sample or self._context.end:
            return
        spent = time.process_time()
        with contextlib.suppress(OSError):
            self._sample()
        if not self._accounted:
            # The first sample pays for an import.
            young = now - self._began
            self._next_sample = now + max(SAMPLE_EVERY, min((time.process_time() - spent) / MOST_SHARE, young / 4))
        if now // self._period != self._told // self._period:
            self._told, self._period = now, min(2 * self._period, LONGEST_PERIOD)
            self._publish()

    def close(self) -> None:
        """Take the last reading, once the job's processes have ended."""
        with contextlib.suppress(OSError):
            self._sample(live=False)
        self._publish()

    def _publish(self) -> None:
        self._context.agent.state.status.used = Used(round(self._cpu, 3), self._memory)

    def _sample(self, live: bool = True) -> None:
        context, (cpu, largest) = self._context, _reaped()
        cpu, memory = cpu - self._cpu_before, 0
        if self._accounted and (cgroup := context.attempt_cgroup):
            held = cgroups.counters(cgroup, "memory.stat")
            self._cache = max(self._cache, held.get("file", 0) - held.get("shmem", 0) + held.get("slab_reclaimable", 0))
            peak = int(cgroups.read(cgroup, "memory.peak") or 0)
            memory = max(held.get("anon", 0) + held.get("shmem", 0), peak - self._cache)
        else:
            running, memory = _of_processes([each.pid for each in context.processes()] if live else [])
            cpu += running
            # A checkpointed job's supervisor has helpers.
            if largest > 1.25 * self._largest_before and reaped_a_large_child() and not context.spec.checkpoint:
                memory = max(memory, largest)
        if context.cgroup:
            cpu = cgroups.counters(context.cgroup, "cpu.stat").get("usage_usec", 0) / 1e6
        self._cpu, self._memory = max(self._cpu, cpu), max(self._memory, memory)


def reaped_a_large_child() -> bool:
    """Whether one grew past the supervisor's size, at which each starts out. The kernel remembers only the largest."""
    return _reaped()[1] > 1.25 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)


def _reaped() -> tuple[float, int]:
    """The processor time of all processes below this one that have ended, and the memory of the largest."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10


def _of_processes(pids: list[int]) -> tuple[float, int]:
    """Their processor time, with that of the children that they have reaped, and their memory, each page once."""
    cpu, memory = 0.0, 0
    for pid in pids:
        # Most jobs of a large array end before they would need it.
        import psutil

        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            times = process.cpu_times()
            cpu += times.user + times.system + times.children_user + times.children_system
            memory += process.memory_full_info().pss
    return cpu, memory
