"""What the parts say to each other about checkpoints."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional, get_args

from . import Message
from .space import Space

EngineName = Literal["criu", "app", "blcr"]
MIN_INTERVAL = 1.0
SLOWEST_DUMP = 20e6
"""Bytes a second. The time that a node may take to copy a job's memory grows with its size at this rate."""
DEFAULT_PORT = 7412
SNAPSHOT, PACKS = "files", "packs"
UNTESTED = "its self-test has not ended"
_BYTES = {"ge": 0, "lt": 2**50}


@dataclass
class CheckpointSpec(Message):
    """How a job wants to be checkpointed. With no mode set, it is checkpointed only on demand."""

    every: Optional[float] = field(default=None, metadata={"ge": MIN_INTERVAL, "le": 10**9})
    auto_interval: bool = False
    """The server chooses the interval, in place of `every`."""
    at_limit: bool = False
    continue_at_limit: bool = False
    """After its checkpoint at the time limit, the job queues again."""
    connect: list[str] = field(default_factory=list, metadata={"max_length": 64})
    """Outside services that the job may reach: `HOST:PORT`, `HOST:FIRST-LAST`, or FlexLM's `PORT@HOST`."""
    from_job: Optional[int] = field(default=None, metadata={"ge": 1, "lt": 2**53})
    """Go on from that job's last checkpoint."""
    engine: Optional[EngineName] = None
    """The server fills it in."""
    input: Optional[str] = field(default=None, metadata={"pattern": "^/", "max_length": 4096})
    """The directory to copy in place of the submit directory."""
    writable: list[str] = field(default_factory=list, metadata={"max_length": 64})
    """Directories outside its own that the job may write to. They are not rolled back."""
    shared: list[str] = field(default_factory=list, metadata={"max_length": 64})
    """Directories that are copied for the job as its own is. All its nodes share them, and they are rolled back."""
    restart: Optional[str] = field(default=None, metadata={"min_length": 1, "max_length": 65536})
    """For the `app` engine: the shell command that resumes the job. Without one, its own command runs again."""
    signal: Optional[int] = field(default=None, metadata={"ge": 1, "le": 64})
    """For the `app` engine: what makes the program write its restart files."""
    signal_wait: float = field(default=10, metadata={"ge": 0, "le": 3600})


@dataclass
class Abilities:
    """A compute node's `NodeStatus.extras["checkpoints"]`."""

    engines: dict[str, str] = field(default_factory=dict)
    """Why each of its engines does not work; empty for one that has proved itself."""
    machine: str = ""
    cpu: list[str] = field(default_factory=list)
    """The processor's instruction sets."""
    libraries: str = ""
    """Changes when the node's libraries do."""
    rdma: bool = False
    layers: bool = False
    """Its agent knows private layers, and copies that the tasks of an array share."""
    indexed: bool = False
    """It can read images that are `indexed`."""


Stage = Literal["wait", "set_up", "connect", "run", "wind_up", "deliver"]
"""What every node of an attempt is to do. The server moves on only when all have done it."""
Step = Literal["prepare", "freeze", "dump", "store"]
"""The same, within one checkpoint."""
STAGES: tuple[Stage, ...] = get_args(Stage)
STEPS: tuple[Step, ...] = get_args(Step)
SetbackKind = Literal["refused", "mismatch", "damaged", "unrestorable", "transient", "interrupted"]
"""refused: the job's own fault. mismatch: this node differs. transient: it may work in a moment.
interrupted: a dump, or another step, was killed halfway."""


@dataclass
class Image:
    """One node's processes, in the job storage."""

    path: str
    sha256: str
    size: int = field(metadata=_BYTES)
    """Unpacked."""
    stored: int = field(metadata=_BYTES)
    """What it added to the storage."""
    layers: bool = False
    """It holds the job's private writes too."""
    indexed: bool = False
    """The file at `path` lists pieces and their checksums. Else it holds all the data itself."""
    shared: int = field(default=0, metadata=_BYTES)
    """What it holds on to of earlier images."""


