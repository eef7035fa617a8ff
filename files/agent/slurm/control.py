"""Asks and tells Slurm through its own commands."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from ....plugins.module_utils.checks.commands import run_command
from ....plugins.module_utils.errors import NodemendError, Unreachable
from ...common.messages.maintenance import Reservation

TIMEOUT = 15
INTERRUPTED = ("TIMEOUT", "PREEMPTED", "NODE_FAIL")
OVER = ("COMPLETED", "FAILED", "CANCELLED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "FORGOTTEN")
_JOB_FIELDS = ("JobID", "State", "RestartCnt", "UserID", "NodeList", "BatchHost", "ExcNodes", "AllocNodes", "AllocSID")
_ABSENT = re.compile("Unable to contact|timed out|Zero Bytes|authentication error")
_STATE = re.compile(r"^ +State=(\S+)", re.MULTILINE)
_ALIASES = re.compile(r"^ +NodeAddr=(\S+) NodeHostName=(\S+)", re.MULTILINE)
_REASON = re.compile(r"^ +Reason=(.*?)(?: \[\S+@\S+\])?$", re.MULTILINE)


class SlurmNode(NamedTuple):
    """A node as Slurm shows it. `flags` holds its state too, as in IDLE, DRAIN."""

    flags: frozenset[str]
    reason: str = ""


class SlurmJob(NamedTuple):
    state: str
    restarts: int = 0
    uid: int = -1
    nodes: str = ""
    batch_host: str = ""
    excluded: str = ""
    origin: str = ""
    """The host and session that submitted it. Unlike the time of submission, this outlasts a requeue."""


def parse_node(text: str) -> SlurmNode:
    """Read what `scontrol show node` prints."""
    state, reason = _STATE.search(text), _REASON.search(text)
    if state is None:
        raise NodemendError(f"scontrol shows no state for the node: {text.strip()[:200]}")
    return SlurmNode(frozenset(flag.rstrip("*~#%$@^!-") for flag in state[1].split("+")), reason[1] if reason else "")


def parse_reservations(text: str) -> list[Reservation]:
    """Those with the flag MAINT, in what `scontrol --oneliner show reservation` prints with times in seconds."""
    # The first of a key counts, since a comment may look like more.
    rows = (dict(reversed(re.findall(r"(\w+)=(\S*)", line))) for line in text.split("\n"))
    return [
        Reservation(row["ReservationName"], float(row["StartTime"]), float(row["EndTime"]), row["Nodes"])
        for row in rows
        if "MAINT" in row.get("Flags", "").split(",")
        and all(row.get(key, "").isdecimal() for key in ("StartTime", "EndTime"))
        and row.get("ReservationName")
        and row.get("Nodes", "(null)") != "(null)"
    ]


def _number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise NodemendError(f"squeue shows {text[:80]!r}, expected a number") from None


@dataclass
class Slurm:
    """The `slurm` section of the agent's config. Each method raises NodemendError when Slurm does not oblige."""

    node: str = ""
    bin_dir: str = "/usr/bin"
    environment: dict[str, str] = field(default_factory=dict)

    def show_node(self) -> SlurmNode:
        return parse_node(self._run("scontrol", "--all", "show", "node", self.node))

    def aliases(self) -> list[str]:
        """The node's NodeHostName and NodeAddr."""
        found = _ALIASES.search(self._run("scontrol", "--all", "show", "node", self.node))
        return [found[2], found[1]] if found else []

    def drain(self, reason: str) -> None:
        self._run("scontrol", "update", f"NodeName={self.node}", "State=DRAIN", f"Reason={reason}")

    def resume(self) -> None:
        self._run("scontrol", "update", f"NodeName={self.node}", "State=RESUME")

    def jobs(self) -> set[int]:
        """The jobs that hold part of the node, suspended and completing ones included."""
        listing = self._run("squeue", "--all", "--noheader", f"--nodelist={self.node}", "--format=%A")
        return set(map(_number, listing.split()))

    def job(self, job: int) -> SlurmJob:
        """One job. Its state is FORGOTTEN once Slurm no longer knows it."""
        layout = ",".join(f"{name}:|" for name in _JOB_FIELDS)
        try:
            listing = self._run("squeue", "--all", "--noheader", "--states=all", f"--jobs={job}", f"--Format={layout}")
        except NodemendError as error:
            if "Invalid job id" not in str(error):
                raise
            listing = ""
        # The id of an array's last task also names the whole array.
        for row in (line.split("|") for line in listing.splitlines()):
            if row[0] == str(job):
                if len(row) < len(_JOB_FIELDS):
                    raise NodemendError(f"squeue shows {len(row)} fields of job {job}, expected {len(_JOB_FIELDS)}")
                return SlurmJob(row[1], _number(row[2]), _number(row[3]), row[4], row[5], row[6], ":".join(row[7:9]))
        return SlurmJob("FORGOTTEN")

    def exclude(self, job: int, nodes: str) -> None:
        self._run("scontrol", "update", f"JobId={job}", f"ExcNodeList={nodes}")

    def requeue(self, job: int) -> None:
        self._run("scontrol", "requeue", str(job))

    def reservations(self) -> list[Reservation]:
        """Those for maintenance, of all nodes."""
        return parse_reservations(self._run("scontrol", "--oneliner", "show", "reservation", SLURM_TIME_FORMAT="%s"))

    def reserve(self, wanted: Reservation) -> None:
        """Jobs that already run do not stand in its way, and are not ended by it."""
        start, end = (time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(each)) for each in (wanted.start, wanted.end))
        times = f"StartTime={start if wanted.start > time.time() + 2 else 'now'}", f"EndTime={end}"
        what = f"ReservationName={wanted.name}", f"Nodes={wanted.nodes}", "Users=root", "Flags=MAINT,IGNORE_JOBS"
        self._run("scontrol", "create", "reservation", *what, *times, TZ="UTC")

    def runs_across(self, job: int, moment: float) -> bool:
        """Whether a job began before that date, and its time limit ends after it."""
        asked = "--all", "--noheader", "--states=running", f"--nodelist={self.node}", "--format=%A %S %e"
        rows = map(str.split, self._run("squeue", *asked, SLURM_TIME_FORMAT="%s").splitlines())
        spans = (row[1:] for row in rows if len(row) == 3 and row[0] == str(job))
        return any(_number(began) < moment and (not ends.isdecimal() or int(ends) > moment) for began, ends in spans)

    def delete_reservation(self, name: str) -> None:
        self._run("scontrol", "delete", f"ReservationName={name}")

    def _run(self, program: str, *arguments: str, **variables: str) -> str:
        try:
            done = run_command(
                [os.path.join(self.bin_dir, program), *arguments], TIMEOUT, environment=self.environment | variables
            )
        except OSError as error:
            raise Unreachable(f"{program}: {error}") from None
        if done.status:
            kind = Unreachable if _ABSENT.search(done.output + done.errors) else NodemendError
            raise kind(f"{program}: {done.summary() or done.ending()}")
        return done.output
