"""One archive's file while it arrives."""

import hashlib
import os
import threading
from pathlib import Path

from ....plugins.module_utils.durable import sync
from ....plugins.module_utils.errors import Refused


class Intake:
    """Its methods block, so call them in a thread. Pieces may be repeated, and may come from two senders at once."""

    def __init__(self, path: Path, sha256: str, size: int) -> None:
        self._path, self._sha256, self._size = path, sha256, size
        self._lock = threading.Lock()
        self._digest: hashlib._Hash | None = None
        self._received = 0

    def add(self, offset: int, batch: list[bytes]) -> None:
        """Keep what goes on from the end of the file."""
        with self._lock:
            digest = self._catch_up()
            # Should a write fail half-way, the file is read afresh.
            self._digest = None
            # Not appended: a deposed leader may still write the same bytes to the same file.
            with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(self._received)
                for data in batch:
                    if offset <= self._received and (fresh := memoryview(data)[self._received - offset :]):
                        file.write(fresh)
                        digest.update(fresh)
                        self._received += len(fresh)
                    offset += len(data)
            self._digest = digest

    def settle(self) -> int:
        """How much is on the disk. That is the whole size only if the checksum is right.

        Syncing each piece keeps gigabytes from piling up in the cache, where they would hold up the database's commits.
        """
        with self._lock:
            digest = self._catch_up()
            if self._received >= self._size and (self._received, digest.hexdigest()) != (self._size, self._sha256):
                self._path.unlink()
                self._digest = None
                raise Refused(422, "what arrived does not have its checksum; were the files changed meanwhile?")
            sync(self._path)
            if self._received == self._size:
                sync(self._path.parent)
            return self._received

    def _catch_up(self) -> "hashlib._Hash":
        if self._digest is None:
            with open(os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
                self._digest, self._received = hashlib.file_digest(file, "sha256"), file.tell()
        return self._digest
