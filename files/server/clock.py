"""The server's two times: a steady one for durations and deadlines, and dates for people."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...plugins.module_utils.processes import boot_id
from .store.store import Store

LEASE = 10
TRUST_AFTER = 7 * 86400
"""The wall clock must keep a new setting for this long before anything is deleted by it."""


class SystemClock:
    """The machine's clocks and the event loop's timers. Tests put a made-up one in its place."""

    wall, monotonic, boot = staticmethod(time.time), staticmethod(time.monotonic), staticmethod(boot_id)
    sleep = staticmethod(asyncio.sleep)

    def later(self, seconds: float, callback: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()
        loop.call_later(seconds, callback) if seconds > 0.005 else loop.call_soon(callback)


@dataclass(frozen=True)
class _Saved:
    boot: str
    zero: float
    """The steady time at which that boot's monotonic clock read zero."""
    lease: float
    """No steady time in the database is later."""
    offset: int = 0
    """How far the wall clock is ahead."""
    offset_since: float = 0
    trusted_offset: int = 0


class Clock:
    """Steady time begins as the date, and then only runs on. It stands still while the server's host is off."""

    def __init__(self, system: SystemClock, store: Store) -> None:
        self.system, self._saved = system, store.saved("clock", _Saved)
        last = self._saved.get("") or _Saved("", 0, system.wall())
        if last.boot != system.boot():
            last = self._saved[""] = replace(last, boot=system.boot(), zero=last.lease - system.monotonic())
        self._zero = last.zero
        self.started = self.now()
        """When this run of the server began. Nobody is blamed for what it has not had time to hear."""

    def now(self) -> float:
        return self._zero + self.system.monotonic()

    def date(self, moment: float | None = None) -> float:
        """What the wall clock reads now, or at a steady moment."""
        return self.system.wall() if moment is None else moment + round(self.system.wall() - self.now())

    def cutoff(self, age: float) -> float:
        """What is dated before this is surely older than `age`, even if the wall clock has leapt."""
        return min(self.system.wall(), self.now() + self._saved[""].trusted_offset) - age

    def save(self) -> None:
        """Called with each commit, so that the time after a reboot is later than any that was stored."""
        saved, now = self._saved[""], self.now()
        if now > saved.lease:
            if abs((offset := round(self.system.wall() - now)) - saved.offset) > 60:
                saved = replace(saved, offset=offset, offset_since=now)
            trusted = saved.offset if now > saved.offset_since + TRUST_AFTER else saved.trusted_offset
            self._saved[""] = replace(saved, lease=now + LEASE, trusted_offset=trusted)
