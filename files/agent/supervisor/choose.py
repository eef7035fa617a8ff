"""Which kind of workload an attempt is."""

from __future__ import annotations

from .context import Context
from .launched import LaunchingWorkload
from .workload import Workload


def choose(context: Context) -> Workload:
    """The workload for the context's assignment."""
    if context.spec.checkpoint:
        from .checkpointed.workload import CheckpointedWorkload

        return CheckpointedWorkload(context)
    return LaunchingWorkload(context)
