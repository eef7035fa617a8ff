"""A checkpointed job inside one of Slurm's, as the agents and the server speak of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.messages.jobs import JobSpec, JobState

ONLY_IN_BATCH = (
    "`nodemend run` must be a line of a script that you give to sbatch, since Slurm can requeue nothing else;"
    " it cannot run under salloc or srun, so put srun or mpirun after its --"
)
STDIN, STDOUT, STDERR = (f"NODEMEND_JOB_STD{name}" for name in ("IN", "OUT", "ERR"))
"""Variables of a call's spec that name the files of its streams. No command sees a submitter's of this prefix."""
CALLS_DIFFER_IN = "NODEMEND_JOB_CALLS_DIFFER_IN"
"""The names of the variables that tell a call from the script's others of the same command, joined by `=`."""
_ID = {"ge": 0, "lt": 2**32}


@dataclass
class RunRequest(Message):
    """What should become of the job that `key` names for this user. Asking again does no harm.

    With `cancel` the batch host says that Slurm's job is over, or that the script has no more use for this one.
    """

    want: Literal["run", "checkpoint", "suspend", "cancel"]
    key: str = field(metadata={"max_length": 64})
    user: str = field(metadata={"min_length": 1, "max_length": 256})
    uid: int = field(metadata=_ID)
    spec: JobSpec
    cpus: list[int] = field(default_factory=list, metadata={"max_length": 100_000})
    restarts: Optional[int] = field(default=None, metadata=_ID)
    """How often Slurm has requeued its job. A call from before there were parts has none, and runs on `cpus`."""


@dataclass
class PartRequest(Message):
    """What one node of Slurm's job says of its part in our `job`: that it is ready, frozen by Slurm, or taken back."""

    want: Literal["join", "pause", "leave"]
    job: int = field(metadata={"ge": 1, "lt": 2**53})
    uid: int = field(metadata=_ID)
    restarts: int = field(metadata=_ID)
    rank: int = field(metadata={"ge": 0, "lt": 100_000})
    cpus: list[int] = field(default_factory=list, metadata={"max_length": 100_000})


@dataclass
class Move:
    """How Slurm's job is to be requeued. The nodes have Slurm's names."""

    at_once: bool = False
    """Otherwise the objection may yet pass."""
    hold: bool = False
    exclude: list[str] = field(default_factory=list)
    readmit: list[str] = field(default_factory=list)
    """Nodes that earlier moves have excluded."""
    nodes: int = 0
    """How many it must ask for, if it was given another number."""


@dataclass
class RunState:
    job: int = 0
    state: JobState = "pending"
    reason: str = ""
    exit_code: Optional[int] = None
    here: bool = False
    """An attempt holds the asking node."""
    output: Optional[str] = None
    """The file that the command writes to, once it runs."""
    objection: str = ""
    """Why these nodes will not do."""
    advanced: bool = False
    """Its latest attempt left a checkpoint."""
    move: Move = field(default_factory=Move)
    """What answers the objection."""
    notes: list[str] = field(default_factory=list)
    """What its user should know."""
    cost: float = 0
    """About how many seconds a checkpoint takes until it is stored."""
    movable: bool = False
    """A requeue would cost it no work."""
    stranded: bool = False
    """One of the nodes that Slurm gave it is silent."""


@dataclass
class Member(Message):
    """One node of a job, as Slurm's controller shows it."""

    hosts: list[str] = field(default_factory=list)
    """Those of ours to which the inventory gives its NodeName."""
    names: list[str] = field(default_factory=list)
    """Its NodeName, NodeHostName and NodeAddr."""
    addresses: list[str] = field(default_factory=list)
    """What the last resolves to."""


@dataclass
class Sighting(Member):
    """What Slurm's controller shows of one job and of its batch host. Empty if it has no such batch job."""

    state: str = field(default="", metadata={"max_length": 64})
    user: str = ""
    uid: int = -1
    others: list[Member] = field(default_factory=list)
    """Its other nodes."""
    trouble: str = field(default="", metadata={"max_length": 500})
    """Why there is no telling for now."""
    has_slurm: bool = True
    """False if the host that was asked lacks Slurm's commands."""


@dataclass
class Sightings(Message):
    """Answers to the server's questions, by token."""

    answers: dict[str, Sighting]


@dataclass
class Stranded(Message):
    """One of Slurm's jobs that is inside a `nodemend run` on a silent node."""

    job: int
    restarts: int
    private: bool
    """Whether all that the run can write is its attempt's own."""
    left: bool = False
    """Its attempt holds the node no more, though Slurm may still wait for the node to end its part."""


@dataclass
class Rescue:
    """The server's order to a witness: set a silent node DOWN if that is safe, and have its jobs start again soon."""

    name: str
    """Its NodeName, as the controller showed it."""
    jobs: list[Stranded]
    due: bool = False
    """Until it is, the node is only late, and the witness does no more than look whether slurmd answers."""
    fenced: bool = False


@dataclass
class RescueReport(Message):
    """What a witness has made of a rescue."""

    node: str
    freed: list[Stranded] = field(default_factory=list)
    """The jobs that Slurm has taken off the node."""
    set_down: bool = False
    obstacle: str = field(default="", metadata={"max_length": 1000})
    """Why it is left to Slurm."""
