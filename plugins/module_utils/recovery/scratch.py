"""Clears a scratch directory by ended job, by age, or oldest first down to a free-space target.

The plan is a cut-off time and a set of things to spare, never a list of files, so memory stays flat.
"""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..checks.settings import parse_space
from ..errors import NodemendError
from ..units import parse_duration
from .in_use import Claims, FileId, files_in_use, files_mounted, identity_of, is_lock
from .job_states import Job, JobStates
from .protected import is_home
from .remove import Freed, HardLinks, only_we_write, prune

LATELY = 3600.0
_ALWAYS_SPARED = ("lost+found", ".snapshot", ".snapshots", ".zfs", "aquota.*", ".nfs*", "systemd-private-*", ".*-unix")
_JOB_DIRECTORY = r"(?:slurm[-_.]?)?(?:job[-_.]?)?(?P<job>\d+)(?:\.\d+)?"
_AGE_BUCKETS = 8192


@dataclass(frozen=True)
class Rule:
    """What the operator asked for. With `free`, `older_than` is the least age of what may go."""

    jobs: frozenset[str] = frozenset()
    ended: bool = False
    job_directory: str | None = None
    older_than: float | None = None
    free: str | None = None
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not (self.jobs or self.ended) and self.older_than is None and self.free is None:
            raise NodemendError("say what to remove: older_than=7d, free=20%, jobs=ID,... or ended=true")
        if self.job_directory is not None and (self.job_directory.count("%j") != 1 or "/" in self.job_directory):
            raise NodemendError(f"job_directory is {self.job_directory!r}; write one name with %j in it, like job_%j")
        if any("/" in pattern for pattern in self.exclude):
            raise NodemendError("exclude matches names, not paths; write it like *.keep")
        if self.free is not None:
            parse_space(self.free)


@dataclass
class Plan:
    """Remove the directories in `jobs`, then what was last used before `cutoff` until `needed` bytes are free."""

    root: str
    jobs: list[str] = field(default_factory=list)
    cutoff: int | None = None
    needed: int | None = None
    spared: set[FileId] = field(default_factory=set)
    exclude: Sequence[str] = ()
    doubts: list[str] = field(default_factory=list)


def parse_age(text: str) -> float:
    """A bare 7 could be meant as days, and as seconds it would take everything."""
    seconds = parse_duration(text)
    if seconds and not any(map(str.isalpha, text)):
        raise NodemendError(f"older_than needs a unit; write it like {text.strip()}d or {text.strip()}h")
    return seconds


def last_use(name: str, status: os.stat_result, links: HardLinks) -> int:
    """In nanoseconds. Unpacking sets old times, but not the change time. Our own reading does not count."""
    changed = links.changed(status)
    written = status.st_mtime_ns if status.st_mtime_ns > changed else changed
    if written > status.st_atime_ns or stat.S_ISDIR(status.st_mode) or (stat.S_ISLNK(status.st_mode) and is_lock(name)):
        return written
    return status.st_atime_ns


def plan(root: str, rule: Rule, states: JobStates, now: float) -> Plan:
    """Look at `root`, which has been vetted, and decide. Changes nothing."""
    result = Plan(root, exclude=rule.exclude)
    _plan_jobs(result, rule, states)
    if rule.older_than is not None or rule.free is not None:
        result.cutoff = int((now - (LATELY if rule.older_than is None else rule.older_than)) * 1e9)
    if rule.free is not None:
        disk = os.statvfs(root)
        result.needed = int(parse_space(rule.free).of(disk.f_blocks * disk.f_frsize)) - disk.f_bavail * disk.f_frsize
    result.spared |= files_in_use(root) | files_mounted(root)
    if states.domain.scratch_dir:
        # Where it lies below `root`, it holds running jobs' files, and the agent needs it even when it is empty.
        with contextlib.suppress(OSError):
            result.spared.add(identity_of(os.stat(states.domain.scratch_dir)))
    return result


