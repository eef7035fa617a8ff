"""A checkpointed job inside one of Slurm's, as the node's agent and the server speak of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.messages.jobs import JobSpec, JobState


@dataclass
class RunRequest(Message):
    """What should become of the job that `key` names for this user. Asking again does no harm."""

    want: Literal["run", "suspend", "cancel"]
    key: str = field(metadata={"max_length": 64})
    user: str = field(metadata={"min_length": 1, "max_length": 256})
    uid: int = field(metadata={"ge": 0, "lt": 2**32})
    spec: JobSpec
    cpus: list[int] = field(default_factory=list, metadata={"max_length": 100_000})


@dataclass
class RunState:
    job: int = 0
    state: JobState = "pending"
    reason: str = ""
    exit_code: Optional[int] = None
    here: bool = False
    """An attempt holds the asking node."""
    output: Optional[str] = None
    """The file that the command writes to, once it runs."""
    objection: str = ""
    """Why this node will not do."""
    advanced: bool = False
    """Its latest attempt left a checkpoint."""


@dataclass
class Sighting(Message):
    """What Slurm's controller shows of one job. Empty if it has no such job, or none that is on one node."""

    state: str = field(default="", metadata={"max_length": 64})
    user: str = ""
    uid: int = -1
    hosts: list[str] = field(default_factory=list)
    """Those of ours to which the inventory gives the NodeName of the job's batch host."""
    names: list[str] = field(default_factory=list)
    """Its NodeName, NodeHostName and NodeAddr."""
    addresses: list[str] = field(default_factory=list)
    """What the last resolves to."""
    trouble: str = field(default="", metadata={"max_length": 500})
    """Why there is no telling for now."""
    has_slurm: bool = True
    """False if the host that was asked lacks Slurm's commands."""


@dataclass
class Sightings(Message):
    """Answers to the server's questions, by token."""

    answers: dict[str, Sighting]
