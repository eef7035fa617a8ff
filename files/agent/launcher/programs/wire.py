"""The launcher's protocol: each side proves that it has the job's key, then both exchange frames."""

from __future__ import annotations

import contextlib
import hmac
import os
import selectors
import socket
import struct
import threading
from collections.abc import Iterator
from typing import Callable

REQUEST, STDIN, STDOUT, STDERR, EXIT, HELLO, READY, START, SIGNAL, END = range(10)
NONCE = 16
PROOF = 32
MAX_STRANGERS = 128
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


def connect(address: str, port: int, key: str, name: str) -> Channel:
    """A channel to the `Entrance` of that name."""
    connection, nonce = socket.create_connection((address, port)), os.urandom(NONCE)
    connection.sendall(proof(key, "client", name, connection.recv(NONCE, socket.MSG_WAITALL)) + nonce)
    if not hmac.compare_digest(connection.recv(PROOF, socket.MSG_WAITALL), proof(key, "daemon", name, nonce)):
        connection.close()
        raise PermissionError(0, "what listens there is not this job's")
    return Channel(connection)


class Entrance:
    """Hands `admit` the connections that prove themselves. The others cost no process, and the oldest makes room.

    What it registers with the selector has a function as its data, to be called when it is readable.
    """

    def __init__(
        self,
        selector: selectors.BaseSelector,
        listener: socket.socket,
        key: str,
        name: str,
        admit: Callable[[socket.socket], None],
        expected: int = 0,
    ) -> None:
        self._selector, self._listener, self._key, self._name, self._admit = selector, listener, key, name, admit
        self._strangers: dict[socket.socket, tuple[bytes, bytearray]] = {}
        self._room = MAX_STRANGERS + expected
        listener.setblocking(False)
        selector.register(listener, selectors.EVENT_READ, self._greet)

    def sockets(self) -> list[socket.socket]:
        """All that it holds."""
        return [self._listener, *self._strangers]

    def close(self) -> None:
        """Admit no more."""
        for each in self.sockets():
            self._selector.unregister(each)
            each.close()

    def _greet(self) -> None:
        if len(self._strangers) >= self._room:
            self._forget(next(iter(self._strangers))).close()
        with contextlib.suppress(OSError):
            connection, _ = self._listener.accept()
            nonce = os.urandom(NONCE)
            self._strangers[connection] = nonce, bytearray()
            self._selector.register(connection, selectors.EVENT_READ, lambda: self._hear(connection))
            connection.sendall(nonce)

    def _hear(self, connection: socket.socket) -> None:
        if connection not in self._strangers:
            return
        (nonce, answer), data = self._strangers[connection], b""
        with contextlib.suppress(OSError):
            data = connection.recv(PROOF + NONCE - len(answer))
        answer += data
        if data and len(answer) < PROOF + NONCE:
            return
        self._forget(connection)
        if data and hmac.compare_digest(answer[:PROOF], proof(self._key, "client", self._name, nonce)):
            with contextlib.suppress(OSError):
                connection.sendall(proof(self._key, "daemon", self._name, bytes(answer[PROOF:])))
            self._admit(connection)
        else:
            connection.close()

    def _forget(self, connection: socket.socket) -> socket.socket:
        del self._strangers[connection]
        self._selector.unregister(connection)
        return connection


class Channel:
    """One connection. Any thread may send."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection = connection
        self._received = bytearray()
        self._sending = threading.Lock()

    def send(self, kind: int, payload: bytes = b"") -> None:
        with self._sending:
            self.connection.sendall(_HEADER.pack(kind, len(payload)) + payload)

    def receive(self) -> list[tuple[int, bytes]] | None:
        """The frames that one read completes, or None when the other side is gone."""
        try:
            data = self.connection.recv(1 << 18)
        except OSError:
            return None
        self._received += data
        frames = []
        while len(self._received) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._received)
            if len(self._received) < (end := _HEADER.size + size):
                break
            frames.append((kind, bytes(self._received[_HEADER.size : end])))
            del self._received[:end]
        return frames if data else None

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Ends when the other side is gone."""
        while (frames := self.receive()) is not None:
            yield from frames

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
