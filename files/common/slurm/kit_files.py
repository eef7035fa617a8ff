"""Where a job's own programs find their files."""

from __future__ import annotations

import contextlib
import fcntl
import os

KIT_NAME = ".nodemend"
KIT = os.path.dirname(os.path.realpath(__file__.rpartition("/kit/files/")[0] or "/"))
"""The directory that holds this job's copy of the programs."""
FAILURE = "failure"


def own_file(name: str) -> int:
    """A descriptor, locked, for what the programs remember. Unlike the kit, it is saved with a checkpoint."""
    descriptor = os.open(f"{KIT}-{name}", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def note_failure(status: int, place: int) -> None:
    """Leave word for the supervisor that this status came from the job's node at that place. The last word counts."""
    with contextlib.suppress(OSError), open(own_file(FAILURE), "wb") as file:
        file.truncate(0)
        file.write(b"%d %d" % (status, place))
