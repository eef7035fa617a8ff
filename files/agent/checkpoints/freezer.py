"""The cgroup v2 freezer. Unlike a stop signal, it is invisible to the job."""

from __future__ import annotations

import contextlib
import os
import select
import time

from .. import cgroups

_PATIENCE, _RESPITE = 0.2, 0.01


def freeze(cgroup: str) -> None:
    """Returns when every process has stopped.

    One that waits for a FUSE daemon of the job's own, as in an Apptainer image, can stop only once it has its answer.
    Such a job is let go for a moment, again and again, until it is caught between two requests.
    """
    while not _freeze_within(cgroup, _PATIENCE):
        if _serves_fuse(cgroup):
            thaw(cgroup)
            time.sleep(_RESPITE)


def _serves_fuse(cgroup: str) -> bool:
    for pid in cgroups.read(cgroup, "cgroup.procs").split():
        with contextlib.suppress(OSError):
            if any(os.readlink(f"/proc/{pid}/fd/{each}") == "/dev/fuse" for each in os.listdir(f"/proc/{pid}/fd")):
                return True
    return False


def _freeze_within(cgroup: str, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    begin_freezing(cgroup)
    with open(os.path.join(cgroup, "cgroup.events"), "rb", buffering=0) as events:
        changes = select.poll()
        changes.register(events, select.POLLPRI)
        while b"frozen 1" not in os.pread(events.fileno(), 256, 0):
            if time.monotonic() > deadline:
                return False
            # The kernel announces at most one change in 10 ms.
            changes.poll(2)
    return True


def begin_freezing(cgroup: str) -> None:
    cgroups.write(cgroup, "cgroup.freeze", 1)


def thaw(cgroup: str) -> None:
    cgroups.write(cgroup, "cgroup.freeze", 0)
