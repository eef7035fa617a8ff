"""Asks and tells Slurm through its own commands."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ....plugins.module_utils.checks.commands import run_command
from ....plugins.module_utils.errors import NodemendError, Unreachable

TIMEOUT = 15
_STATE = re.compile(r"^ +State=(\S+)", re.MULTILINE)
_REASON = re.compile(r"^ +Reason=(.*?)(?: \[\S+@\S+\])?$", re.MULTILINE)


class SlurmNode(NamedTuple):
    """`flags` holds its state too, as in IDLE, DRAIN."""

    flags: frozenset[str]
    reason: str = ""


def parse_node(text: str) -> SlurmNode:
    """Read what `scontrol show node` prints."""
    state, reason = _STATE.search(text), _REASON.search(text)
    if state is None:
        raise NodemendError(f"scontrol shows no state for the node: {text.strip()[:200]}")
    return SlurmNode(frozenset(flag.rstrip("*~#%$@^!-") for flag in state[1].split("+")), reason[1] if reason else "")


@dataclass
class Slurm:
    """The `slurm` section of the agent's config. Each method raises NodemendError when Slurm does not oblige."""

    node: str = ""
    bin_dir: str = "/usr/bin"
    environment: dict[str, str] = field(default_factory=dict)

    def show_node(self) -> SlurmNode:
        return parse_node(self._run("scontrol", "--all", "show", "node", self.node))

    def drain(self, reason: str) -> None:
        self._run("scontrol", "update", f"NodeName={self.node}", "State=DRAIN", f"Reason={reason}")

    def resume(self) -> None:
        self._run("scontrol", "update", f"NodeName={self.node}", "State=RESUME")

    def jobs(self) -> set[int]:
        """Those that hold part of the node, suspended and completing ones included."""
        return set(
            map(int, self._run("squeue", "--all", "--noheader", f"--nodelist={self.node}", "--format=%A").split())
        )

    def requeue(self, job: int) -> None:
        self._run("scontrol", "requeue", str(job))

    def _run(self, program: str, *arguments: str) -> str:
        try:
            done = run_command([os.path.join(self.bin_dir, program), *arguments], TIMEOUT, environment=self.environment)
        except OSError as error:
            raise Unreachable(f"{program}: {error}") from None
        if done.status:
            raise NodemendError(f"{program}: {done.summary() or done.ending()}")
        return done.output
