"""Archives to and from the server, a piece at a time, so that a dropped link costs one piece."""

from __future__ import annotations

import hashlib
import io
import json
import math
import time
from collections.abc import Iterable, Iterator
from typing import Callable

from ....plugins.module_utils.client import Client, backoff
from ....plugins.module_utils.errors import Refused, Unreachable
from .archive import Damaged

SMALLEST_PIECE, LARGEST_PIECE = 1 << 18, 1 << 23
TIMEOUT = 30


class Line:
    """Retries for `patience` seconds. Pieces grow while they get through, and shrink when they do not."""

    def __init__(self, client: Client, patience: float, on_trouble: Callable[[str], None] = lambda _: None) -> None:
        self._client, self._patience, self._on_trouble = client, patience, on_trouble
        self._piece = SMALLEST_PIECE

    def put(self, path: str, data: bytearray) -> int:
        """Send the start of `data`. Returns how much of the archive the server has."""

        def request() -> bytes:
            piece = bytes(memoryview(data)[: self._piece])
            return self._client.send("PUT", path, piece, {"Content-Type": "application/octet-stream"}, timeout=TIMEOUT)

        return int(json.loads(self._insist(request))["received"])

    def get(self, path: str, offset: int) -> bytes:
        """The next piece; empty at the end."""

        def request() -> bytes:
            wanted = {"Range": f"bytes={offset}-{offset + self._piece - 1}"}
            return self._client.send("GET", path, headers=wanted, timeout=TIMEOUT)

        try:
            return self._insist(request)
        except Refused as refusal:
            if refusal.status != 416:
                raise
        return b""

    def _insist(self, request: Callable[[], bytes]) -> bytes:
        give_up, pauses, told = time.monotonic() + self._patience, backoff(2), False
        while True:
            try:
                answer = request()
            except (Unreachable, Refused) as error:
                # A ticket does not outlive the server that gave it, and a credential may be in mid-rotation.
                lasting = isinstance(error, Refused) and (
                    error.status != 401 or (told and math.isfinite(self._patience))
                )
                if lasting or time.monotonic() >= give_up:
                    raise
                if not told:
                    self._on_trouble(str(error))
                self._piece, told = SMALLEST_PIECE, True
                time.sleep(next(pauses))
            else:
                self._piece = min(self._piece * 2, LARGEST_PIECE)
                return answer


def upload(line: Line, path: str, archive: Callable[[], Iterable[bytes]]) -> str:
    """Send what the server lacks of an archive to `path`/SHA256, and return the checksum.

    The archive is made once for its checksum and again to be sent, so it needs no room here.
    """
    digest, size = hashlib.sha256(), 0
    for block in archive():
        digest.update(block)
        size += len(block)
    where = f"{path}/{digest.hexdigest()}?size={size}&offset="
    received = line.put(f"{where}0", bytearray())
    while received < size:
        received = _send_from(line, where, iter(archive()), received, size)
    return digest.hexdigest()


def _send_from(line: Line, where: str, blocks: Iterator[bytes], received: int, size: int) -> int:
    """Returns early if the server turns out to have less than it had, as after a power cut."""
    held, start = bytearray(), 0
    while start <= received < size:
        while len(held) < LARGEST_PIECE + received - start and (block := next(blocks, None)) is not None:
            held += block
            if start + len(held) <= received:
                start += len(held)
                held.clear()
        del held[: received - start]
        start = received
        if not held or start + len(held) > size:
            raise Damaged("the files changed while they were sent; try again when they are at rest")
        received = line.put(f"{where}{start}", held)
    return received


class Download:
    """An archive on the server, read like a file. At its end it raises Damaged unless it has its checksum."""

    def __init__(self, line: Line, path: str, sha256: str) -> None:
        self._line, self._path, self._sha256 = line, path, sha256
        self._digest, self._piece, self._next = hashlib.sha256(), io.BytesIO(), 0

    def read(self, size: int) -> bytes:
        """At most `size` bytes."""
        return self._piece.read(size) or self._advance().read(size)

    def readline(self, limit: int) -> bytes:
        """A line, or `limit` bytes of it."""
        line = self._piece.readline(limit)
        while not line.endswith(b"\n") and len(line) < limit and (more := self._advance().readline(limit - len(line))):
            line += more
        return line

    def skip(self, data: bytes) -> None:
        """The caller already has the next bytes. They still count towards the checksum."""
        ahead = self._piece.read(len(data))
        if not data.startswith(ahead):
            raise Damaged("what an earlier download left has changed")
        self._digest.update(data[len(ahead) :])
        self._next += len(data) - len(ahead)

    def _advance(self) -> io.BytesIO:
        data = self._line.get(self._path, self._next)
        if not data and self._digest.hexdigest() != self._sha256:
            raise Damaged("the files that arrived do not have their checksum")
        self._digest.update(data)
        self._piece, self._next = io.BytesIO(data), self._next + len(data)
        return self._piece
