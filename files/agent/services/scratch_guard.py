"""Stops a job that fills the scratch disk, before its neighbours' writes fail."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from dataclasses import dataclass, field

from ....plugins.module_utils.checks.host import Host
from ....plugins.module_utils.checks.kinds.disk import FEW_INODES, NEARLY_FULL
from ....plugins.module_utils.checks.space_use import Unit, Use, culprits, use_of_attempt
from ....plugins.module_utils.recovery import leftovers
from ..agent import Agent
from ..attempts import Attempt
from ..link import LOCAL_JOBS

LEAST = {"bytes": NEARLY_FULL, "inodes": FEW_INODES}
FASTEST: dict[Unit, float] = {"bytes": 8e9, "inodes": 1e6}
"""What jobs can take in a second. The disk is looked at often enough for that."""
SHORTEST_PAUSE, LONGEST_PAUSE = 0.005, 0.25
TIME_TO_STOP = 0.25
"""A job is stopped when, at its pace, the disk would be full in this many seconds."""
ALONE_GRACE = 30
"""How long a job with no neighbour may keep the disk full, which keeps new jobs off the node."""
BLAME_FOR = 10
"""A job that fails within so many seconds of another's stop may have met a full disk, unseen between two looks."""


@dataclass
class _Gauge:
    """The room on the scratch disk, in one unit."""

    unit: Unit
    size: float = 0
    free: float = 0
    seen: float = -math.inf
    rate: float = 0
    short_since: float = math.inf
    rest_until: float = 0
    last_stop: float = math.inf
    """The room when a job was last stopped."""
    at_start: dict[Attempt, float] = field(default_factory=dict)

    @property
    def floor(self) -> float:
        """The least room with which the disk check passes."""
        return LEAST[self.unit].of(self.size)

    def update(self, size: float, free: float, jobs: list[Attempt]) -> None:
        now = time.monotonic()
        elapsed = max(now - self.seen, SHORTEST_PAUSE)
        self.rate = max((self.free - free) / elapsed, self.rate * 0.5 ** (elapsed / TIME_TO_STOP))
        self.size, self.free, self.seen = size, free, now
        # What the disk held before a job that an earlier run of the agent started is unknown.
        self.at_start = {job: self.at_start.get(job, free if job.assignment else size) for job in jobs}
        if free < self.floor + min(self.rate * TIME_TO_STOP, size / 3):
            self.short_since = min(self.short_since, now)
        else:
            self.short_since, self.rest_until = math.inf, 0


def _room(place: str) -> dict[Unit, tuple[int, int]]:
    """The disk's size, and how much of that is free."""
    disk = os.statvfs(place)
    return {
        "bytes": (disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize),
        "inodes": (disk.f_files, disk.f_favail),
    }


def choose(uses: list[Use], floor: float) -> list[Use]:
    """Of the largest holders, those that are writing, or else the largest. Pure."""
    large = [use for use in uses if use.held > floor or not use.whole]
    return [use for use in large if use.recent > floor] or large[:1]


class _Guard:
    def __init__(self, agent: Agent, host: Host) -> None:
        self._agent, self._host = agent, host
        self._gauges = _Gauge("bytes"), _Gauge("inodes")
        self._stopped_at = -math.inf
        self.wake = threading.Event()

    def guard_for_ever(self) -> None:
        while True:
            self.wake.clear()
            given = [each for each in self._agent.attempts.all() if each.job < LOCAL_JOBS and not each.ended]
            pause = LONGEST_PAUSE
            with contextlib.suppress(OSError):
                pause = self._look([each for each in given if each.supervised])
            time.sleep(pause) if given else self.wake.wait()

    def recent_shortage(self) -> str | None:
        """What may have made another job fail a moment ago. That job's own files are gone by now."""
        place = self._agent.places.scratch_dir
        # One allocation can fill the disk, and fail a neighbour, between two looks.
        full = any(free < LEAST[unit].of(size) for unit, (size, free) in _room(place).items())
        recent = (full and self._agent.attempts.live()) or time.monotonic() - self._stopped_at < BLAME_FOR
        return f"another job had filled {place}" if recent else None

    def _look(self, jobs: list[Attempt]) -> float:
        """Returns the seconds until the next look."""
        room, pause = _room(self._agent.places.scratch_dir), LONGEST_PAUSE
        for gauge in self._gauges:
            size, free = room[gauge.unit]
            gauge.update(size, free, jobs)
            if jobs and gauge.seen - gauge.short_since >= (ALONE_GRACE if len(jobs) == 1 else 0):
                self._relieve(gauge, jobs)
            if size:
                pause = min(pause, max((free - gauge.floor) / FASTEST[gauge.unit], SHORTEST_PAUSE))
        return pause

    def _relieve(self, gauge: _Gauge, jobs: list[Attempt]) -> None:
        # The files of a job that was stopped take a moment to go. Others go too only if the room keeps shrinking.
        shrinking = gauge.free < gauge.last_stop / 2
        if not shrinking and (any(job.aborted for job in jobs) or gauge.seen < gauge.rest_until):
            return
        found = self._measure(gauge, jobs)
        gauge.last_stop, gauge.rest_until = gauge.free, time.monotonic() + 1 + 5 * (time.monotonic() - gauge.seen)
        by_id, place = {str(job.job): job for job in jobs}, self._agent.places.scratch_dir
        found = [use for use in found if self._may_stop(by_id[use.job], use, gauge.unit)]
        for use in choose(found, gauge.floor):
            attempt = by_id[use.job]
            self._host.space_holders[os.stat(place).st_dev] = time.monotonic(), gauge.unit, found
            self._stopped_at = time.monotonic()
            if not attempt.aborted:
                reason = f"it was killed for filling {place}, which other jobs need"
                self._agent.attempts.abort(attempt, f"{reason}: {use.describe(gauge.unit)}")
                self._agent.event("scratch_full", f"{place} is nearly full: {use.describe(gauge.unit)}", attempt.job)

    def _measure(self, gauge: _Gauge, jobs: list[Attempt]) -> list[Use]:
        """Count a little of each job's files, and more only while that explains nothing."""
        names = {job.name for job in jobs}
        places = [each for each in leftovers.observe(self._agent.places) if each.attempt in names]
        taken, seconds = max(gauge.at_start.values()) - gauge.free, 0.02
        while True:
            uses = [use_of_attempt(each, gauge.unit, seconds) for each in places]
            unfinished = sum(not use.whole for use in uses)
            found = culprits(uses, taken, gauge.unit)
            if not unfinished or (found and (gauge.unit == "bytes" or unfinished == 1)) or seconds > 10:
                return found
            seconds *= 8

    def _may_stop(self, attempt: Attempt, use: Use, unit: Unit) -> bool:
        """A job that has the whole node hurts nobody, and one within its `--scratch` has a right to the space."""
        share = attempt.state.share if attempt.state else None
        return share is not None and not share.whole_node and (unit == "inodes" or use.held > share.scratch)


def start(agent: Agent) -> None:
    """Watch the disk while the built-in queue has jobs on the node."""
    if agent.monitor and agent.config.scheduler == "builtin" and not agent.config.observe:
        guard = _Guard(agent, agent.monitor.host)
        agent.on_attempt.append(lambda _: guard.wake.set())
        agent.failure_checks.append(guard.recent_shortage)
        agent.run(guard.guard_for_ever)
