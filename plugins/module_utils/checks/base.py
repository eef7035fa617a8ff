"""What every check is made of."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Optional

from ..errors import NodemendError
from ..messages.health import Status
from ..units import Duration
from .host import Host
from .patterns import Pattern

if TYPE_CHECKING:
    from ..messages.jobs import JobSpec

MAX_PERIOD = 30 * 86400


class Outcome:
    """What one run of a check saw. `facts` are for a repair, `measurements` for the record."""

    __slots__ = ("facts", "held", "measurements", "message", "status")

    def __init__(
        self,
        status: Status,
        message: str,
        measurements: dict[str, float] | None = None,
        *,
        held: bool = False,
        **facts: str,
    ) -> None:
        self.status: Status = status
        self.message = message
        self.measurements = measurements or {}
        self.held = held
        self.facts = facts


@dataclass(eq=False, repr=False)
class Check:
    """A check's settings are its fields. An instance may remember earlier runs, and never runs twice at once."""

    KIND: ClassVar[str]
    SWEEPS: ClassVar[int] = 1
    """Without an `interval` it runs once in this many sweeps, and in each sweep while it fails."""
    FAMILY_SWEEPS: ClassVar[int] = 1
    """How often a family looks for its members."""
    BEFORE_JOB: ClassVar[bool] = False
    AFTER_JOB: ClassVar[bool] = False

    interval: Optional[Duration] = None
    timeout: Duration = 10.0
    on_timeout: Literal["fail", "unknown"] = "unknown"
    failures: int = 1
    passes: int = 2
    bounces: int = 6
    gate: bool = True
    hosts: Optional[Pattern] = None
    name: str = field(default="", init=False)

    def __post_init__(self) -> None:
        for key in ("failures", "passes", "bounces"):
            if getattr(self, key) < 1:
                raise NodemendError(f"{key} must be 1 or more")
        for key in ("interval", "timeout"):
            if getattr(self, key) is not None and not 0 < getattr(self, key) <= MAX_PERIOD:
                raise NodemendError(f"{key} must be above zero and at most 30 days")
        self.validate()

    def validate(self) -> None:
        """Raise NodemendError if the settings make no sense together."""

    def run(self, host: Host) -> Outcome:
        """Look once. An exception makes the outcome unknown."""
        raise NotImplementedError

    def facts(self) -> dict[str, str]:
        """What the check watches."""
        return {}

    def is_family(self) -> bool:
        """Whether the check finds its own subjects, so that `members` is called in place of `run`."""
        return False

    def members(self, host: Host) -> dict[str, Check]:
        """One check per subject, by name, so that a subject that hangs holds up no other."""
        raise NotImplementedError

    def each(self, key: str, subjects: Iterable[str], **settings: Any) -> dict[str, Check]:
        """Members like this check, with each subject as their `key`, named `disk:/tmp`."""
        return {f"{self.name}:{subject}": replace(self, **{key: subject, **settings}) for subject in subjects}

    def covers(self, member: Check) -> bool:
        """Whether this check, which the operator configured, takes the place of one that a family found."""
        return member.KIND == self.KIND and self.facts() == member.facts()

    def no_room(self, spec: JobSpec, host: Host, outcome: Outcome) -> str | None:
        """Why this job does not fit on a node that has just passed."""
        return None

    def rest(self, took: float) -> float:
        """The least time until the next run, after one that took so long and found no fault."""
        return 0

    def timed_out(self, message: str) -> Outcome:
        """The outcome of a run that has not come back."""
        return Outcome(self.on_timeout, f"{self.facts().get('path') or self.name} hangs: {message}", problem="hung")

    def clear(self, host: Host) -> None:
        """An operator or a repair says that the cause is gone: forget what was seen."""

    def close(self) -> None:
        """Release what the check keeps open."""

    def require(self, *keys: str) -> None:
        """Refuse settings that lack one of these keys."""
        for key in keys:
            if not getattr(self, key):
                raise NodemendError(f"{key} is missing")