def apply(planned: Plan, *, dry_run: bool = False) -> Freed:
    """Carry the plan out. Each file is judged again as it is reached, so one that was just written stays."""
    names = re.compile("|".join(map(fnmatch.translate, (*_ALWAYS_SPARED, *planned.exclude)))).match
    spared = set(planned.spared)

    def unspared(name: str, status: os.stat_result) -> bool:
        return (status.st_dev, status.st_ino) not in spared and not names(name)

    def enter(name: str, status: os.stat_result) -> bool:
        return unspared(name, status) and not is_home(status, name)

    freed, links = Freed(), HardLinks()
    walk = functools.partial(prune, planned.root, enter=enter, spare=Claims().on, links=links)
    for name in planned.jobs:
        freed.add(walk(only=name, take=unspared, dry_run=dry_run))
        if dry_run:
            spared.add(identity_of(os.lstat(os.path.join(planned.root, name))))
    if planned.cutoff is None:
        return freed
    cutoff = planned.cutoff

    def take(name: str, status: os.stat_result) -> bool:
        return last_use(name, status, links) < cutoff and unspared(name, status)

    if planned.needed is None:
        freed.add(walk(take=take, dry_run=dry_run))
    elif planned.needed > freed.bytes:
        oldest = _Oldest(take, planned.needed - freed.bytes, links)
        walk(take=oldest.count, dry_run=True)
        freed.add(walk(take=oldest.chooser(), dry_run=dry_run))
    return freed


class _Oldest:
    """Finds the age that frees enough, from a table of bytes by time that grows coarser rather than longer."""

    def __init__(self, allowed: Callable[[str, os.stat_result], bool], needed: int, links: HardLinks) -> None:
        self.allowed, self.needed, self.links = allowed, needed, links
        self.counted = links.copy()
        self.shift = 0
        self.bytes: dict[int, int] = {}

    def count(self, name: str, status: os.stat_result) -> bool:
        if not stat.S_ISDIR(status.st_mode) and self.allowed(name, status):
            bucket = last_use(name, status, self.links) >> self.shift
            self.bytes[bucket] = self.bytes.get(bucket, 0) + self.counted.remove(status)
            while len(self.bytes) > _AGE_BUCKETS:
                finer, self.bytes = self.bytes, {}
                self.shift += 1
                for bucket, size in finer.items():
                    self.bytes[bucket >> 1] = self.bytes.get(bucket >> 1, 0) + size
        return False

    def chooser(self) -> Callable[[str, os.stat_result], bool]:
        """Takes all of each older bucket, and of the last only what is still missing."""
        missing, taken = self.needed, self.links.copy()
        for last in sorted(self.bytes):
            if self.bytes[last] >= missing:
                break
            missing -= self.bytes[last]
        else:
            return self.allowed

        def take(name: str, status: os.stat_result) -> bool:
            nonlocal missing
            bucket = last_use(name, status, self.links) >> self.shift
            if bucket > last or not self.allowed(name, status):
                return False
            if bucket < last or stat.S_ISDIR(status.st_mode):
                return True
            wanted = missing > 0
            missing -= taken.remove(status)
            return wanted

        return take


def _plan_jobs(result: Plan, rule: Rule, states: JobStates) -> None:
    """Sort the directories that are named for a job into those to remove and those to spare."""
    pattern = re.compile(_job_pattern(rule), re.ASCII)
    with os.scandir(result.root) as entries:
        named = [
            (match, entry.stat(follow_symlinks=False))
            for entry in entries
            if entry.is_dir(follow_symlinks=False) and (match := pattern.fullmatch(entry.name))
        ]
    schedulers = states.schedulers()
    if rule.ended and not schedulers:
        result.doubts.append("this host has neither an agent nor Slurm to say which jobs have ended; use jobs=ID,...")
    proof = rule.job_directory is not None or only_we_write(result.root)
    for match, status in named:
        if match["job"] in rule.jobs:
            result.jobs.append(match[0])
            continue
        verdicts = {states.of(Job(scheduler, match["job"])) for scheduler in schedulers}
        if verdicts - {"ended"}:
            result.spared.add(identity_of(status))
            if "live" not in verdicts:
                result.doubts.append(f"{match[0]}: the scheduler cannot be asked whether job {match['job']} has ended")
        elif rule.ended and verdicts and proof:
            result.jobs.append(match[0])
        elif rule.ended and verdicts:
            result.doubts.append(f"{match[0]}: any user could have made this name; set job_directory if it is a job's")


def _job_pattern(rule: Rule) -> str:
    if rule.job_directory is None:
        return _JOB_DIRECTORY
    before, _, after = rule.job_directory.partition("%j")
    return rf"{re.escape(before)}(?P<job>\d+){re.escape(after)}"
