"""The launcher's protocol: each side proves that it has the job's key, then both exchange frames."""

from __future__ import annotations

import contextlib
import hmac
import os
import socket
import struct
import threading
from collections.abc import Iterator

REQUEST, STDIN, STDOUT, STDERR, EXIT = range(5)
NONCE = 16
PROOF = 32
_HEADER = struct.Struct("!BI")


def proof(key: str, side: str, host: str, nonce: bytes) -> bytes:
    """It names the side and the host, so whoever overhears or relays it can use it nowhere else."""
    return hmac.digest(key.encode(), f"{side} {host} ".encode() + nonce, "sha256")


def shell_status(code: int) -> int:
    """Python's exit code as a shell reports it."""
    return 128 - code if code < 0 else code


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


class Channel:
    """One connection. Any thread may send."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self.reader = connection.makefile("rb")
        self._sending = threading.Lock()

    def send(self, kind: int, payload: bytes) -> None:
        with self._sending:
            self.connection.sendall(_HEADER.pack(kind, len(payload)) + payload)

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Ends when the other side is gone."""
        with contextlib.suppress(OSError):
            while len(header := self.reader.read(_HEADER.size)) == _HEADER.size:
                kind, size = _HEADER.unpack(header)
                yield kind, self.reader.read(size)

    def forward(self, descriptor: int, kind: int) -> threading.Thread:
        """Send all that can be read from the descriptor, then an empty frame, in the background."""

        def pump() -> None:
            with contextlib.suppress(OSError):
                while data := os.read(descriptor, 1 << 16):
                    self.send(kind, data)
            with contextlib.suppress(OSError):
                self.send(kind, b"")

        thread = threading.Thread(target=pump, daemon=True)
        thread.start()
        return thread
