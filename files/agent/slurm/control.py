"""Asks and tells Slurm through its own commands."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ....plugins.module_utils.checks.commands import run_command
from ....plugins.module_utils.errors import NodemendError, Unreachable
from ....plugins.module_utils.ranges import expand
from ...common.messages.maintenance import Reservation

TIMEOUT = 15
ALLOCATED = ("RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING")
INTERRUPTED = ("TIMEOUT", "PREEMPTED", "NODE_FAIL")
OVER = ("COMPLETED", "FAILED", "CANCELLED", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "FORGOTTEN")
_JOB_FIELDS = ("JobID", "State", "RestartCnt", "UserID", "NodeList", "BatchHost", "Requeue", "AllocNodes", "AllocSID")
_DETAILS = ("BatchFlag", "ArrayJobID", "ArrayTaskID", "HetJobID", "EndTime", "PreemptTime")
_NODES_AT_ONCE = 400
"""scontrol prints about 1 KiB for each, and a command may print 1 MiB."""
_ABSENT = re.compile("Unable to contact|timed out|Zero Bytes|authentication error")
_STATE = re.compile(r"^ +State=(\S+)", re.MULTILINE)
_ADDRESS = re.compile(
    r"^NodeName=(\S+).*?^ +NodeAddr=(\S+) NodeHostName=(\S+)(?: Port=(\d+))?", re.MULTILINE | re.DOTALL
)
_PORT = re.compile(r"^SlurmdPort += (\d+)", re.MULTILINE)
_REASON = re.compile(r"^ +Reason=(.*?)(?: \[\S+@\S+\])?$", re.MULTILINE)


class SlurmNode(NamedTuple):
    """A node as Slurm shows it. `flags` holds its state too, as in IDLE, DRAIN."""

    flags: frozenset[str]
    reason: str = ""


class Address(NamedTuple):
    """Where a node's slurmd listens. It has a `port` only if that is not the cluster's."""

    hostname: str
    address: str
    port: int


class SlurmJob(NamedTuple):
    state: str
    restarts: int = 0
    uid: int = -1
    nodes: str = ""
    batch_host: str = ""
    requeueable: bool = False
    origin: str = ""
    """The host and session that submitted it. Unlike the time of submission, this outlasts a requeue."""
    batch: bool = True
    name: str = ""
    """What names it alone. The id of an array's last task also names the whole array."""
    leader: str = ""
    """Of a heterogeneous job."""
    ends: float = 0
    """The date of its time limit, if it has one."""
    preempted: bool = False
    """Already in its time of grace, while it still runs."""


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


def _parse_job(row: list[str]) -> SlurmJob:
    if len(row) < len(_JOB_FIELDS):
        raise NodemendError(f"squeue shows {len(row)} fields of job {row[0][:20]}, expected {len(_JOB_FIELDS)}")
    number, state, restarts, uid, nodes, batch_host, requeue, host, session, *details = row
    batch, array, task, leader, ends, preempted, *_ = *details, *[""] * len(_DETAILS)
    return SlurmJob(
        *(state, _number(restarts), _number(uid), nodes, batch_host),
        requeueable=requeue == "1" and batch != "0",
        origin=f"{host}:{session}",
        batch=batch != "0",
        name=f"{array}_{task}" if task.isdecimal() else number,
        leader=leader if leader.isdecimal() else "",
        ends=int(ends) if ends.isdecimal() else 0,
        preempted=preempted.isdecimal(),
    )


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

    def addresses(self, nodes: str) -> dict[str, Address]:
        """By NodeName."""
        names = expand(nodes)
        lots = (",".join(names[first : first + _NODES_AT_ONCE]) for first in range(0, len(names), _NODES_AT_ONCE))
        found = (each for lot in lots for each in _ADDRESS.findall(self._run("scontrol", "--all", "show", "node", lot)))
        return {name: Address(hostname, address, int(port or 0)) for name, address, hostname, port in found}

    def slurmd_port(self) -> int:
        found = _PORT.search(self._run("scontrol", "show", "config"))
        return _number(found[1] if found else "no SlurmdPort")

    def responding(self) -> list[str]:
        """The nodes that the controller believes to be up."""
        asked = "--all", "--noheader", "--Node", "--responding", "--states=idle,mixed,allocated", "--format=%N"
        return list(dict.fromkeys(self._run("sinfo", *asked).split()))

    def set_down(self, reason: str) -> None:
        """This ends every job on the node."""
        self._run("scontrol", "update", f"NodeName={self.node}", "State=DOWN", f"Reason={reason}")

    def drain(self, reason: str) -> None:
        self._run("scontrol", "update", f"NodeName={self.node}", "State=DRAIN", f"Reason={reason}")

    def resume(self) -> None:
        self._run("scontrol", "update", f"NodeName={self.node}", "State=RESUME")

    def jobs(self) -> dict[int, SlurmJob]:
        """The jobs that hold part of the node, suspended and completing ones included."""
        return {_number(row[0]): _parse_job(row) for row in self._rows(f"--nodelist={self.node}")}

    def job(self, job: int) -> SlurmJob:
        """One job. Its state is FORGOTTEN once Slurm no longer knows it."""
        try:
            rows = self._rows("--states=all", f"--jobs={job}")
        except NodemendError as error:
            if "Invalid job id" not in str(error):
                raise
            rows = []
        return next((_parse_job(row) for row in rows if row[0] == str(job)), SlurmJob("FORGOTTEN"))

    def sluids(self) -> dict[str, int]:
        """The id of each job that the controller knows, by the name that its cgroups have from Slurm 26.05 on."""
        listing = self._run("squeue", "--all", "--noheader", "--states=all", "--Format=Sluid:|,JobID:|")
        return {row[0]: _number(row[1]) for line in listing.splitlines() if len(row := line.split("|")) > 1}

    def requeue(self, job: int, *, hold: bool = False) -> None:
        """Requeue that job and no other, or the whole of a heterogeneous one."""
        seen = self.job(job)
        self._run("scontrol", "requeuehold" if hold else "requeue", seen.leader or seen.name or str(job))

    def update(self, job: int, **settings: object) -> None:
        """Change that job and no other."""
        changes = (f"{name}={value}" for name, value in settings.items())
        self._run("scontrol", "update", f"JobId={self.job(job).name or job}", *changes)

    def exclude(self, job: int, more: Iterable[str], fewer: Iterable[str] = ()) -> None:
        """Change the list of nodes that a pending job avoids, which may hold its user's."""
        # Before Slurm 24.05 this field has no long name.
        nodes = {*expand(self.field(job, "%x")), *more}.difference(fewer)
        self.update(job, ExcNodeList=",".join(sorted(nodes)))

    def field(self, job: int, code: str) -> str:
        """One of squeue's, such as `%k`. Empty if the job has none."""
        listing = self._run("squeue", "--all", "--noheader", "--states=all", f"--jobs={job}", f"--format=%A {code}")
        rows = (line.partition(" ") for line in listing.splitlines())
        return next((value for number, _, value in rows if number == str(job) and value != "(null)"), "")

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

    def _rows(self, *selection: str) -> list[list[str]]:
        layout = ",".join(f"{name}:|" for name in (*_JOB_FIELDS, *_DETAILS))
        listing = self._run("squeue", "--all", "--noheader", *selection, f"--Format={layout}", SLURM_TIME_FORMAT="%s")
        return [line.split("|") for line in listing.splitlines()]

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
