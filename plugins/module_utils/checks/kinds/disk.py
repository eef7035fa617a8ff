"""Room on a file system, and whether it still takes writes."""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Optional

from ...recovery import leftovers
from ...text import some
from ...units import Size, format_size
from ..base import Check, Outcome
from ..host import Host
from ..mount_table import holder
from ..settings import Amount, Count, Path, Space
from ..space_use import Unit, Use, culprits, use_by_owner, use_of_attempt

if TYPE_CHECKING:
    from ...messages.jobs import JobSpec

# Shares alone would call a large disk full with 100 GiB left, and sizes alone a small one when it is empty.
NEARLY_FULL = Amount(1 << 30, 0.02)
LOW = Amount(4 << 30, 0.05)
FEW_INODES = Amount(10_000, 0.01)
RECOUNT_AFTER, BLAME_FOR = 15, 45
"""Seconds. The blame outlasts the files, since a file system takes a while to give their space back."""
_UNITS: dict[str, Unit] = {"full": "bytes", "inodes": "inodes"}


@dataclass(eq=False, repr=False)
class Disk(Check):
    """Without `path`: each file system that holds the scratch directory, /tmp, the agent's state or /."""

    KIND = "disk"
    BEFORE_JOB = True

    on_timeout: Literal["fail", "unknown"] = "fail"
    path: Optional[Path] = None
    min_free: Optional[Space] = None
    max_used: Optional[Space] = None
    min_free_inodes: Optional[Count] = None
    max_used_inodes: Optional[Count] = None
    min_size: Optional[Size] = None
    max_size: Optional[Size] = None
    min_inodes: Optional[int] = None
    max_inodes: Optional[int] = None
    writable: bool = True
    only_if_mounted: bool = False
    _table: object = field(default=None, init=False)
    _roomiest: Optional[os.statvfs_result] = field(default=None, init=False)
    """The disk at its emptiest, lately."""
    _forget_at: float = field(default=0, init=False)
    _recount_at: float = field(default=0, init=False)
    _members: dict[str, Check] = field(default_factory=dict, init=False)

    def is_family(self) -> bool:
        return self.path is None

    def facts(self) -> dict[str, str]:
        return {"path": self.path} if self.path else {}

    def covers(self, member: Check) -> bool:
        return self.writable and super().covers(member)

    def members(self, host: Host) -> dict[str, Check]:
        table = host.mounts.current()
        if table is not self._table:
            found: dict[str, Check] = {}
            for path in (host.scratch_dir, "/tmp", host.state_dir, "/"):
                if path and os.path.isdir(path):
                    # Diskless nodes boot with a read-only root, which is always full.
                    if path == "/" and os.statvfs(path).f_flag & os.ST_RDONLY:
                        continue
                    point = holder(table, os.path.realpath(path))
                    found.setdefault(f"{self.name}:{point}", replace(self, path=os.path.abspath(path)))
            self._table, self._members = table, found
        return self._members

    def run(self, host: Host) -> Outcome:
        assert self.path
        excused = self.only_if_mounted and self.path not in host.mounts.current()
        if excused and not os.path.exists(self.path):
            return Outcome("pass", f"{self.path} is not mounted")
        try:
            usage = os.statvfs(self.path)
        except PermissionError:
            raise
        except OSError as error:
            return Outcome("fail", f"{self.path}: {error.strerror}", problem="error")
        size, free = usage.f_blocks * usage.f_frsize, usage.f_bavail * usage.f_frsize
        measured: dict[str, float] = {"free_bytes": free, "size_bytes": size}
        if usage.f_files:
            measured["free_inodes"] = usage.f_favail
        if found := self._problem(usage):
            point = holder(host.mounts.current(), os.path.realpath(self.path))
            said, facts = self._blame(host, point, found[0], usage)
            if found[0] in _UNITS and not self._problem(os.statvfs(self.path)):
                return self.run(host)  # The files went while they were being counted.
            message = f"{self.path} {found[1]}{said}"
            return Outcome(
                "warn" if excused else "fail", message, measured, held=False, problem=found[0], mount=point, **facts
            )
        self._recount_at = 0
        if self._roomiest is None or usage.f_bavail >= self._roomiest.f_bavail or time.monotonic() > self._forget_at:
            self._roomiest, self._forget_at = usage, time.monotonic() + 3600
        low = self.min_free is None and self.max_used is None and self.writable and free < LOW.of(size)
        return Outcome("warn" if low else "pass", f"{self.path} has {format_size(free)} free", measured)

    def _blame(self, host: Host, point: str, problem: str, usage: os.statvfs_result) -> tuple[str, dict[str, str]]:
        """Who filled the disk, if jobs or users did: the end of the message, and the facts `owner` and `job`."""
        if problem not in _UNITS:
            return "", {}
        device, now = os.stat(self.path or point).st_dev, time.monotonic()
        if now >= self._recount_at:
            self._recount_at = now + RECOUNT_AFTER
            if fresh := self._holders(host, point, device, _UNITS[problem], usage):
                host.space_holders[device] = now, _UNITS[problem], fresh
        when, unit, holders = host.space_holders.get(device, (-math.inf, _UNITS[problem], []))
        if now - when > BLAME_FOR:
            return "", {}
        facts = {"owner": holders[0].user, "job": ",".join(use.job for use in holders if use.job)}
        said = some([use.describe(unit) for use in holders])
        return f"; {said}", {key: value for key, value in facts.items() if value}

    def _holders(self, host: Host, point: str, device: int, unit: Unit, usage: os.statvfs_result) -> list[Use]:
        def here(path: str) -> bool:
            return os.path.isdir(path) and os.stat(path).st_dev == device

        best = self._roomiest
        if unit == "bytes":
            taken = ((best.f_bfree if best else usage.f_blocks) - usage.f_bfree) * usage.f_frsize
        else:
            taken = (best.f_ffree if best else usage.f_files) - usage.f_ffree
        jobs, scratch = host.jobs(), host.scratch_dir
        attempts = leftovers.observe(leftovers.Places(scratch, jobs.cgroup)) if scratch and here(scratch) else []
        uses = [use_of_attempt(each, unit, 1 / len(attempts)) for each in attempts if each.attempt in jobs.live]
        places = filter(here, ("/tmp", "/var/tmp")) if point == "/" else [point]
        return culprits(uses, taken, unit) or culprits(use_by_owner(places, unit, 1), taken, unit)

    def _problem(self, usage: os.statvfs_result) -> tuple[str, str] | None:
        if self.writable and usage.f_flag & os.ST_RDONLY:
            return "read-only", "is read-only"
        size, free = usage.f_blocks * usage.f_frsize, usage.f_bavail * usage.f_frsize
        used = size - usage.f_bfree * usage.f_frsize
        need = self.min_free or (NEARLY_FULL if self.writable and not self.max_used else None)
        # As in df, a share leaves out the blocks reserved for root.
        if need and free < (limit := need.of(used + free)):
            return "full", f"has {format_size(free)} free, needs {format_size(limit)}"
        if self.max_used and used > (limit := self.max_used.of(used + free)):
            return "full", f"has {format_size(used)} in use, allows {format_size(limit)}"
        if self.min_size and size < self.min_size:
            return "wrong", f"holds {format_size(size)}, expected at least {format_size(self.min_size)}"
        if self.max_size and size > self.max_size:
            return "wrong", f"holds {format_size(size)}, expected at most {format_size(self.max_size)}"
        return self._inode_problem(usage.f_files, usage.f_favail) if usage.f_files else None

    def _inode_problem(self, total: int, free: int) -> tuple[str, str] | None:
        need = self.min_free_inodes or (FEW_INODES if self.writable and not self.max_used_inodes else None)
        if need and free < need.of(total):
            return "inodes", f"has {free} inodes free, needs {max(need.of(total), 1):.0f}"
        if self.max_used_inodes and total - free > self.max_used_inodes.of(total):
            return "inodes", f"has {total - free} inodes in use, allows {self.max_used_inodes.of(total):.0f}"
        if self.min_inodes and total < self.min_inodes:
            return "wrong", f"has {total} inodes, expected at least {self.min_inodes}"
        if self.max_inodes and total > self.max_inodes:
            return "wrong", f"has {total} inodes, expected at most {self.max_inodes}"
        return None

    def no_room(self, spec: JobSpec, host: Host, outcome: Outcome) -> str | None:
        free = outcome.measurements.get("free_bytes", spec.scratch)
        if spec.scratch > free and host.scratch_dir and self.path == os.path.abspath(host.scratch_dir):
            return f"{self.path} has {format_size(free)} free, the job needs {format_size(spec.scratch)}"
        return None
