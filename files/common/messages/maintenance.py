"""Maintenance windows under Slurm, and a node's hardware, as the agent and the server speak of them."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....plugins.module_utils.messages import Message

OURS = "nodemend-"
"""Starts the name of each reservation that stands for one of our windows."""
MAX_RESERVATIONS = 32
LEAVE_AHEAD = 600
"""Checkpointed jobs leave a node this many seconds before its window."""


@dataclass
class Reservation(Message):
    """One of Slurm's with the flag MAINT. Its times are dates, and `nodes` are in Slurm's names."""

    name: str
    start: float
    end: float
    nodes: str = ""


@dataclass
class SlurmStatus(Message):
    """The node's name in Slurm, and the reservations that an admin has made for it."""

    node: str = ""
    reservations: list[Reservation] = field(default_factory=list)


@dataclass
class Hardware(Message):
    """What a node had when its agent started. `model` names the machine and its processor."""

    model: str = ""
    threads: int = 0
    memory: int = 0
    gpus: int = 0
