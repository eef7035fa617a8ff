"""Ends the slurmstepd of our own step once it only waits for a dead node.

It would try for 20 s or more to tell that node of its task's end, and Slurm starts no job again while a step lingers.
"""

from __future__ import annotations

import os
import re
import signal
import time

from ....plugins.module_utils import processes
from .. import cgroups
from ..slurm_place import Place

TASK_WITHIN, ITSELF_WITHIN = 5, 0.2
"""Seconds for the anchor to end, and after that for a slurmstepd that needs no help."""


def daemon_of(anchor: processes.Process, slurm_job: int) -> tuple[int, int] | None:
    """The PID and start time of the anchor's parent, if that is the slurmstepd of a numbered step of the job."""
    parent, title = processes.read(anchor.ppid), processes.content(anchor.ppid, "cmdline")
    ours = re.match(rb"slurmstepd: \[%d\.\d+\]" % slurm_job, title) and processes.owner(anchor.ppid) == 0
    return parent.identity if parent and ours else None


def end(place: Place) -> bool:
    """Call it only when Slurm has taken the job back. One whose step still has a process is left alone."""
    daemon = processes.read(place.step_daemon[0]) if place.step_daemon else None
    if not daemon or daemon.identity != place.step_daemon:
        return False
    give_up = time.monotonic() + TASK_WITHIN
    while place.anchor_now() and time.monotonic() < give_up:
        time.sleep(0.02)
    time.sleep(ITSELF_WITHIN)
    tasks = cgroups.counters(os.path.dirname(place.cgroup), "cgroup.events") if place.cgroup else {}
    return (
        not tasks.get("populated")
        and not any(processes.descendants(daemon.pid))
        and processes.send(daemon, signal.SIGKILL)
    )
