"""The cgroup v2 freezer. Unlike a stop signal, it is invisible to the job."""

from __future__ import annotations

import os
import select

from .. import cgroups


def freeze(cgroup: str) -> None:
    """Returns when every process has stopped."""
    begin_freezing(cgroup)
    with open(os.path.join(cgroup, "cgroup.events"), "rb", buffering=0) as events:
        changes = select.poll()
        changes.register(events, select.POLLPRI)
        while b"frozen 1" not in os.pread(events.fileno(), 256, 0):
            # The kernel announces at most one change in 10 ms.
            changes.poll(2)


def begin_freezing(cgroup: str) -> None:
    cgroups.write(cgroup, "cgroup.freeze", 1)


def thaw(cgroup: str) -> None:
    cgroups.write(cgroup, "cgroup.freeze", 0)
