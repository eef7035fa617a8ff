"""How much room the database's disk has."""

import contextlib
import os
import shutil
from pathlib import Path

from ....plugins.module_utils.units import format_size

MARGIN = 64 << 20
"""More than any one request writes. On a small disk, a sixteenth of it."""
_RESERVE = 1 << 20


class Room:
    """SQLite needs a little room even to read, so a reserve is kept, and given up for a start on a full disk."""

    def __init__(self, state_dir: str) -> None:
        self._directory, reserve = state_dir, Path(state_dir, "reserve")
        os.makedirs(state_dir, mode=0o700, exist_ok=True)
        self.size = shutil.disk_usage(state_dir).total
        self._margin = min(MARGIN, self.size // 16)
        reserve.unlink(missing_ok=True)
        if not self.trouble:
            with contextlib.suppress(OSError), reserve.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, _RESERVE)

    @property
    def free(self) -> int:
        disk = os.statvfs(self._directory)
        return disk.f_bavail * disk.f_frsize

    @property
    def trouble(self) -> str:
        """Why no change is accepted."""
        if (free := self.free) >= self._margin:
            return ""
        has = f"{self._directory} has {format_size(free)} free, needs {format_size(self._margin)}"
        return f"the server's disk is full ({has}); jobs run on, and nothing can change until there is room"

    def fits_a_commit(self) -> bool:
        """True for a while after `trouble` has begun, so that what was accepted just before is saved."""
        return self.free > self._margin // 2


class RoomElsewhere(Room):
    """PostgreSQL's disk cannot be seen from here. The server's own stands in for its size, and it never fills."""

    @property
    def free(self) -> int:
        return self.size
