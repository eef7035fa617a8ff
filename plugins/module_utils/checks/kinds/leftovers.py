"""Whether ended jobs released everything. The agent removes what it can; what stays is a fault."""

from __future__ import annotations

from dataclasses import dataclass

from ... import processes
from ...recovery import leftovers
from ...text import some
from ..base import Check, Outcome
from ..host import Host


@dataclass(eq=False, repr=False)
class Leftovers(Check):
    """Processes of ended jobs gate the node. Their files only warn, since the disk check judges room."""

    KIND = "leftovers"
    AFTER_JOB = True

    failures: int = 2

    def run(self, host: Host) -> Outcome:
        jobs = host.jobs()
        survivors = [process for process in map(processes.read, jobs.survivors) if process and not process.dead]
        places = leftovers.Places(host.scratch_dir, jobs.cgroup) if host.scratch_dir else None
        found = leftovers.find(places, lambda: host.jobs().live) if places else []
        left = {process.pid: process for leftover in found for process in leftovers.processes_of(leftover)}
        left.update((process.pid, process) for process in survivors)
        measured = {"processes": float(len(left))}
        if left:
            pids = sorted(left)[:10]
            names = some([left[pid].label for pid in sorted(left)], len(pids))
            what = "outlived SIGKILL" if survivors else "outlived their jobs"
            return Outcome("fail", f"processes {what}: {names}", measured, pids=",".join(map(str, pids)))
        if files := [leftover.scratch for leftover in found if leftover.scratch]:
            return Outcome("warn", f"ended jobs left {', '.join(files[:5])}", measured)
        return Outcome("pass", "ended jobs left nothing", measured)
