"""The directory that holds the attempts' scratch directories."""

from __future__ import annotations

import contextlib
import os

from ...plugins.module_utils.errors import NodemendError
from .config import Config


def secure_scratch_dir(config: Config) -> None:
    """Make the directory if it is missing, as after a purge. Root works in it by path, so no user may have made it."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(config.scratch_dir)
        os.chmod(config.scratch_dir, 0o755)
    entry, directory = os.lstat(config.scratch_dir), os.stat(config.scratch_dir)
    if {entry.st_uid, directory.st_uid} != {os.geteuid()} or (directory.st_mode & 0o022 and not config.single_user):
        raise NodemendError(f"scratch_dir: {config.scratch_dir} must be the agent's own, and writable by nobody else")
