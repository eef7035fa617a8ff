"""Processes of ended jobs on any cluster: whose each process is, and whether that is proven."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import processes
from ..processes import Process
from . import shared_memory
from .job_states import Job, State
from .kill import end_processes
from .protected import is_person

_NODEMEND_CGROUP = re.compile(rb"^0::(.*nodemend.*?)/(\d+)\.(\d+)/job(?:/|$)", re.MULTILINE)
# From Slurm 26.05 on, a job's cgroup is named by its SLUID.
_SLURM_CGROUP = re.compile(rb"slurm[^\n]*?/job_(\d+)(?:/|$)|slurmstepd\.scope/(s[0-9A-Z]{13})(?:/|$)", re.MULTILINE)
_SLURMS_OWN = re.compile(rb"/step_extern(?:/|$)|/step_[^/\n]+/slurm$", re.MULTILINE)
_LOGIN_CGROUP = re.compile(rb"/user\.slice/")


class Seen(NamedTuple):
    """A process and the job that it points to. `evidence` is cgroup, slurmd, variable or parent."""

    process: Process
    uid: int
    job: Job | None = None
    evidence: str = ""
    proven: bool = False


@dataclass
class Plan:
    """`spared` point to a job that is not known to be live, with why each stays. `strays` belong to no job."""

    doomed: list[Seen] = field(default_factory=list)
    spared: list[tuple[Seen, str]] = field(default_factory=list)
    strays: list[Seen] = field(default_factory=list)
    running: set[str] = field(default_factory=set)
    """The jobs that have processes here and are not known to have ended."""


class Done(NamedTuple):
    ended: list[Process]
    survivors: list[Process]
    shared_memory: list[str]


def observe() -> list[Seen]:
    """Every process that could be a user's, but not this one or those that it runs under."""
    table = {process.pid: process for process in processes.scan()}
    table.update((process.pid, process) for process in processes.newcomers())
    pid = os.getpid()
    ours = {1}
    while pid in table and pid not in ours:
        ours.add(pid)
        pid = table[pid].ppid
    seen: dict[int, Seen] = {}
    for process in sorted(table.values(), key=lambda process: (process.start, process.pid)):
        if process.pid not in ours and (found := _identify(process, seen.get(process.ppid))):
            seen[process.pid] = found
    return list(seen.values())


def plan(
    seen: list[Seen],
    state: Callable[[Job], State],
    declared: Container[str] | None = None,
    unwanted: Callable[[int], bool] = lambda uid: False,
) -> Plan:
    """Decide. With `declared`, those jobs have ended and no other is looked at.

    `unwanted` names the users whose processes outside any job may go too, unless they may still have a job here.
    """
    result = Plan()
    busy = set()
    for item in seen:
        if item.job is None:
            continue
        verdict = state(item.job) if declared is None else "ended" if item.job.id in declared else "live"
        if verdict != "ended":
            busy.add(item.uid)
            result.running.add(item.job.id)
        if verdict == "live":
            continue
        if reason := _doubt(item, verdict, declared is not None):
            result.spared.append((item, reason))
        else:
            result.doomed.append(item)
    for item in seen:
        if item.job is None and is_person(item.uid):
            (result.doomed if unwanted(item.uid) and item.uid not in busy else result.strays).append(item)
    return result


def apply(planned: Plan, seen: list[Seen], grace: float, *, dry_run: bool = False) -> Done:
    """End the doomed processes, and those born since `seen` that the same evidence condemns."""
    segments = shared_memory.observe({item.process: item.uid for item in planned.doomed if item.job})
    if dry_run or not planned.doomed:
        return Done([item.process for item in planned.doomed], [], [segment.name for segment in segments])
    family = {item.process.pid: item for item in planned.doomed}
    grounds = {(item.job, item.evidence, item.uid) for item in planned.doomed if item.job}
    judged = {item.process.pid for item in seen}
    first = iter([item.process for item in planned.doomed])

    def find() -> Iterator[Process]:
        unjudged = [process for pid in processes.pids() if pid not in judged and (process := processes.read(pid))]
        for process in itertools.chain(unjudged, processes.newcomers()):
            if process.pid in judged:
                continue
            parent = family.get(process.ppid)
            if parent and not processes.alive(parent.process):
                parent = None
            item = _identify(process, parent)
            if item is None:
                continue
            heir = parent is not None and (item.job, item.uid) == (parent.job, parent.uid)
            if (heir or (item.job, item.evidence, item.uid) in grounds) and not _interactive(item):
                judged.add(process.pid)
                family[process.pid] = item
                yield process
        # Last, while they can still be seen as the parents of the others.
        yield from first

    ended, survivors = end_processes(find, grace)
    return Done(ended, survivors, shared_memory.apply(segments))


def _doubt(item: Seen, verdict: State, declared: bool) -> str:
    assert item.job
    if verdict == "unknown":
        source = "Slurm" if item.job.scheduler == "slurm" else "the agent"
        return f"{source} cannot be asked whether job {item.job.id} has ended"
    if _interactive(item):
        return "it is on someone's terminal, and no cgroup ties it to the job"
    if not (item.proven or declared):
        return f"only an inherited variable ties it to the job; to end it, say jobs={item.job.id}"
    return ""


def _interactive(item: Seen) -> bool:
    return item.process.terminal != 0 and item.evidence != "cgroup"


def _identify(process: Process, parent: Seen | None) -> Seen | None:
    if process.kernel or process.dead or (uid := processes.owner(process.pid)) is None:
        return None
    cgroup = processes.content(process.pid, "cgroup")
    if match := _NODEMEND_CGROUP.search(cgroup):
        root, number, attempt = map(os.fsdecode, match.groups())
        return Seen(process, uid, Job("nodemend", number, attempt, root), "cgroup", proven=True)
    if match := _SLURM_CGROUP.search(cgroup):
        # With PrologFlags=RunInJob, the epilogs run there.
        if uid == 0 and (process.name == "slurmstepd" or _SLURMS_OWN.search(cgroup)):
            return None
        return Seen(process, uid, Job("slurm", (match[1] or match[2]).decode()), "cgroup", proven=True)
    block = processes.environment(process.pid)
    # The built-in queue sets Slurm's variables too, so its own is looked at first.
    if job := processes.variable(block, "NODEMEND_JOB_ID"):
        return Seen(process, uid, Job("nodemend", job), "variable")
    if job := processes.variable(block, "SLURM_JOB_ID"):
        launched = (
            processes.variable(block, "SLURMD_NODENAME") is not None
            and processes.variable(block, "SLURM_JOB_UID") == str(uid)
            and is_person(uid)
            and not _LOGIN_CGROUP.search(cgroup)
        )
        return Seen(process, uid, Job("slurm", job), "slurmd" if launched else "variable", launched)
    if parent and parent.job and parent.evidence != "cgroup" and parent.uid == uid:
        return Seen(process, uid, parent.job, "parent", parent.proven)
    return Seen(process, uid)
