"""Zombies that nobody reaps, and processes that SIGKILL does not end."""

from __future__ import annotations

import re
import signal
from collections import Counter
from dataclasses import dataclass, field
from typing import Optional

from ... import processes
from ...processes import Process
from ...text import some
from ..base import Check, Outcome
from ..host import Host

MANY_ZOMBIES = 1000
_PENDING = re.compile(rb"\n(?:SigPnd|ShdPnd):\s*(\w+)")


def _killed(process: Process) -> bool:
    masks = _PENDING.findall(processes.content(process.pid, "status"))
    return any(int(mask, 16) >> (signal.SIGKILL - 1) & 1 for mask in masks)


@dataclass(eq=False, repr=False)
class Stuck(Check):
    """A job's survivors gate the node through the leftovers check. Others warn, unless a limit is set."""

    KIND = "processes"
    SWEEPS = 40

    max_zombies: Optional[int] = None
    max_unkillable: Optional[int] = None
    _dying: set[tuple[int, int]] = field(default_factory=set, init=False)

    def run(self, host: Host) -> Outcome:
        table = host.processes()
        zombies = Counter(process.ppid for process in table if process.state == "Z" and process.dead)
        dying = [process for process in table if process.state == "D" and not process.kernel and _killed(process)]
        unkillable = [process for process in dying if process.identity in self._dying]
        self._dying = {process.identity for process in dying}
        count = sum(zombies.values())
        measured: dict[str, float] = {"processes": len(table), "zombies": count, "unkillable": len(unkillable)}
        outcomes = []
        if len(unkillable) > (self.max_unkillable or 0):
            names = some([process.label for process in unkillable], 10)
            outcomes.append((self.max_unkillable is not None, f"processes outlived SIGKILL: {names}"))
        if count > (MANY_ZOMBIES if self.max_zombies is None else self.max_zombies):
            parent, children = zombies.most_common(1)[0]
            outcomes.append((self.max_zombies is not None, f"{count} zombies; PID {parent} has not reaped {children}"))
        if outcomes:
            gates, message = max(outcomes)
            return Outcome("fail" if gates else "warn", message, measured)
        return Outcome("pass", f"{len(table)} processes", measured)
