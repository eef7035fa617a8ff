"""Keeps a job from being saved while it writes to an SQLite database in one of its temporary directories.

Those are restored from an archive, with new inode numbers. SQLite then takes the database to have been moved: it
refuses to write, or in write-ahead mode silently leaves the new rows out of the file.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ...common.delivery import databases
from ...common.delivery.tree import Descriptor
from .enclosure import Enclosure
from .view import TEMPORARY, within

_TICKS = 0.02
"""How far the start of a process and the time of a file may be off."""


def refuse(enclosure: Enclosure) -> None:
    """The job must be frozen. A database that was only put there, to be read, does no harm."""
    devices = {os.stat(enclosure.path(path)).st_dev for path in TEMPORARY}
    for process in enclosure.members():
        for path, link in _open_for_writing(process):
            status = os.stat(link)
            if stat.S_ISREG(status.st_mode) and status.st_nlink and status.st_dev in devices:
                with Descriptor(os.open(link, os.O_RDONLY | os.O_NONBLOCK)) as file:
                    written = status.st_mtime > process.started_at + _TICKS or databases.writes_ahead(file)
                    if written and databases.has_header(file):
                        raise NodemendError(
                            f"{process.name} writes to the database {path}, and SQLite would not go on with a "
                            "restored copy; keep it outside the temporary directories"
                        )


def _open_for_writing(process: processes.Process) -> Iterator[tuple[str, str]]:
    for number in os.listdir(directory := f"/proc/{process.pid}/fd"):
        path = os.readlink(link := f"{directory}/{number}")
        if within(path, TEMPORARY) and os.lstat(link).st_mode & stat.S_IWUSR:
            yield path, link
