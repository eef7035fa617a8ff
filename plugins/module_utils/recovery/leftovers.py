"""What ended attempts left on a node of the built-in queue, after their supervisor died or failed to remove it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

from .. import processes
from ..processes import Process
from .kill import end_processes
from .remove import Freed, only_we_write, remove_tree

ATTEMPT = re.compile(r"([1-9]\d*)\.[1-9]\d*", re.ASCII)


@dataclass(frozen=True)
class Places:
    """Where a node keeps what its attempts own. `cgroup` is a directory, such as /sys/fs/cgroup/x.service."""

    scratch_dir: str
    cgroup: str | None = None


@dataclass(frozen=True)
class Leftover:
    """What still bears the name of one attempt."""

    attempt: str
    scratch: str | None = None
    cgroup: str | None = None


@dataclass
class Cleaned:
    """What `apply` did. An attempt with survivors keeps its files and its cgroup, which are the proof."""

    ended: list[Process] = field(default_factory=list)
    survivors: list[Process] = field(default_factory=list)
    freed: Freed = field(default_factory=Freed)


def find(places: Places, live: Callable[[], Container[str]]) -> list[Leftover]:
    """Observe and plan. `live` is asked last, so that an attempt which starts meanwhile is safe."""
    seen = observe(places)
    return plan(seen, live()) if seen else []


def observe(places: Places) -> list[Leftover]:
    """Every attempt that has a scratch directory or a cgroup, at the cost of two listings."""
    scratch, cgroups = _attempts_in(places.scratch_dir), _attempts_in(places.cgroup)
    return [Leftover(name, scratch.get(name), cgroups.get(name)) for name in sorted({*scratch, *cgroups})]


def plan(seen: list[Leftover], live: Container[str]) -> list[Leftover]:
    """`live` holds each JOB.ATTEMPT that the node has been given and whose supervisor has not finished."""
    return [leftover for leftover in seen if leftover.attempt not in live]


def apply(planned: list[Leftover], grace: float = 2.0) -> Cleaned:
    """End the processes, then remove the files and the cgroup. Doing it twice, or twice at once, is harmless."""
    outcome = end_processes(lambda: (process for left in planned for process in processes_of(left)), grace)
    cleaned = Cleaned(outcome.ended, outcome.survivors)
    for leftover in planned:
        if outcome.survivors and any(processes_of(leftover)):
            continue
        if leftover.scratch:
            cleaned.freed.add(remove_tree(leftover.scratch))
        if leftover.cgroup:
            for directory, _, _ in os.walk(leftover.cgroup, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(directory)
    return cleaned


def processes_of(leftover: Leftover) -> Iterator[Process]:
    """The attempt's living processes. The cgroup decides where there is one."""
    if leftover.cgroup:
        return _members(leftover.cgroup)
    return _heirs(leftover.attempt, leftover.scratch) if leftover.scratch else iter(())


def _members(cgroup: str) -> Iterator[Process]:
    marker = f"/{os.path.basename(cgroup)}/job".encode()
    for directory, _, _ in os.walk(os.path.join(cgroup, "job")):
        try:
            with open(os.path.join(directory, "cgroup.procs"), "rb") as file:
                members = file.read().split()
        except OSError:
            continue
        for process in map(processes.read, map(int, members)):
            # Asked again, since the PID may have changed hands after the listing.
            if process and marker in processes.content(process.pid, "cgroup"):
                yield process


def _heirs(attempt: str, scratch: str) -> Iterator[Process]:
    """With no cgroup, the job id is not enough: the user and this node's scratch directory must match too."""
    try:
        uid = os.lstat(scratch).st_uid
    except OSError:
        return
    job, mark = attempt.partition(".")[0], b"=" + os.fsencode(scratch) + b"\0"
    for process in processes.scan():
        if process.dead or process.kernel or process.terminal or process.pid == os.getpid():
            continue
        block = processes.environment(process.pid)
        inherited = mark in block and processes.variable(block, "NODEMEND_JOB_ID") == job
        if inherited and processes.owner(process.pid) == uid:
            yield process


def _attempts_in(directory: str | None) -> dict[str, str]:
    if directory is None:
        return {}
    try:
        if not only_we_write(directory):
            return {}
        with os.scandir(directory) as entries:
            return {e.name: e.path for e in entries if ATTEMPT.fullmatch(e.name) and e.is_dir(follow_symlinks=False)}
    except OSError:
        return {}
