"""Measures who holds the space of a file system: which job, or else which user."""

from __future__ import annotations

import contextlib
import os
import pwd
import stat
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..recovery import leftovers
from ..recovery.remove import prune
from ..units import format_size

Unit = Literal["bytes", "inodes"]
RECENT = 3
"""Seconds for which a file that changed counts as being written."""
_USERS = range(1000, 2**32)
_NOBODY = 65534


@dataclass
class Use:
    """What one job or user holds, in one unit. `whole` is false if the time ran out before all was counted."""

    uid: int = 0
    job: str = ""
    held: int = 0
    recent: int = 0
    whole: bool = True

    def describe(self, unit: Unit) -> str:
        """`job 17 of alice holds 3 GiB`."""
        owner = f"job {self.job} of {self.user}" if self.job else self.user
        amount = format_size(self.held) if unit == "bytes" else f"{self.held} files"
        return f"{owner} holds {'' if self.whole else 'over '}{amount}"

    @property
    def user(self) -> str:
        with contextlib.suppress(KeyError):
            return pwd.getpwuid(self.uid).pw_name
        return f"uid {self.uid}"

    def add(self, status: os.stat_result, unit: Unit) -> None:
        """Count one name of a file."""
        names = 1 if stat.S_ISDIR(status.st_mode) else max(status.st_nlink, 1)
        amount = status.st_blocks * 512 // names if unit == "bytes" else 1
        self.held += amount
        self.recent += amount if time.time() - status.st_ctime < RECENT else 0


class _OutOfTime(Exception):
    pass


def use_of_attempt(attempt: leftovers.Leftover, unit: Unit, seconds: float) -> Use:
    """Its scratch directory, and the files there that it has removed but keeps open."""
    use = Use(job=attempt.attempt.partition(".")[0])
    with contextlib.suppress(OSError):
        top = os.lstat(attempt.scratch or "")
        parts = use_by_owner([attempt.scratch or ""], unit, seconds)
        use.uid, use.whole = top.st_uid, all(part.whole for part in parts)
        use.held, use.recent = sum(part.held for part in parts), sum(part.recent for part in parts)
        for status in {each.st_ino: each for each in _removed_files(attempt) if each.st_dev == top.st_dev}.values():
            use.add(status, unit)
    return use


def use_by_owner(directories: Iterable[str], unit: Unit, seconds: float) -> list[Use]:
    """What each owner has below the directories, without following a link or crossing a mount."""
    uses: dict[int, Use] = defaultdict(Use)
    deadline, whole = time.monotonic() + seconds, True

    def count(name: str, status: os.stat_result) -> bool:
        uses[status.st_uid].add(status, unit)
        if time.monotonic() > deadline:
            raise _OutOfTime
        return False

    try:
        for directory in directories:
            prune(directory, take=count, dry_run=True)
    except _OutOfTime:
        whole = False
    return [Use(uid, "", use.held, use.recent, whole) for uid, use in uses.items()]


def culprits(uses: list[Use], taken: float, unit: Unit) -> list[Use]:
    """The largest holders, if jobs or ordinary users hold at least half of what was `taken`. Pure."""
    uses = [use for use in uses if use.job or (use.uid in _USERS and use.uid != _NOBODY)]
    uses.sort(key=lambda use: -use.held)
    # Whoever has more files than could be counted has used up the inodes.
    if uses and (2 * sum(use.held for use in uses) >= taken or (unit == "inodes" and not uses[0].whole)):
        return [use for use in uses if use.held and 2 * use.held >= uses[0].held]
    return []


def _removed_files(attempt: leftovers.Leftover) -> Iterable[os.stat_result]:
    for process in leftovers.processes_of(attempt):
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with contextlib.suppress(OSError):
                    if os.readlink(descriptor).endswith(" (deleted)"):
                        yield descriptor.stat()
