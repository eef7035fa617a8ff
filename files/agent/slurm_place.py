"""Where one of Slurm's jobs has room for ours on this node. The agent notes it, and each attempt's supervisor reads it.

It never passes through the server: it is this node's own finding, and differs each time that Slurm runs the job.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from dataclasses import dataclass, field, replace
from typing import Optional

from ...plugins.module_utils import processes, state_file
from ..common.messages.agent import Assignment
from . import cgroups

DIRECTORY = "slurm-places"
OURS = "nodemend"
"""The cgroup, below a task's of Slurm's, that holds our attempts."""
_TASK = re.compile(rb"^0::(/.+/step_[^/]+/user/task_[^/\n]+)$", re.MULTILINE)


@dataclass
class Streams:
    """How the command's standard streams differ from no input and one output."""

    errors_apart: bool = False
    input: Optional[str] = None
    """A file that the job can open too."""
    offset: int = 0
    relayed: bool = False
    """Its input is anything else, which `nodemend run` hands over piece by piece."""


@dataclass
class Place:
    job: int
    uid: int
    slurm_job: int
    restarts: int
    rank: int
    layout: list[int]
    """How many tasks each node has, the batch host first."""
    anchor: tuple[int, int]
    """The PID and start time of the task of Slurm's that stands for the job here."""
    cpus: list[int]
    cgroup: Optional[str] = None
    """The directory of the anchor's, if Slurm makes cgroups."""
    limits: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The anchor's resource limits, by the number of each."""
    environment: dict[str, str] = field(default_factory=dict)
    streams: Streams = field(default_factory=Streams)
    srun: str = ""
    step_daemon: Optional[tuple[int, int]] = None
    """The PID and start time of the anchor's slurmstepd."""

    @property
    def attempts_cgroup(self) -> str | None:
        return self.cgroup and os.path.join(self.cgroup, OURS)

    def fit(self, assignment: Assignment) -> Assignment:
        """The assignment with what Slurm has given this time. The server's copy is from the job's first start."""
        old = assignment.spec.environment.items() if self.rank else ()
        kept = {name: value for name, value in old if not name.startswith(("CUDA_", "ROCR_"))}
        spec = replace(assignment.spec, environment={**kept, **self.environment})
        return replace(assignment, spec=spec, layout=self.layout)

    def anchor_now(self) -> processes.Process | None:
        """The anchor, unless it has ended."""
        process = processes.read(self.anchor[0])
        return process if process and process.identity == self.anchor and not process.dead else None

    def is_suspended(self) -> bool:
        """Whether Slurm has stopped the anchor, or frozen its step."""
        anchor = self.anchor_now()
        frozen = self.cgroup and cgroups.counters(self.cgroup, "cgroup.events").get("frozen")
        return bool(anchor and (anchor.state == "T" or frozen))


def path(state_dir: str, job: int, uid: int) -> str:
    """A user can name any job, so the file's name says whose word it is."""
    return os.path.join(state_dir, DIRECTORY, f"{job}-{uid}.json")


def load(state_dir: str, job: int, uid: int) -> Place | None:
    return state_file.load(Place, path(state_dir, job, uid))


def note_epilog(state_dir: str, place: Place, seconds: float) -> None:
    """Say that Slurm waits for our epilog, and will for so long."""
    with contextlib.suppress(OSError), open(f"{path(state_dir, place.job, place.uid)}.epilog", "wb") as file:
        os.utime(file.fileno(), (0, time.monotonic() + seconds))


def epilog_waits(state_dir: str, place: Place) -> bool:
    with contextlib.suppress(OSError):
        return os.stat(f"{path(state_dir, place.job, place.uid)}.epilog").st_mtime > time.monotonic()
    return False


def forget(state_dir: str, place: Place) -> None:
    for suffix in (".epilog", ""):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path(state_dir, place.job, place.uid) + suffix)


def task_cgroup(pid: int) -> str | None:
    """The directory of the cgroup that Slurm has made for a task. A user can make look-alikes only in their slice."""
    found = _TASK.search(processes.content(pid, "cgroup"))
    return cgroups.locate(os.fsdecode(found[1])) if found and not found[1].startswith(b"/user.slice/") else None


def remove_cgroups(task: str, *, task_has_ended: bool) -> None:
    """Remove ours below a task's, as far as they are empty. Those that Slurm could not remove for them go too."""
    ours = [directory for directory, _, _ in os.walk(os.path.join(task, OURS), topdown=False)]
    step = task.rsplit("/", 2)[0]
    slurms = [task, f"{step}/user/task_special", f"{step}/user", f"{step}/slurm", step, os.path.dirname(step)]
    for directory in (*ours, *(slurms if task_has_ended else ())):
        with contextlib.suppress(OSError):
            os.rmdir(directory)
