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
import time
from collections import Counter, deque
from typing import Callable, NamedTuple, get_type_hints

from ...plugins.module_utils.errors import NodemendError, Unreachable
from ...plugins.module_utils.local_socket import at_path
from ...plugins.module_utils.records import build, to_json

log = logging.getLogger(__name__)
MAX_REQUEST = 4 << 20
MAX_CALLS_PER_USER = 256
THREADS_PER_USER = 2


class Peer(NamedTuple):
    """The process at the other end, as it was when it connected."""

    pid: int
    uid: int
    gid: int


class LocalServer:
    """The agent's socket, open to any user. Each `handler(peer, **arguments)` may block, and decides who may."""

    def __init__(self) -> None:
        self.handlers: dict[str, Callable[..., object]] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        self._waiting: dict[int, deque[tuple[socket.socket, Peer]]] = {}
        self._threads: Counter[int] = Counter()
        self._lock, self._uid = threading.Lock(), os.geteuid()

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
            try:
                self._admit(self._listener.accept()[0])
            except (OSError, RuntimeError) as error:  # Out of descriptors or threads, which is no reason to exit.
                log.warning("cannot take a local call: %s", error)
                time.sleep(1)

    def _admit(self, channel: socket.socket) -> None:
        """Queue the call behind its user's others. Slurm's hooks come from the agent's own user, and may be slow."""
        peer = Peer(*struct.unpack("iII", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)))
        with self._lock:
            calls = self._waiting.setdefault(peer.uid, deque())
            if len(calls) >= MAX_CALLS_PER_USER:
                refusal = f"you have {MAX_CALLS_PER_USER} calls waiting for the agent on this host, which is the limit"
                _reply(channel, {"error": refusal, "passing": True})
                return
            calls.append((channel, peer))
            if self._threads[peer.uid] < (MAX_CALLS_PER_USER if peer.uid == self._uid else THREADS_PER_USER):
                threading.Thread(target=self._serve_user, args=[peer.uid], daemon=True).start()
                self._threads[peer.uid] += 1

    def _serve_user(self, uid: int) -> None:
        while True:
            with self._lock:
                if not self._waiting[uid]:
                    self._threads[uid] -= 1
                    return
                channel, peer = self._waiting[uid].popleft()
            channel.settimeout(10)
            with contextlib.suppress(OSError), channel, channel.makefile("rb") as lines:
                _reply(channel, self._answer(peer, lines.readline(MAX_REQUEST + 1)))

    def _answer(self, peer: Peer, line: bytes) -> dict[str, object]:
        if len(line) > MAX_REQUEST:
            return {"error": f"the request is larger than {MAX_REQUEST >> 20} MiB"}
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


def _reply(channel: socket.socket, answer: dict[str, object]) -> None:
    with contextlib.suppress(OSError), channel:
        channel.sendall(to_json(answer).encode() + b"\n")
