"""Jobs and their attempts, as the server holds them."""

from __future__ import annotations

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Literal

from ....plugins.module_utils.messages.jobs import JobSpec, JobState
from ...common.messages.agent import AttemptStatus, Outcome
from .resources import Need


@dataclass(eq=False)
class Batch:
    """One submission: a job, or the tasks of an array. Its id is that of the first."""

    id: int
    size: int
    user: str
    uid: int
    time: float
    spec: JobSpec
    need: Need = field(default_factory=Need)
    live: int = 0
    admitted: int = 0
    """How many of its jobs are with the scheduler or running, which `array_limit` bounds."""
    throttled: OrderedDict[int, None] = field(default_factory=OrderedDict)


@dataclass
class Part:
    """One node's part in an attempt."""

    slots: list[int]
    gpus: list[int]
    status: AttemptStatus | None = None
    abandoned: bool = False
    """The node is silent and the attempt goes on without its word. It is told to stop when it returns."""

    @property
    def over(self) -> bool:
        """Whether nothing more is awaited from this node."""
        return self.abandoned or (self.status is not None and self.status.phase == "ended")


@dataclass
class Ending:
    """What ended an attempt: the first cause, not the stops that followed from it."""

    outcome: Outcome
    exit_code: int | None = None
    reason: str = ""
    node: str = ""


@dataclass
class Attempt:
    """One try at running a job. Nothing of the job runs until all nodes have answered and the stage is `run`."""

    number: int
    assigned: float
    parts: dict[str, Part]
    secret: str = ""
    stage: Literal["prepare", "run"] = "prepare"
    ending: Ending | None = None
    """Once set, all nodes are told to stop."""


@dataclass
class Record:
    """What is stored of a job."""

    state: JobState = "pending"
    index: int | None = None
    reason: str = ""
    exit_code: int | None = None
    started: float | None = None
    ended: float | None = None
    nodes: list[str] = field(default_factory=list)
    time_limit: float | None = None
    serial: int = 0
    """The number of the latest attempt."""
    attempts: int = 0
    """How many attempts have run the job's code."""
    last_run: int = 0
    """The number of the latest of those."""
    setbacks: dict[str, int] = field(default_factory=dict)
    cancelled: str = ""
    current: Attempt | None = None


@dataclass(eq=False, slots=True)
class Job:
    """A job and the submission that it came in."""

    id: int
    batch: Batch
    record: Record

    @property
    def spec(self) -> JobSpec:
        """What was asked for."""
        return self.batch.spec

    @property
    def user(self) -> str:
        """Whose it is."""
        return self.batch.user
