"""Whether a job has ended, by the word of the operator, the agent or Slurm."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Optional

from .. import state_file
from ..errors import NodemendError

State = Literal["live", "ended", "unknown"]
Scheduler = Literal["nodemend", "slurm"]

AGENT_STATE_DIR = "/var/lib/nodemend/agent"
DOMAIN_FILE = "domain.json"
_SLURM_TIMEOUT = 20
_SLURM_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "TIMEOUT"}


class Job(NamedTuple):
    """`attempt`, and the `cgroup` that holds the agent's attempts, are known only for the built-in queue.

    The `id` of one of Slurm's may be its SLUID.
    """

    scheduler: Scheduler
    id: str
    attempt: str = ""
    cgroup: str = ""

    @property
    def by_sluid(self) -> bool:
        return self.scheduler == "slurm" and self.id.startswith("s")


@dataclass
class Domain:
    """What an agent answers for, as it notes in its state directory. `cgroup` is a path within the cgroup tree."""

    scratch_dir: Optional[str] = None
    cgroup: Optional[str] = None
    squeue: str = "squeue"
    slurm_environment: dict[str, str] = field(default_factory=dict)


def parse_job_ids(words: Iterable[object]) -> frozenset[str]:
    """The ids that an operator typed."""
    ids = [str(word).strip() for word in words]
    for text in ids:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", text, re.ASCII):
            raise NodemendError(f"{text!r} is not a job id; list them like jobs=41,42")
    if not ids:
        raise NodemendError("jobs is empty; name the jobs that have ended, or leave it out")
    return frozenset(ids)


class JobStates:
    """Each scheduler is asked once, and only when needed: look at the host first, then ask."""

    def __init__(self, agent_state_dir: str = AGENT_STATE_DIR) -> None:
        self._attempts_dir = os.path.join(agent_state_dir, "attempts")
        self.domain = state_file.load(Domain, os.path.join(agent_state_dir, DOMAIN_FILE)) or Domain()

    def schedulers(self) -> list[Scheduler]:
        """Those that this host has."""
        found: list[Scheduler] = ["nodemend"] if os.path.isdir(self._attempts_dir) else []
        return [*found, "slurm"] if shutil.which(self.domain.squeue) else found

    def of(self, job: Job) -> State:
        live = (self._sluids if job.by_sluid else self._slurm) if job.scheduler == "slurm" else self._agent
        if live is None or job.cgroup not in ("", self.domain.cgroup):
            return "unknown"
        return "live" if (f"{job.id}.{job.attempt}" if job.attempt else job.id) in live else "ended"

    @functools.cached_property
    def _agent(self) -> set[str] | None:
        try:
            attempts = os.listdir(self._attempts_dir)
        except OSError:
            return None
        return {*attempts, *(name.partition(".")[0] for name in attempts)}

    @functools.cached_property
    def _slurm(self) -> set[str] | None:
        return self._ask_slurm("--format=%A %T")

    @functools.cached_property
    def _sluids(self) -> set[str] | None:
        return self._ask_slurm("--Format=Sluid:20,State:30")

    def _ask_slurm(self, columns: str) -> set[str] | None:
        # Slurm may hide jobs from other users, and these variables filter the list: either would make a job look ended.
        if os.geteuid() != 0:
            return None
        plain = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SLURM_CLUSTERS"))}
        plain.update(self.domain.slurm_environment)
        command = [self.domain.squeue, "--all", "--noheader", "--states=all", columns]
        try:
            answer = subprocess.run(
                command, env=plain, capture_output=True, text=True, timeout=_SLURM_TIMEOUT, check=True
            )
        except (OSError, subprocess.SubprocessError):
            return None
        rows = [line.split() for line in answer.stdout.splitlines()]
        if any(len(row) != 2 for row in rows):
            return None
        return {job for job, state in rows if state not in _SLURM_ENDED}
