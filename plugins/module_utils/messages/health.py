"""What a node says about its health."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from . import Message

Status = Literal["pass", "warn", "fail", "unknown"]


@dataclass
class CheckResult(Message):
    """The latest outcome of one check."""

    name: str
    status: Status
    message: str
    measurements: dict[str, float] = field(default_factory=dict)


@dataclass
class Fault(Message):
    """A lasting condition that gates a node. It carries the name of the check that found it."""

    name: str
    kind: str
    message: str
    facts: dict[str, str] = field(default_factory=dict)
    """What a repair needs to know, such as `path` or `service`."""
    held: bool = False
    """Passing does not lift it; an operator or a repair must clear it."""

    @property
    def users_doing(self) -> bool:
        """Whether it is a disk that a user's files fill. That keeps new jobs away, but the node is not sick."""
        return self.kind == "disk" and "owner" in self.facts

    @property
    def jobs(self) -> list[str]:
        """The running jobs that fill the disk. Their files go with them, so nothing is to be repaired."""
        return self.facts["job"].split(",") if self.users_doing and "job" in self.facts else []


@dataclass
class Health(Message):
    """A node is healthy when it has been swept in this boot and has no fault."""

    swept: bool = False
    faults: list[Fault] = field(default_factory=list)
    results: list[CheckResult] = field(default_factory=list)
