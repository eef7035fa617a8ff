"""The connection between the agent and one attempt's supervisor: a Unix socket in the attempt's directory."""

from __future__ import annotations

import contextlib
import json
import socket
from dataclasses import dataclass, field
from typing import Optional, TypeVar, get_args

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.messages.checkpoints import STAGES, STEPS, Progress, SetbackKind
from ...plugins.module_utils.records import build, to_json
from ..common.messages.agent import AttemptOrder, AttemptStatus, Event, Outcome, Phase
from .clock import Moment

T = TypeVar("T")
SOCKET, OUTPUT, STATE_FILE = "socket", "output", "standing.json"
HEARTBEAT_FILE = "pulse"
"""A file whose time stamp, on the monotonic clock, says until when somebody sends the node's heartbeats."""
LOCAL_JOBS = 2**52
"""Ids from here on are the agent's own jobs, of which the queue knows nothing."""


@dataclass
class AgentMessage:
    """What the agent sends: an order, or none when the server has the result and the supervisor may exit."""

    order: Optional[AttemptOrder] = None
    abort: str = ""
    """With an order: why the job must be killed at once, and fail."""


@dataclass
class Share:
    """What a job has a right to on its node."""

    whole_node: bool
    scratch: int


@dataclass
class SupervisorState:
    """What the supervisor sends on connecting and at every change. The last one is also kept in a file."""

    status: AttemptStatus
    pid: int = 0
    output_size: int = field(default=0, metadata={"ge": 0})
    events: list[Event] = field(default_factory=list)
    survivors: list[tuple[int, int]] = field(default_factory=list)
    """PID and start time of each process that outlived SIGKILL."""
    ended: Optional[Moment] = None
    share: Optional[Share] = None
    aborted: bool = False
    """It was killed for hurting its neighbours."""

    def __post_init__(self) -> None:
        """Put known words for those of a newer release, since the server refuses a report with an unknown one."""
        status = self.status
        if status.phase not in get_args(Phase):
            status.phase = "running"
        if status.outcome not in get_args(Outcome) and (status.outcome or status.phase == "ended"):
            status.outcome = "lost" if status.exit_code is None else "exited"
        progress = status.progress
        if progress.done not in STAGES or (progress.round and progress.round.done not in (None, *STEPS)):
            status.progress = Progress()
        if progress.setback not in get_args(SetbackKind):
            progress.setback = None


class Link:
    """One end of the connection, which carries lines of JSON. After a failure the agent connects again."""

    def __init__(self, channel: socket.socket, timeout: float) -> None:
        channel.settimeout(timeout)
        self.channel = channel
        self._partial = b""

    def send(self, message: object) -> None:
        """Send a message. A failure closes the connection for both sides."""
        try:
            self.channel.sendall(to_json(message).encode() + b"\n")
        except OSError:
            with contextlib.suppress(OSError):
                self.channel.shutdown(socket.SHUT_RDWR)

    def receive(self, kind: type[T]) -> list[T] | None:
        """The messages that have arrived, less any that cannot be read, or None once the connection is closed."""
        try:
            data = self.channel.recv(1 << 18)
        except OSError:
            return None
        *lines, self._partial = (self._partial + data).split(b"\n")
        messages = []
        for line in lines:
            with contextlib.suppress(NodemendError, ValueError):
                messages.append(build(kind, json.loads(line), strict=False))
        return messages if data else None
