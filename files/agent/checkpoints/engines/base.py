"""What an engine must do to one node's part of a job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from .....plugins.module_utils import processes
from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.messages.checkpoints import CheckpointSpec
from .. import freezer
from ..enclosure import Enclosure
from ..images import Runs
from ..layers import Layers
from ..network import Network
from ..view import KIT


@dataclass
class Engine:
    """Each call is made on every node, as root, and the next only when all nodes have returned from it.

    A checkpoint: `announce`, `image_size`, perhaps `copy_ahead`, `freeze`, `dump` (while the job's directory is
    snapshotted), `thaw`, `seal`.
    A restore: `restore`, `connect`, then `resume` or the `restart_command`.

    A call may block, and raises NodemendError. It may run in a process of its own and be killed at any point, so
    it keeps nothing in `self`; `thaw` then still follows.
    """

    enclosure: Enclosure
    network: Network | None
    spec: CheckpointSpec
    rank: int
    layers: Layers | None = None

    private_network: ClassVar[bool] = False
    confined: ClassVar[bool] = True
    """The rest of the file system is read-only to the job, or private. Needs Linux 5.12."""
    own_pids: ClassVar[bool] = True
    """The job has a PID namespace."""
    restores_processes: ClassVar[bool] = False
    """`restore` brings back every process, the launcher too, so that nothing is started."""

    @classmethod
    def check(cls) -> None:
        """Raise if this host lacks what the engine needs."""

    def prepare_node(self) -> None:
        """Before each start or restore."""

    def environment(self) -> dict[str, str]:
        """Variables that the job must have."""
        return {}

    def start_command(self, command: list[str]) -> list[str]:
        """What the first node runs at the job's first start."""
        return command

    def restart_command(self, command: list[str]) -> list[str]:
        """What the first node runs in the rolled-back directory."""
        return command

    def announce(self) -> None:
        """Whatever can be done before the pause."""

    def image_size(self) -> int:
        """About how many bytes `dump` will write."""
        return 0

    def would_copy_ahead(self, size: int) -> bool:
        """Whether `copy_ahead` is likely to shorten this checkpoint's pause. The images may take twice their size."""
        return False

    def copy_ahead(self, images: str) -> float:
        """Save memory while the job runs, so that `dump` has less to do. Returns how long that held the job."""
        return 0

    def freeze(self) -> None:
        """When this returns, the job writes nothing more."""
        freezer.freeze(self.cgroup)

    def dump(self, images: str) -> None:
        """Fill this directory with plain files. The job's user owns it, but can reach it only by a descriptor."""

    def interrupt(self) -> None:
        """`dump` is about to be killed. This one must not block."""

    def thaw(self) -> None:
        """Let the job go on, however far `freeze` and `dump` got."""
        freezer.thaw(self.cgroup)

    def seal(self, images: str, on_progress: Callable[[int], object]) -> None:
        """Complete the images while the job runs again."""

    def runs(self, images: str) -> Runs:
        """Where the bytes of the images lay in memory, by which the next checkpoints find what has not changed."""
        return {}

    def restore(self, images: str) -> None:
        """The images are verified, and are removed afterwards."""

    def connect(self) -> None:
        """All nodes have restored."""

    def resume(self) -> None:
        """With `restores_processes`: let them run."""

    def job_processes(self) -> list[processes.Process]:
        """The enclosure's members other than the launcher, parents first."""
        launcher = f"{KIT}/daemon\0".encode()
        return [each for each in self.enclosure.members() if launcher not in processes.content(each.pid, "cmdline")]

    @property
    def cgroup(self) -> str:
        if not self.enclosure.cgroup:
            raise NodemendError("the agent has no cgroup to freeze jobs with")
        return self.enclosure.cgroup
