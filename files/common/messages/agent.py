"""The conversation between an agent and the server.

Both sides send whole states, never steps, so a message that is lost or repeated does no harm.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Optional

from ....plugins.module_utils.messages import NAME, Message
from ....plugins.module_utils.messages.checkpoints import Progress
from ....plugins.module_utils.messages.health import Health
from ....plugins.module_utils.messages.jobs import JobSpec

Duty = Literal["compute", "login", "storage", "runner"]
Phase = Literal["preparing", "prepared", "running", "ended"]
Outcome = Literal["exited", "timeout", "stopped", "suspended", "refused", "declined", "lost"]
"""How an attempt ended on one node.

exited: by itself. timeout: at its time limit. stopped: on the server's order. suspended: into a checkpoint.
refused: it cannot start, seemingly by the job's own fault. declined: this node cannot start it now.
lost: the node failed under it.
"""


@dataclass
class Capacity(Message):
    """What a node offers to jobs."""

    slots: int = field(default=0, metadata={"ge": 0, "le": 100_000})
    memory: int = field(default=0, metadata={"ge": 0, "lt": 2**53})
    gpus: int = field(default=0, metadata={"ge": 0, "le": 1024})
    labels: list[str] = field(default_factory=list)
    scheduler: Literal["builtin", "slurm"] = "builtin"
    shared_storage: bool = True
    address: str = ""
    """Where the other nodes of a job reach this one."""
    scratch: int = field(default=0, metadata={"ge": 0, "lt": 2**63})
    """The size of the file system that holds the jobs' scratch directories; 0 if that is not known."""


@dataclass
class NodeStatus(Message):
    """A node's capacity and health, sent at the start and whenever they change."""

    capacity: Capacity
    health: Health
    observing: bool = False
    """The faults are what would gate the node; nothing acts on them."""
    pause: str = ""
    """Why a healthy node takes no job for the moment."""
    foreign_jobs: list[str] = field(default_factory=list)
    """Slurm's jobs on this node, which a disruptive repair waits for."""
    extras: dict[str, Any] = field(default_factory=dict)
    """What the agent's services add, by service."""


@dataclass
class Contact:
    """Where the launcher listens on one node of an attempt."""

    address: str = ""
    port: int = 0


@dataclass(frozen=True)
class Used(Message):
    """What a job has used. The memory is in bytes, on its fullest node."""

    cpu_seconds: float = field(default=0, metadata={"ge": 0, "lt": 2**53})
    peak_memory: int = field(default=0, metadata={"ge": 0, "lt": 2**53})

    @staticmethod
    def total(parts: Iterable[Used | None]) -> Used | None:
        """Of several nodes or attempts; None if none was measured."""
        if not (known := list(filter(None, parts))):
            return None
        return Used(round(sum(each.cpu_seconds for each in known), 3), max(each.peak_memory for each in known))


@dataclass
class AttemptStatus(Message):
    """Where one attempt stands on one node. `ended` is sent only once its processes are gone."""

    job: int = field(metadata={"ge": 1, "lt": 2**53})
    attempt: int = field(metadata={"ge": 1, "lt": 2**31})
    phase: Phase = "preparing"
    outcome: Optional[Outcome] = None
    exit_code: Optional[int] = field(default=None, metadata={"ge": 0, "le": 255})
    reason: str = ""
    contact: dict[str, Any] = field(default_factory=dict)
    """What the attempt's other nodes need to know of this one, from `prepared` on."""
    progress: Progress = field(default_factory=Progress)
    """The checkpoint protocol's half of the conversation."""
    ended_ago: Optional[float] = field(default=None, metadata={"ge": 0})
    """With `ended`: the seconds from the end on this node until the report was sent, if the node knows."""
    used: Optional[Used] = None
    failed_on: str = field(default="", metadata={"max_length": 253})
    """With `exited`: the node of the task from which the command has its status, if the launcher saw that."""


@dataclass
class Output(Message):
    """A piece of an attempt's output."""

    job: int = field(metadata={"ge": 1, "lt": 2**53})
    attempt: int = field(metadata={"ge": 1, "lt": 2**31})
    offset: int = field(metadata={"ge": 0, "lt": 2**53})
    base64: str


@dataclass
class Event(Message):
    """Something that happened once. The server keeps each `key` once."""

    key: str = field(metadata={"max_length": 64})
    time: float
    kind: str = field(metadata={"pattern": NAME})
    message: str = field(metadata={"max_length": 4096})
    job: Optional[int] = field(default=None, metadata={"ge": 1, "lt": 2**53})


@dataclass
class Report(Message):
    """What changed on a node. Within one `session` of the agent, a report older than the last is dropped."""

    session: str
    sequence: int
    boot_id: str
    status: Optional[NodeStatus] = None
    attempts: list[AttemptStatus] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    leaving: bool = False
    """The agent is being stopped on purpose."""


@dataclass
class Poll(Message):
    """Asks for orders newer than `version`, and is the node's heartbeat."""

    session: str
    version: str = ""
    known: list[str] = field(default_factory=list)
    """The attempts, as `JOB.ATTEMPT`, whose assignment the agent already has."""
    wait: float = field(default=60, metadata={"ge": 0})
    """The longest that the server may hold the poll: the `interval` that the agent last heard."""


@dataclass
class Assignment(Message):
    """The part of an attempt's orders that never changes."""

    job: int
    attempt: int
    user: str
    uid: int
    spec: JobSpec
    nodes: list[str]
    """The first runs the job's command."""
    rank: int = 0
    """This node's place in `nodes`."""
    slots: list[int] = field(default_factory=list)
    gpus: list[int] = field(default_factory=list)
    array_job: Optional[int] = None
    array_index: Optional[int] = None
    secret: str = ""
    """Known to this attempt's nodes alone."""
    array_size: int = 1
    restarts: int = 0
    slot_counts: list[int] = field(default_factory=list)
    """For a job with whole nodes, how many slots each has."""
    layout: list[int] = field(default_factory=list)
    """How many tasks each node has, where Slurm has decided that. The node fills it in."""

    @property
    def name(self) -> str:
        """`JOB.ATTEMPT`, which also names its cgroup and its directories."""
        return f"{self.job}.{self.attempt}"


@dataclass
class AttemptOrder(Message):
    """What one attempt should be doing on one node."""

    job: int
    attempt: int
    want: Literal["prepare", "run", "stop"]
    time_limit: Optional[float] = None
    contacts: list[dict[str, Any]] = field(default_factory=list)
    """Each node's `contact`, by rank."""
    checkpoint: dict[str, Any] = field(default_factory=dict)
    """The checkpoint protocol's half of the conversation."""
    assignment: Optional[Assignment] = None


@dataclass
class Orders(Message):
    """All that the server wants of a node. The next poll is due within `interval` seconds of this answer."""

    version: str
    interval: float
    attempts: list[AttemptOrder] = field(default_factory=list)
    notices: dict[str, Any] = field(default_factory=dict)
    """What the server's features tell the agent's services, by feature."""
    superseded: list[str] = field(default_factory=list)
    """Known attempts that count no more. Any that still runs must be stopped."""
    needs_status: bool = False
    """The server has no status from this session; the orders are empty and mean nothing until it has."""
