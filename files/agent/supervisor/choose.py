"""Which kind of workload an attempt is."""

from __future__ import annotations

from ..launcher.workload import LaunchingWorkload
from .context import Context
from .workload import Workload


def choose(context: Context) -> Workload:
    """The workload for the context's assignment."""
    spec = context.spec
    if spec.checkpoint:
        from ..checkpoints.workload import CheckpointedWorkload

        return CheckpointedWorkload(context)
    text = spec.script or " ".join(spec.command)
    # Most short jobs start no tasks, and are spared the cost of the launcher's files.
    if spec.nodes * spec.tasks_per_node > 1 or spec.script or "srun" in text or "mpi" in text:
        return LaunchingWorkload(context)
    return Workload(context)
