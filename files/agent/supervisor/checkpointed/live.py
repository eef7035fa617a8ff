"""Passes what a checkpointed job writes to its output files on to the real ones, while it runs."""

from __future__ import annotations

import contextlib
import mmap
import os
import time

from .....plugins.module_utils.messages.jobs import JobSpec
from ....common import job_files
from ....common.delivery import content
from ....common.delivery.tree import Descriptor
from ....common.live_output import Mirror
from ...checkpoints.enclosure import Enclosure
from ...checkpoints.view import within

_LOOK_EVERY = 0.25


class LiveOutput:
    """Only bytes that were written before the server last confirmed the attempt go out.

    So a node that is cut off, and runs on, changes no file that anyone sees.
    """

    def __init__(self, enclosure: Enclosure, paths: list[str], spec: JobSpec, restored: bool) -> None:
        self._enclosure, self.paths = enclosure, paths
        self._umask, self._append = spec.umask, spec.open_mode == "append"
        self._times = memoryview(mmap.mmap(-1, 16)).cast("d")
        """When the server was last heard, and whether the job took the files for its own. Forks share them."""
        self._times[1] = restored

    def confirm(self) -> None:
        self._times[0] = time.monotonic()

    def follow(self, *, once: bool = False) -> None:
        """In a process of its own. With `once`, all goes out now."""
        mirrors = self._open()
        while mirrors:
            sizes, looked = {mirror: os.fstat(mirror.source).st_size for mirror in mirrors}, time.monotonic()
            time.sleep(0 if once else _LOOK_EVERY)
            if once or self._times[0] > looked:
                mirrors = [mirror for mirror in mirrors if mirror.follow(sizes[mirror]) and not once]

    def _open(self) -> list[Mirror]:
        view, mirrors, fresh = self._enclosure.view, [], not self._times[1]
        with Descriptor(os.open(self._enclosure.path("/"), os.O_PATH)) as root:
            view.account.become()
            os.umask(self._umask)
            claims = job_files.claims(view.volume)
            parts = {top: part for part, top in job_files.parts(view.volume, view.directory).items()}
            for path in self.paths:
                with contextlib.suppress(OSError, ValueError):
                    top = max((top for top in parts if within(path, [top])), key=len)
                    key = parts[top], os.path.relpath(path, top)
                    source = os.open(path[1:], os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=root)
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    real = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                    mirror, claim = Mirror(source, real, claims, key), claims.all.get(key)
                    if fresh and not self._append:
                        mirror.follow(0, exactly=True)
                    status = os.fstat(real)
                    begun = fresh and content.shared_length(source, real, status.st_size) == status.st_size
                    if begun or not status.st_size or (claim and claim.holds(real)):
                        mirror.claim()
                        mirrors.append(mirror)
        self._times[1] = True
        return mirrors
