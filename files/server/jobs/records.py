"""Jobs and their attempts, as the server holds them."""

from __future__ import annotations

from collections import Counter, OrderedDict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final, Literal

from ....plugins.module_utils.messages.checkpoints import CheckpointSpec, Progress
from ....plugins.module_utils.messages.jobs import JobSpec, JobState
from ...common.job_paths import output_path
from ...common.messages.agent import AttemptStatus, Outcome, Used
from ...common.slurm.filenames import literal
from ..store.store import amended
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
    text_size: int = 0
    """About how many bytes its spec takes."""
    jobs: dict[int, Job] = field(default_factory=dict)
    """Those that have not ended."""
    phases: Counter[str] = field(default_factory=Counter)
    """How many of all its jobs are in each `Record.phase`."""
    throttled: OrderedDict[int, None] = field(default_factory=OrderedDict)
    """The live jobs after the first `array_limit`."""

    @cached_property
    def corresponding(self) -> list[int]:
        """The arrays of which each task waits for the task of its own index."""
        return [each.job for each in self.spec.dependencies if each.condition == "aftercorr"]


@dataclass(frozen=True)
class Part:
    """One node's part in an attempt."""

    slots: list[int]
    gpus: list[int]
    status: AttemptStatus | None = None
    abandoned: bool = False
    """The node is silent and the attempt goes on without its word. It is told to stop when it returns."""
    ended: float | None = None
    """The date by the node's account."""
    used: Used | None = None
    """As last reported. The word that a supervisor has died comes without."""

    @property
    def over(self) -> bool:
        """Whether nothing more is awaited from this node."""
        return self.abandoned or (self.status is not None and self.status.phase == "ended")


@dataclass(frozen=True)
class Ending:
    """What ended an attempt: the first cause, not the stops that followed from it."""

    outcome: Outcome
    exit_code: int | None = None
    reason: str = ""
    node: str = ""

    @property
    def completed(self) -> bool:
        return (self.outcome, self.exit_code) == ("exited", 0)

    @property
    def failed(self) -> bool:
        """Whether it neither completed nor was ended on the server's order."""
        return not self.completed and self.outcome not in ("stopped", "suspended")


@dataclass(frozen=True)
class Attempt:
    """One try at running a job. Nothing of the job runs until all nodes have answered and the stage is `run`."""

    number: int
    assigned: float
    """A date."""
    parts: dict[str, Part]
    secret: str = ""
    stage: Literal["prepare", "run"] = "prepare"
    ending: Ending | None = None
    """Once set, all nodes are told to stop."""
    began: float = 0
    """`assigned` on the steady clock."""

    def with_part(self, name: str, **changes: object) -> Attempt:
        return amended(self, parts=self.parts | {name: amended(self.parts[name], **changes)})

    @property
    def progress(self) -> dict[str, Progress]:
        """Each node's latest word on its checkpoints, in the order of their ranks."""
        return {name: part.status.progress if part.status else Progress() for name, part in self.parts.items()}

    @property
    def holding(self) -> list[str]:
        """The nodes whose part is not over."""
        return [name for name, part in self.parts.items() if not part.over]

    @property
    def used(self) -> Used | None:
        return Used.total(part.used for part in self.parts.values())

    def origin(self, ending: Ending) -> str:
        """The node on which the attempt's end began, or nothing where that is not known."""
        first, *others = self.parts
        if not others:
            return first
        if ending.node != first or ending.outcome not in ("exited", "timeout"):
            return ending.node
        # The command's status is that of any of its nodes.
        said = self.parts[first].status
        return said.failed_on if said and said.failed_on in self.parts else ""


@dataclass(frozen=True)
class Avoidance:
    """Why a job keeps off a node, and until when."""

    until: float
    reason: str


@dataclass(frozen=True)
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
    requeued: bool = False
    """It has asked to start again when this attempt is over."""
    queue: str | None = None
    """Which of several it last ran in."""
    mailed: int = 0
    """The percentage of this attempt's time limit that a mail last named."""
    current: Attempt | None = None
    avoided: dict[str, Avoidance] = field(default_factory=dict)
    began_on: str = ""
    """For a checkpointed job, the node that `%N` in the name of its output stands for, wherever it moves."""
    conflicts: list[str] = field(default_factory=list)
    """What its user has to know of the return of its results."""
    used: Used | None = None
    """By the attempts that have ended."""

    @property
    def phase(self) -> JobState:
        """The state for dependencies. It never goes back: a job that has once started counts as running."""
        return self.state if self.ended is not None else "pending" if self.started is None else "running"


@dataclass(eq=False, slots=True)
class Job:
    """A job and the submission that it came in. Only `Jobs.update` changes the record."""

    id: int
    batch: Batch
    record: Final[Record]

    @property
    def spec(self) -> JobSpec:
        """What was asked for."""
        return self.batch.spec

    @property
    def user(self) -> str:
        """Whose it is."""
        return self.batch.user

    @property
    def attempt(self) -> Attempt:
        """The attempt of a job that is known to have one."""
        assert self.record.current
        return self.record.current

    @property
    def wish(self) -> CheckpointSpec:
        """How a job that is known to want checkpoints wants them."""
        assert self.spec.checkpoint
        return self.spec.checkpoint

    @property
    def output_file(self) -> str | None:
        """Where the job writes its output, if not to the server."""
        return self.spec.output and self._path(self.spec.output)

    @property
    def error_file(self) -> str | None:
        """Where the job writes its errors, if not with its output."""
        path = self.spec.error and self._path(self.spec.error)
        return None if path == self.output_file else path

    def with_output_named(self, spec: JobSpec) -> JobSpec:
        """The spec with this job's output files in place of their patterns, for whatever goes on writing to them."""
        output, error = (each and literal(self._path(each)) for each in (spec.output, spec.error))
        return replace(spec, output=output, error=error)

    def _path(self, pattern: str) -> str:
        node = self.record.began_on or next(iter(self.record.nodes), "")
        return output_path(pattern, self.spec, self.id, self.user, node, self.batch.id, self.record.index)
