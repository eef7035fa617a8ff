"""What a user asks for when submitting a job."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from ..errors import NodemendError
from ..limits import MAX_ARRAY, MAX_SECONDS
from . import NAME, Message
from .checkpoints import CheckpointSpec

JobState = Literal["pending", "running", "suspended", "completed", "failed", "cancelled", "timeout"]
Condition = Literal["after", "afterany", "afterok", "afternotok", "aftercorr"]
MailEvent = Literal[
    "begin",
    "end",
    "fail",
    "recovery",
    "checkpoint_failed",
    "time_limit",
    "time_limit_50",
    "time_limit_80",
    "time_limit_90",
    "array_tasks",
]

LIVE_STATES = ("pending", "running", "suspended")


@dataclass
class Dependency(Message):
    """The job waits until `job`, or each task of that array, meets the condition."""

    condition: Condition
    job: int = field(metadata={"ge": 1, "lt": 2**53})
    task: Optional[int] = field(default=None, metadata={"ge": 0, "lt": 2**31})
    """Only the array's task of this index. The server then puts that task's own id in `job`."""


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
    stdin: Optional[str] = None
    open_mode: Optional[Literal["append", "truncate"]] = None
    """Without one, the first attempt empties the files and later ones add to them."""
    for_slurm: bool = False
    """It was written for Slurm, and gets only the variables that Slurm would set."""
    slurm_variables: dict[str, str] = field(default_factory=dict, metadata={"max_length": 100})
    """Those that describe the request, such as SLURM_SUBMIT_DIR."""
    login_environment: bool = False
    """Its variables are laid over those of a login on the node."""
    limits: dict[str, int] = field(default_factory=dict, metadata={"max_length": 20})
    """Soft limits, named like `STACK`. Unless `lower_limits`, only those above a login's count."""
    lower_limits: bool = False

    nodes: int = field(default=1, metadata={"ge": 1, "le": 100_000})
    tasks_per_node: int = field(default=1, metadata={"ge": 1, "le": 10_000_000})
    tasks: Optional[int] = field(default=None, metadata={"ge": 1, "le": 10_000_000})
    """The total, where it is less than nodes times tasks per node."""
    spread: bool = False
    """Let the server raise `nodes`, up to `max_nodes`, to as few as can hold `tasks` and `total_gpus`."""
    max_nodes: Optional[int] = field(default=None, metadata={"ge": 1, "lt": 2**31})
    total_gpus: int = field(default=0, metadata={"ge": 0, "lt": 2**27})
    gpus_per_task: int = field(default=0, metadata={"ge": 0, "le": 1024})
    cores_per_gpu: int = field(default=0, metadata={"ge": 0, "le": 100_000})
    memory_per_gpu: int = field(default=0, metadata={"ge": 0, "lt": 2**43})
    min_slots: int = field(default=0, metadata={"ge": 0, "le": 100_000})
    overcommit: bool = False
    """All tasks on a node share the slots of one."""
    cores_per_task: int = field(default=1, metadata={"ge": 1, "le": 100_000})
    memory: int = field(default=0, metadata={"ge": 0, "lt": 2**53})
    memory_per_core: int = field(default=0, metadata={"ge": 0, "lt": 2**40})
    gpus: int = field(default=0, metadata={"ge": 0, "le": 1024})
    scratch: int = field(default=0, metadata={"ge": 0, "lt": 2**53})
    exclusive: bool = False
    exclusive_user: bool = False
    """Its nodes are shared only with the same user's jobs."""
    nodelist: str = field(default="", metadata={"max_length": 65536})
    """Run only on these nodes, such as `n[1-4],gpu1`."""
    exclude: str = field(default="", metadata={"max_length": 65536})
    labels: list[str] = field(default_factory=list, metadata={"max_length": 64})
    label_choices: list[list[str]] = field(default_factory=list, metadata={"max_length": 64})
    """Each node has all labels of one of these, and with `same_choice` all nodes of the same one."""
    same_choice: bool = False
    queue: Optional[str] = field(default=None, metadata={"pattern": NAME})
    queues: list[str] = field(default_factory=list, metadata={"max_length": 64})
    """In place of `queue`: whichever of these first has room."""

    priority: int = field(default=0, metadata={"ge": -(10**6), "le": 10**6})
    """Orders its user's own jobs."""
    rank: int = 0
    """Orders it among all users' jobs. The server sets it: the queue's priority, plus an operator's `priority`."""
    time_limit: Optional[float] = field(default=None, metadata={"gt": 0, "le": MAX_SECONDS})
    warning_signal: Optional[int] = field(default=None, metadata={"ge": 1, "le": 64})
    warning_time: float = field(default=60, metadata={"ge": 0, "le": MAX_SECONDS})
    warn_script_only: bool = False
    warn_steps_only: bool = False
    """The warning goes to the tasks of `srun` alone."""
    retries: int = field(default=0, metadata={"ge": 0, "le": 1000})
    """Further attempts after a failure that is the job's own. A node's fault costs none."""
    requeue: bool = True
    """Whether the job may start again after a node's fault interrupted it."""
    array: list[int] = field(default_factory=list, metadata={"max_length": MAX_ARRAY})
    array_limit: Optional[int] = field(default=None, metadata={"ge": 1, "le": MAX_ARRAY})
    dependencies: list[Dependency] = field(default_factory=list, metadata={"max_length": 10_000})
    any_dependency: bool = False
    """One of them is enough."""
    singleton: bool = False
    """It waits for its user's other jobs of the same name."""
    begin: Optional[float] = field(default=None, metadata={"ge": 0, "le": 2**35})
    deadline: Optional[float] = field(default=None, metadata={"ge": 0, "le": 2**35})
    """Dates: it starts no sooner than the one, and is cancelled when it can no longer end by the other."""
    after_results: Optional[int] = None
    """The checkpointed job that submitted it, whose files must be back first. The server sets it."""

    mail: list[MailEvent] = field(default_factory=list)
    mail_to: Optional[str] = field(default=None, metadata={"max_length": 254})
    upload: Optional[str] = field(default=None, metadata={"pattern": "^[0-9a-f]{64}$"})
    """The SHA-256 of inputs sent to the server, for nodes with no shared file system."""
    checkpoint: Optional[CheckpointSpec] = None
    slurm_job: Optional[int] = field(default=None, metadata={"ge": 1, "lt": 2**32})
    """Slurm's job that this one runs inside. Slurm decides where and when it runs."""

    def __post_init__(self) -> None:
        """Check the paths. They need not be UTF-8, which pydantic asks of any text that has limits."""
        for name in ("directory", "output", "error", "stdin"):
            if (path := getattr(self, name)) is not None and not (0 < len(path) <= 4096 and self.directory[0] == "/"):
                raise NodemendError(f"{name} must be a path of 1 to 4096 characters, and a directory's starts with /")

    @property
    def slots(self) -> int:
        """How many it asks of each node."""
        tasks = 1 if self.overcommit else self.tasks_per_node
        return max(tasks * self.cores_per_task, self.gpus * self.cores_per_gpu, self.min_slots)

    @property
    def prepares_first(self) -> bool:
        """Whether every node reports `prepared` before any is told to run. Other jobs skip that round."""
        return self.nodes > 1 or self.checkpoint is not None or self.upload is not None


@dataclass
class Submission(Message):
    """Sending the same `key` again returns the first answer and queues nothing."""

    spec: JobSpec
    key: Optional[str] = field(default=None, metadata={"max_length": 64})
