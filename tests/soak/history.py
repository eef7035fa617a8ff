"""What happened in a run, as plain data. Times are seconds since the machine booted, which no fault can change."""

import time
from dataclasses import dataclass, field


def now():
    """The clock of /proc/uptime, which the jobs read."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@dataclass
class Fault:
    kind: str
    host: str
    began: float
    ended: float


@dataclass
class Mark:
    """A line that a job wrote in the ledger, which no fault touches: `start`, `end` or `overlap`."""

    what: str
    job: int
    attempt: int
    nodes: list[str]
    time: float


@dataclass
class Order:
    """A job that the server acknowledged, and what should become of it."""

    kind: str
    state: str = "completed"
    output: str = ""
    result: str | None = None
    cancelled: bool = False


@dataclass
class Outcome:
    """A job as the server shows it at the end. `result` is the checksum of the file that was fetched."""

    state: str
    reason: str
    history: list[dict]
    output: str
    result: str | None = None


@dataclass
class History:
    faults: list[Fault] = field(default_factory=list)
    ledger: list[Mark] = field(default_factory=list)
    orders: dict[int, Order] = field(default_factory=dict)
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    deaths: list[tuple[str, float]] = field(default_factory=list)
    """When a daemon exited, though no fault had stopped it."""
    findings: list[str] = field(default_factory=list)
    """Violations that were seen directly."""