@dataclass
class RoundOrder:
    name: str
    step: Step
    directory: str
    """Where the images go, within the job storage."""
    timeout: float
    """The longest that the job may stay frozen."""
    hold: bool = False
    """Stay frozen, for the attempt ends with this checkpoint."""
    beat: int = 0
    """Goes up while the server is there. A node that sees it stand still thaws."""
    base: Optional[Image] = None
    """This node's image in the checkpoint before the last, with which the new one may share bytes."""


@dataclass
class Finish:
    """How a job's command ended. Without an exit code, it reached its time limit."""

    exit_code: Optional[int] = None
    failure: str = ""


@dataclass
class Instruction:
    """`AttemptOrder.checkpoint`."""

    stage: Stage = "wait"
    volume: str = ""
    """The attempt's subvolume, within the job storage."""
    key: str = ""
    """The launcher's key, which restored processes still hold."""
    copy_limit: int = 0
    image: Optional[Image] = None
    delivered: str = ""
    """An earlier subvolume from which results may have gone back, or may yet."""
    round: Optional[RoundOrder] = None
    gently: bool = False
    """If it is told to stop, the job gets time to end by itself."""
    finished: Optional[Finish] = None
    """The job has ended in this subvolume, and was lost while its results went back. Only that is done again."""
    copy_waits: bool = False
    """The job's files are not to be copied in yet: the server awaits `Progress.needs`, or room for that."""
    licence_servers: list[str] = field(default_factory=list)
    """What every job may reach, spelled as in `CheckpointSpec.connect`."""


@dataclass
class RoundProgress:
    name: str
    done: Optional[Step] = None
    error: str = ""
    transient: bool = False
    size: int = field(default=0, metadata=_BYTES)
    """A guess until the dump is done."""
    copied: int = field(default=0, metadata=_BYTES)
    pause: float = 0
    image: Optional[Image] = None


@dataclass
class Progress:
    """`AttemptStatus.progress`."""

    done: Stage = "wait"
    at_limit: bool = False
    exit_code: Optional[int] = field(default=None, metadata={"ge": 0, "le": 255})
    """Of the job's command, once it has ended."""
    setback: Optional[SetbackKind] = None
    refused: list[str] = field(default_factory=list)
    """What the job tried to reach and was not allowed to, as `HOST:PORT` or `HOST:PORT/udp`."""
    round: Optional[RoundProgress] = None
    conflicts: list[str] = field(default_factory=list)
    """What the user has to be told of the delivery of the results."""
    needs: int = field(default=0, metadata=_BYTES)
    """The bytes that the copy of the job's files will take."""
    failure: str = field(default="", metadata={"max_length": 2000})
    """Why the job's files are not what a plain run would leave. It then fails, whatever its exit status."""


@dataclass
class StorageRequest:
    """One thing for the file server to do in one job's directory. Doing it twice does no harm."""

    action: Literal["create", "reserve", "snapshot", "remove", "measure"]
    directory: str
    uid: int = 0
    target: str = ""
    source: str = ""
    """Within the job storage."""
    names: list[str] = field(default_factory=list)
    size: int = 0
    """What a checkpoint's images are likely to take; with `measure`, a copy."""
    array: int = 0
    """With `create`: the array whose tasks share a copy."""


@dataclass
class StorageResult:
    error: str = ""
    source_missing: bool = False
    sizes: list[int] = field(default_factory=list)


@dataclass
class StorageStatus:
    """The file server's `NodeStatus.extras["storage"]`. Its requests arrive as `Orders.notices["storage"]`, by id."""

    root: str = ""
    problem: str = ""
    results: dict[str, StorageResult] = field(default_factory=dict)
    space: Optional[Space] = None
    """At least as fresh as every result of `measure`."""
    subvolumes: bool = True
    """Whether it can hold copies of jobs' inputs."""
