"""Where a job's own programs find their files."""

from __future__ import annotations

import fcntl
import os

KIT_NAME = ".nodemend"
KIT = os.path.dirname(os.path.realpath(__file__.rpartition("/kit/files/")[0] or "/"))
"""The directory that holds this job's copy of the programs."""


def own_file(name: str) -> int:
    """A descriptor, locked, for what the programs remember. Unlike the kit, it is saved with a checkpoint."""
    descriptor = os.open(f"{KIT}-{name}", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor
