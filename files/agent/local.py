"""Answers programs on this host. The kernel says who each one is."""

from __future__ import annotations

import contextlib
import inspect
import json
import logging
import os
import socket
import struct
import threading
from collections import Counter
from typing import Callable, NamedTuple, get_type_hints

from ...plugins.module_utils.errors import NodemendError, Unreachable
from ...plugins.module_utils.local_socket import at_path
from ...plugins.module_utils.records import build, to_json

log = logging.getLogger(__name__)
MAX_REQUEST = 4 << 20
MAX_CALLS_PER_USER = 256


class Peer(NamedTuple):
    """The process at the other end, as it was when it connected."""

    pid: int
    uid: int
    gid: int


class LocalServer:
    """The agent's socket, open to any user. Each `handler(peer, **arguments)` has a thread, and decides who may."""

    def __init__(self) -> None:
        self.handlers: dict[str, Callable[..., object]] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        self._calls: Counter[int] = Counter()
        self._lock = threading.Lock()

    def listen(self, path: str) -> None:
        """Take the path over."""
        os.makedirs(os.path.dirname(path), mode=0o755, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        at_path(self._listener.bind, path)
        os.chmod(path, 0o666)
        self._listener.listen(1024)

    def serve(self) -> None:
        """Answer for ever."""
        while True:
            channel, _ = self._listener.accept()
            peer = Peer(*struct.unpack("iII", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)))
            with self._lock:
                if self._calls[peer.uid] >= MAX_CALLS_PER_USER:
                    channel.close()
                    continue
                self._calls[peer.uid] += 1
            threading.Thread(target=self._converse, args=(channel, peer), daemon=True).start()

    def _converse(self, channel: socket.socket, peer: Peer) -> None:
        channel.settimeout(10)
        with contextlib.suppress(OSError), channel, channel.makefile("rb") as lines:
            channel.sendall(to_json(self._answer(peer, lines.readline(MAX_REQUEST))).encode() + b"\n")
        with self._lock:
            self._calls[peer.uid] -= 1

    def _answer(self, peer: Peer, line: bytes) -> dict[str, object]:
        try:
            message = json.loads(line)
            name, arguments = message["request"], message["arguments"]
            if name not in self.handlers:
                return {"error": f"the agent on this host does not answer {name!r} requests"}
            inspect.signature(self.handlers[name]).bind(peer, **arguments)
            hints = get_type_hints(self.handlers[name])
            arguments = {key: build(hints.get(key, object), value, key) for key, value in arguments.items()}
        except (NodemendError, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            return {"error": f"the agent cannot read the request: {error}"}
        try:
            return {"result": self.handlers[name](peer, **arguments)}
        except NodemendError as error:
            return {"error": str(error), "passing": isinstance(error, Unreachable)}
        except Exception:
            log.exception("a %s request failed", name)
            return {"error": "the agent failed on this request; its log says why"}
