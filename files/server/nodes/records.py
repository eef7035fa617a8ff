"""What the server knows of a host that runs an agent."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final, Literal

from ....plugins.module_utils.messages.checkpoints import Abilities, StorageStatus
from ....plugins.module_utils.messages.health import CheckResult, Fault
from ...common.messages.agent import NodeStatus
from ...common.messages.maintenance import MAX_RESERVATIONS, Hardware, SlurmStatus

State = Literal["ready", "gated", "drained", "down"]
LATEST = 1e11
"""No date that can be written is later."""


@dataclass(frozen=True)
class Drain:
    """An operator's word, which only an operator lifts."""

    reason: str
    by: str
    time: float

    def joined(self, later: "Drain") -> "Drain":
        """Both operators' words. One that it has already adds nothing, so that a request may be repeated."""
        if f"; {later.reason}; " in f"; {self.reason}; ":
            return self
        by = ", ".join(dict.fromkeys([*self.by.split(", "), later.by]))
        return Drain(f"{self.reason}; {later.reason}", by, self.time)


@dataclass(frozen=True, order=True)
class Window:
    """A time of maintenance, between two dates."""

    start: float
    end: float
    reason: str
    by: str

    def __str__(self) -> str:
        start, end = (time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(each)) for each in (self.start, self.end))
        return f"maintenance from {start} until {end}: {self.reason}"


@dataclass(frozen=True)
class Record:
    """The part of a node that outlives a restart of the server."""

    status: NodeStatus | None = None
    """It has the checks' results only while the node is down: they change with every sweep."""
    boot_id: str = ""
    drain: Drain | None = None
    windows: list[Window] = field(default_factory=list)
    """Those that operators have planned, until they end."""
    slurm: SlurmStatus | None = None
    """As last reported. Slurm's controller may be away for the whole of an admin's window."""
    maintenance: Window | None = None
    """The window that it is in."""
    holds: dict[str, str] = field(default_factory=dict)
    """Why automation keeps jobs away, by subject."""
    silent: bool = False
    """Nothing on the node has been heard by its deadline."""
    agent_away: str = ""
    """Why the agent is not polling, when that is known to be no failure of the node."""
    fenced: bool = False
    troubled_since: float | None = None
    last_seen: float | None = None
    """As of when it fell silent."""
    strays: list[int] = field(default_factory=list)
    """The jobs that were given up while it was silent, until it is fenced or its agent has them no more."""


@dataclass(frozen=True)
class Extras:
    """What the server reads of `NodeStatus.extras`."""

    checkpoints: Abilities | None = None
    storage: StorageStatus | None = None
    cleared: list[str] = field(default_factory=list)
    slurm: SlurmStatus | None = None
    hardware: Hardware | None = None
    kept: dict[str, str] = field(default_factory=dict)
    """The files of a stateless node's agent that must outlast a reboot, by name."""


@dataclass
class Session:
    """A run of the agent, in conversation with this run of the server."""

    id: str = ""
    sequence: int = -1
    leaving: bool = False
    polling: bool = False
    last_poll: object = None


@dataclass(eq=False)
class Node:
    """Only `Nodes.update` changes the record. A host that has left the cluster has no duties."""

    name: str
    record: Final[Record]
    duties: frozenset[str] = frozenset()
    extras: Extras = field(default_factory=Extras)
    checks: list[CheckResult] = field(default_factory=list)
    session: Session = field(default_factory=Session)
    last_seen: float | None = None
    version: int = 0

    @property
    def compute(self) -> bool:
        return "compute" in self.duties

    @property
    def gates(self) -> list[Fault]:
        """What the checks have found that keeps jobs away. In observe mode nothing does."""
        status = self.record.status
        return status.health.faults if status and not status.observing else []

    @property
    def faults(self) -> list[Fault]:
        """The gates that mean that the node is sick."""
        return [fault for fault in self.gates if not fault.users_doing]

    @property
    def drained(self) -> bool:
        """Whether a person has it in hand, by a drain or in a window."""
        return bool(self.record.drain or self.record.maintenance)

    @property
    def windows(self) -> list[Window]:
        """Ours and those of Slurm's admins, the earliest first."""
        reserved = self.record.slurm.reservations[:MAX_RESERVATIONS] if self.record.slurm and self.under_slurm else ()
        sound = (each for each in reserved if 0 < each.start < each.end < LATEST)
        theirs = (Window(each.start, each.end, f"Slurm's reservation {each.name[:200]}", "Slurm") for each in sound)
        return sorted([*self.record.windows, *theirs])

    def next_window(self, date: float) -> Window | None:
        """The one that it is in, or else the next."""
        return next((each for each in self.windows if date < each.end), None)

    @property
    def lost(self) -> bool:
        """Whether it is silent, and not because somebody stopped its agent."""
        return self.record.silent and not self.record.agent_away

    @property
    def unheard(self) -> bool:
        """Whether its state is only what it was before the server started. It may have died since."""
        return not self.session.id and self.state != "down"

    @property
    def under_slurm(self) -> bool:
        return self.record.status is not None and self.record.status.capacity.scheduler == "slurm"

    @property
    def state(self) -> State:
        """The first that holds of down, drained, gated and ready."""
        return next(self._conditions())[0]

    @property
    def reason(self) -> str:
        """All that keeps jobs away."""
        return "; ".join(reason for _, reason in self._conditions() if reason)

    def _conditions(self) -> Iterator[tuple[State, str]]:
        record, status = self.record, self.record.status
        if status is None:
            yield "down", "its agent has never reported"
        elif record.agent_away or record.silent:
            yield "down", record.agent_away or ("silent, and fenced" if record.fenced else "it has stopped reporting")
        if record.drain:
            yield "drained", record.drain.reason
        if record.maintenance:
            yield "drained", str(record.maintenance)
        for fault in self.gates:
            yield "gated", f"{fault.name}: {fault.message}"
        for reason in record.holds.values():
            yield "gated", reason
        if self.compute and status and not status.health.swept and not status.observing:
            yield "gated", "its first sweep of checks has not ended"
        would = status.health.faults if status and status.observing else []
        yield "ready", "; ".join(f"would be gated by {fault.name}: {fault.message}" for fault in would)


def natural_order(name: str) -> str:
    """A key that puts n2 before n10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name) + f" {name}"
