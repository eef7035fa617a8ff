"""The `checkpoints` section of the server's config."""

from dataclasses import dataclass

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import Duration, Size


@dataclass
class CheckpointSettings:
    max_copy: Size = 10 << 30
    """The most that is copied into a job's subvolume."""
    timeout: Duration = 60
    """How long a small job may stay frozen, and a checkpoint go without progress."""
    keep: Duration = 30 * 86400
    """How long a job's checkpoints stay after its results have come back, if it did not complete."""
    keep_completed: Duration = 3600

    def __post_init__(self) -> None:
        if self.timeout < 1:
            raise NodemendError("timeout: it must be at least 1s")
