"""Notes what a real file was when a job first wrote to it, which an overlay does not record.

Only so can the delivery tell the job's lines from those that others have added since.
"""

from __future__ import annotations

import contextlib
import os
import select
import stat
import struct
import time
from typing import NoReturn

from ...common.delivery.changes import Sighting, tail_of
from ...common.delivery.tree import Descriptor, Tree, path_of, unless_absent
from ...common.delivery.versions import Version, join
from .. import kernel
from .account import Account
from .layers import Layers, entry_of, note, read_attributes

REFRESH_EVERY = 0.25
_EVENT = struct.Struct("iIII")


class Watch:
    """Runs as root. It follows only the directories that show a real one, for in the others nothing is copied."""

    def __init__(self, layers: Layers, account: Account) -> None:
        self._layers, self._account, self._inotify = layers, account, -1
        self._uppers = {place: Tree(upper) for place, upper in layers.uppers().items()}
        self._watched: dict[int, tuple[str, str]] = {}

    def once(self) -> None:
        for place in self._uppers:
            self._scan(place, "")

    def for_ever(self) -> NoReturn:
        """It also keeps the job's view of the real directories fresh."""
        # A node has only so many. Without one, files are noted later, and a conflict is likelier.
        with contextlib.suppress(OSError):
            self._inotify = kernel.new_inotify()
        with self._layers.locked():
            self.once()
        due = 0.0
        while True:
            if time.monotonic() >= due:
                self._layers.refresh()
                due = time.monotonic() + REFRESH_EVERY
            if self._inotify < 0:
                time.sleep(REFRESH_EVERY)
                with self._layers.locked():
                    self.once()
            elif select.select([self._inotify], [], [], REFRESH_EVERY)[0]:
                with self._layers.locked():
                    self._take(os.read(self._inotify, 1 << 16))

    def _take(self, events: bytes) -> None:
        start = 0
        while start < len(events):
            watch, _, _, length = _EVENT.unpack_from(events, start)
            start += _EVENT.size + length
            if watch < 0:
                self.once()
            elif length and watch in self._watched:
                place, directory = self._watched[watch]
                self._look(place, join(directory, os.fsdecode(events[start - length : start].rstrip(b"\0"))))

    def _scan(self, place: str, directory: str) -> None:
        upper = self._uppers[place]
        with unless_absent():
            with contextlib.suppress(OSError):
                watch = kernel.watch_new_names(self._inotify, path_of(upper.directory(directory)))
                self._watched[watch] = place, directory
            for last in upper.listing(directory):
                self._look(place, join(directory, last))

    def _look(self, place: str, name: str) -> None:
        upper, path = self._uppers[place], f"{place}/{name}"
        with unless_absent():
            upper.forget()
            directory, last = upper.at(name)
            status = os.lstat(held := f"{path_of(directory)}/{last}")
            entry = entry_of(path, held, status)
            if not entry.seen and stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR):
                with contextlib.suppress(PermissionError):
                    note(held, path, self._sight(path, kernel.birth_time(held)))
            if entry.kind == "directory":
                self._scan(place, name)

    def _sight(self, path: str, copied: int) -> Sighting:
        with self._account.acting(), unless_absent(), Descriptor(os.open(path, os.O_PATH | os.O_NOFOLLOW)) as file:
            status = os.fstat(file)
            real = Version.of(status, read_attributes(path_of(file), status))
            seen = Sighting(real, status.st_ctime_ns, status.st_ctime_ns < copied)
            if stat.S_ISREG(status.st_mode):
                with contextlib.suppress(PermissionError), open(path_of(file), "rb") as opened:
                    return seen._replace(tail=tail_of(opened.fileno(), status.st_size))
            return seen
        return Sighting(None)
