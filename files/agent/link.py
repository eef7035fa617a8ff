"""The line between the agent and one attempt's supervisor: a Unix socket in the attempt's directory."""

from __future__ import annotations

import contextlib
import json
import socket
from dataclasses import dataclass, field
from typing import Optional, TypeVar

from ...plugins.module_utils.records import build, to_json
from ..common.messages.agent import AttemptOrder, AttemptStatus, Event
from .clock import Moment

T = TypeVar("T")
SOCKET, OUTPUT, STANDING = "socket", "output", "standing.json"
PULSE = "pulse"
"""A file in the state directory. Its time stamp, on the monotonic clock, says until when the node is spoken for."""
LOCAL_JOBS = 2**52
"""Ids from here on are the agent's own jobs, of which the queue knows nothing."""


@dataclass
class Word:
    """From the agent. With no order, it says that the server has the result and the supervisor may go."""

    order: Optional[AttemptOrder] = None


@dataclass
class Standing:
    """From the supervisor: on connecting, and at every change. The last one is also kept in a file."""

    status: AttemptStatus
    pid: int = 0
    output_size: int = 0
    events: list[Event] = field(default_factory=list)
    survivors: list[list[int]] = field(default_factory=list)
    """PID and start time of each process that outlived SIGKILL."""
    ended: Optional[Moment] = None


class Link:
    """Lines of JSON. A side that cannot get its word through hangs up, and the agent calls again."""

    def __init__(self, channel: socket.socket, timeout: float) -> None:
        channel.settimeout(timeout)
        self.channel = channel
        self._partial = b""

    def send(self, message: object) -> None:
        """A failure shows as the end of the line, to both sides."""
        try:
            self.channel.sendall(to_json(message).encode() + b"\n")
        except OSError:
            with contextlib.suppress(OSError):
                self.channel.shutdown(socket.SHUT_RDWR)

    def receive(self, kind: type[T]) -> list[T] | None:
        """What has arrived, or None at the end of the line."""
        try:
            data = self.channel.recv(1 << 18)
        except OSError:
            return None
        *lines, self._partial = (self._partial + data).split(b"\n")
        return [build(kind, json.loads(line), strict=False) for line in lines] if data else None
