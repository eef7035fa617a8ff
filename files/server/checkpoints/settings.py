"""The `checkpoints` section of the server's config."""

from dataclasses import dataclass, field

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import Duration, Size
from ...common.outside_services import parse_services


@dataclass
class CheckpointSettings:
    max_copy: Size = 10 << 30
    """The most that is copied into a job's subvolume."""
    timeout: Duration = 60
    """How long a small job may stay frozen, and a checkpoint go without progress."""
    keep: Duration = 30 * 86400
    """How long a job's checkpoints stay after its results have come back, if it did not complete."""
    keep_completed: Duration = 3600
    licence_servers: list[str] = field(default_factory=list)
    """What every checkpointed job may reach, spelled as for `--connect`. It makes no rescue wait for a fence."""

    def __post_init__(self) -> None:
        if self.timeout < 1:
            raise NodemendError("timeout: it must be at least 1s")
        try:
            parse_services(self.licence_servers)
        except NodemendError as error:
            raise NodemendError(f"licence_servers: {error}") from None
