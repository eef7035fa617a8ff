"""What a delivery writes down before it acts, where the files alone would not tell the next one what happened."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import format_duration
from . import content

PATIENCE = 3600
"""How long a delivery waits for another."""


class Journal:
    """Lines of JSON, in a file that nobody else has locked. Each entry starts with its kind.

    Deliveries to different directories share the file, each under its own `scope`.
    """

    def __init__(self, file: int, scope: str = "") -> None:
        self._file, self.scope = file, scope

    def within(self, scope: str) -> Journal:
        return Journal(self._file, scope)

    def entries(self, *kinds: str) -> Iterator[list[Any]]:
        """Oldest first. One that a kill cut short was never acted on."""
        starts = tuple(f'["{self.scope}{kind}",'.encode() for kind in kinds)
        for line in b"".join(content.blocks(self._file, 0, os.fstat(self._file).st_size)).splitlines():
            if line.startswith(starts):
                with contextlib.suppress(ValueError):
                    kind, *rest = json.loads(line)
                    yield [kind.removeprefix(self.scope), *rest]

    def add(self, entries: Iterable[Sequence[object]], *, durable: bool = True) -> None:
        if lines := "".join(f"\n{json.dumps([f'{self.scope}{kind}', *rest])}" for kind, *rest in entries):
            content.write(self._file, lines.encode())
            if durable:
                os.fsync(self._file)


@contextlib.contextmanager
def opened(path: str, scope: str = "") -> Iterator[Journal]:
    """Waits until no other delivery has it."""
    file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        lock(file, path)
        yield Journal(file, scope)
    finally:
        os.close(file)


def lock(file: int, path: str) -> None:
    """Until the file is closed. It polls, because a blocked NFS client may sleep for 30 s between its own tries."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < PATIENCE:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(random.uniform(0, min(0.5, 0.005 + waited / 10)))
            continue
        except OSError as error:
            # A file system that is mounted without locks must still get its results.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
                raise
        return
    raise NodemendError(f"another delivery has held {path} for {format_duration(PATIENCE)}")
