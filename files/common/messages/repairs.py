"""The conversation between the repair runner and the server."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.messages.health import Fault

MAX_OUTPUT = 64 << 10
CUT = "nodemend: the start of this output is cut"
"""Begins the first line of an output that was longer."""
POLL_SECONDS = 20.0
Ending = Literal["ok", "failed", "timeout", "interrupted"]


@dataclass
class RunnerPoll(Message):
    """Asks for work. A repair that the server gave out and `known` lacks never arrived, and is taken back."""

    known: list[int] = field(default_factory=list, metadata={"max_length": 100_000})


@dataclass
class RepairOrder(Message):
    """Names a node and an entry of the policy. `playbook` only shows whether both sides have the same policy."""

    id: int
    node: str
    ladder: str
    index: int
    playbook: str
    fault: Fault


@dataclass
class Confirmation(Message):
    """Asks whether a disruptive playbook may begin now. It will have been ended within `seconds`."""

    id: int = field(metadata={"ge": 1, "lt": 2**53})
    seconds: float = field(metadata={"ge": 0, "lt": 2**31})


@dataclass
class RepairResult(Message):
    """How the playbook ended. Whether it helped is for the node's check to say."""

    id: int = field(metadata={"ge": 1, "lt": 2**53})
    status: Ending
    detail: str = field(default="", metadata={"max_length": 1024})
    output: str = field(default="", metadata={"max_length": MAX_OUTPUT})
