"""Shows the small files of a job's layers in the job storage, and hands the job what its user puts there."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterator
from typing import NoReturn

from ...common import job_files
from ...common.delivery import content, names
from ...common.delivery.tree import Tree
from ...common.delivery.versions import split
from .enclosure import Enclosure
from .layers import Layers
from .view import VAULT, within

EVERY = 1.0
LARGEST, MOST = 16 << 20, 1000
"""Only files up to this size are shown, and only so many: those that were written last."""
_SHARE_OF_TIME = 0.05
_UNSEEN = None, None


class Preview:
    """Runs as root."""

    def __init__(self, enclosure: Enclosure, layers: Layers, outputs: Collection[str] = ()) -> None:
        self._view, self._layers, self._caches = enclosure.view, layers, layers.privacy.caches
        self._outputs = [path for path in outputs if within(path, [self._view.directory])]
        """Shown at any size, since `nodemend logs` reads them there."""
        self._begun = enclosure.path(f"{VAULT}/preview")
        self._files = Tree(enclosure.path("/"))
        self._shown: dict[str, tuple[object, object]] = {}
        """The stamps of the job's file and of its copy, by the job's path."""
        self._spoiled: set[str] = set()
        """Those whose copies could not be written or removed. Whatever these hold, it is not the user's."""
        self._work = os.path.join(self._view.volume, job_files.WORK)

    def for_ever(self) -> NoReturn:
        # What an earlier process of this kind left must not be taken for the user's.
        if os.path.exists(self._begun):
            with self._view.account.acting():
                self._shown = {path: (None, stamp) for path, stamp in self._in_directory()}
        os.makedirs(self._begun, exist_ok=True)
        while True:
            began = time.monotonic()
            paths = [path for path, entry in self._layers.entries().items() if entry.kind == "file"]
            with self._view.account.acting():
                put = [path for path, stamp in self._in_directory() if stamp != self._shown.get(path, _UNSEEN)[1]]
            for path in (path for path in put if path not in self._spoiled):
                with self._layers.locked(), self._view.account.acting(), contextlib.suppress(OSError):
                    self._hand_over(path)
            with self._view.account.acting():
                self._show([path for path in (*paths, *put) if not names.in_cache(path, self._caches)])
            time.sleep(max(EVERY, (time.monotonic() - began) / _SHARE_OF_TIME))

    def _copy_of(self, path: str) -> str:
        if self._view.in_place and path.startswith(f"{self._view.directory}/"):
            return self._work + path[len(self._view.directory) :]
        return os.path.join(self._view.volume, job_files.OUTSIDE, job_files.WORK) + path

    def _in_directory(self) -> Iterator[tuple[str, object]]:
        """The files in the directory that `nodemend job` names, by the job's path for them."""
        with Tree(self._work) as work:
            for name, status in work.walk() if self._view.in_place else ():
                if stat.S_ISREG(status.st_mode):
                    yield f"{self._view.directory}/{name}", _stamp(status)

    def _hand_over(self, path: str) -> None:
        with open(self._copy_of(path), "rb") as put:
            status = os.fstat(put.fileno())
            self._shown[path] = None, _stamp(status)
            self._make_directory(split(path[1:])[0])
            directory, last = self._files.at(path[1:])
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(last, flags, stat.S_IMODE(status.st_mode), dir_fd=directory), "wb") as file:
                content.copy(put.fileno(), file.fileno(), status.st_size)

    def _make_directory(self, name: str) -> None:
        if not self._files.status(name):
            self._make_directory(split(name)[0])
            directory, last = self._files.at(name)
            os.mkdir(last, dir_fd=directory)

    def _show(self, paths: list[str]) -> None:
        found = {}
        self._files.forget()
        for path in paths:
            with contextlib.suppress(OSError):
                if stat.S_ISREG((status := self._files.present(path[1:])).st_mode):
                    found[path] = status
        small = (path for path, status in found.items() if status.st_size <= LARGEST)
        wanted = {*sorted(small, key=lambda path: found[path].st_mtime_ns)[-MOST:], *(found.keys() & self._outputs)}
        for path in {*self._shown, *self._spoiled} - wanted:
            with self._changing(path) as free, contextlib.suppress(FileNotFoundError):
                self._shown.pop(path, None)
                if free:
                    os.unlink(self._copy_of(path))
        for path in wanted:
            if _stamp(found[path]) != self._shown.get(path, _UNSEEN)[0] or path in self._spoiled:
                with self._changing(path) as free:
                    if free:
                        self._update(path, found[path])
        # So `fetch` can tell that there were private writes, also if none is small enough to be shown.
        for path in [path for path in paths if not self._copy_of(path).startswith(self._work)][:1]:
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(self._copy_of(path)), 0o700, exist_ok=True)
        self._files.forget()

    @contextlib.contextmanager
    def _changing(self, path: str) -> Iterator[bool]:
        """Yields whether its copy may be changed. One that the user has just changed is theirs to hand over."""
        free, copy = True, self._copy_of(path)
        if copy.startswith(self._work) and path not in self._spoiled:
            with contextlib.suppress(OSError):
                free = _stamp(os.lstat(copy)) == self._shown.get(path, _UNSEEN)[1]
        self._spoiled.add(path)
        with contextlib.suppress(OSError):
            yield free
            self._spoiled.remove(path)

    def _update(self, path: str, status: os.stat_result) -> None:
        """In place, so that `tail -f` follows it."""
        os.makedirs(os.path.dirname(copy := self._copy_of(path)), 0o700, exist_ok=True)
        with self._files.open(path[1:]) as source, open(os.open(copy, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as file:
            start = max(min(status.st_size, os.fstat(file.fileno()).st_size) - LARGEST, 0)
            file.truncate(file.seek(content.shared_length(source, file.fileno(), status.st_size, start)))
            for block in content.blocks(source, file.tell(), status.st_size):
                content.write(file.fileno(), block)
            os.fsync(file.fileno())
            self._shown[path] = _stamp(status), _stamp(os.fstat(file.fileno()))


def _stamp(status: os.stat_result) -> object:
    return status.st_size, status.st_mtime_ns, status.st_ino
