"""Which kind of workload an attempt is."""

from __future__ import annotations

from ..launcher.workload import LaunchingWorkload
from .context import Context
from .workload import Workload


def choose(context: Context) -> Workload:
    """The workload for the context's assignment."""
    if context.spec.checkpoint:
        from ..checkpoints.workload import CheckpointedWorkload

        return CheckpointedWorkload(context)
    return LaunchingWorkload(context)
