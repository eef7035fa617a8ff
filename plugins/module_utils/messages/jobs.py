"""What a user asks for when submitting a job."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from ..errors import NodemendError
from ..limits import MAX_ARRAY, MAX_SECONDS
from . import NAME, Message
from .checkpoints import CheckpointSpec

JobState = Literal["pending", "running", "suspended", "completed", "failed", "cancelled", "timeout"]
Condition = Literal["after", "afterany", "afterok", "afternotok"]
MailEvent = Literal["begin", "end", "fail", "recovery", "checkpoint_failed"]

LIVE_STATES = ("pending", "running", "suspended")


@dataclass
class Dependency(Message):
    """The job waits until `job`, or each task of that array, meets the condition."""

    condition: Condition
    job: int = field(metadata={"ge": 1, "lt": 2**53})


@dataclass
class JobSpec(Message):
    """A job runs `command`, or `script` with `command` as its arguments. Resources count per node."""

    directory: str
    command: list[str] = field(default_factory=list)
    script: Optional[str] = None
    name: str = field(default="", metadata={"max_length": 256})
    environment: dict[str, str] = field(default_factory=dict)
    umask: int = field(default=0o022, metadata={"ge": 0, "le": 0o777})
    output: Optional[str] = None
    """A file for standard output, with Slurm's `%j` patterns. Without one the server keeps the output."""
    error: Optional[str] = None

    nodes: int = field(default=1, metadata={"ge": 1, "le": 100_000})
    tasks_per_node: int = field(default=1, metadata={"ge": 1, "le": 10_000_000})
    tasks: Optional[int] = field(default=None, metadata={"ge": 1, "le": 10_000_000})
    """The total, where it is less than nodes times tasks per node."""
    spread: bool = False
    """Let the server choose `nodes`: as few as can hold `tasks`."""
    cores_per_task: int = field(default=1, metadata={"ge": 1, "le": 100_000})
    memory: int = field(default=0, metadata={"ge": 0, "lt": 2**53})
    memory_per_core: int = field(default=0, metadata={"ge": 0, "lt": 2**40})
    gpus: int = field(default=0, metadata={"ge": 0, "le": 1024})
    scratch: int = field(default=0, metadata={"ge": 0, "lt": 2**53})
    exclusive: bool = False
    nodelist: str = field(default="", metadata={"max_length": 65536})
    """Run only on these nodes, such as `n[1-4],gpu1`."""
    exclude: str = field(default="", metadata={"max_length": 65536})
    labels: list[str] = field(default_factory=list, metadata={"max_length": 64})
    queue: Optional[str] = field(default=None, metadata={"pattern": NAME})

    priority: int = field(default=0, metadata={"ge": -(10**6), "le": 10**6})
    """Orders its user's own jobs."""
    rank: int = 0
    """Orders it among all users' jobs. The server sets it: the queue's priority, plus an operator's `priority`."""
    time_limit: Optional[float] = field(default=None, metadata={"gt": 0, "le": MAX_SECONDS})
    warning_signal: Optional[int] = field(default=None, metadata={"ge": 1, "le": 64})
    warning_time: float = field(default=60, metadata={"ge": 0, "le": MAX_SECONDS})
    warn_script_only: bool = False
    retries: int = field(default=0, metadata={"ge": 0, "le": 1000})
    """Further attempts after a failure that is the job's own. A node's fault costs none."""
    requeue: bool = True
    """Whether the job may start again after a node's fault interrupted it."""
    array: list[int] = field(default_factory=list, metadata={"max_length": MAX_ARRAY})
    array_limit: Optional[int] = field(default=None, metadata={"ge": 1, "le": MAX_ARRAY})
    dependencies: list[Dependency] = field(default_factory=list, metadata={"max_length": 10_000})

    mail: list[MailEvent] = field(default_factory=list)
    mail_to: Optional[str] = field(default=None, metadata={"max_length": 254})
    upload: Optional[str] = field(default=None, metadata={"pattern": "^[0-9a-f]{64}$"})
    """The SHA-256 of inputs sent to the server, for nodes with no shared file system."""
    checkpoint: Optional[CheckpointSpec] = None
    slurm_job: Optional[int] = field(default=None, metadata={"ge": 1, "lt": 2**32})
    """Slurm's job that this one runs inside. Slurm decides where and when it runs."""

    def __post_init__(self) -> None:
        """Check the paths. They need not be UTF-8, which pydantic asks of any text that has limits."""
        for name, path in (("directory", self.directory), ("output", self.output), ("error", self.error)):
            if path is not None and not (0 < len(path) <= 4096 and self.directory[0] == "/"):
                raise NodemendError(f"{name} must be a path of 1 to 4096 characters, and a directory's starts with /")

    @property
    def prepares_first(self) -> bool:
        """Whether every node reports `prepared` before any is told to run. Other jobs skip that round."""
        return self.nodes > 1 or self.checkpoint is not None or self.upload is not None


@dataclass
class Submission(Message):
    """Sending the same `key` again returns the first answer and queues nothing."""

    spec: JobSpec
    key: Optional[str] = field(default=None, metadata={"max_length": 64})
