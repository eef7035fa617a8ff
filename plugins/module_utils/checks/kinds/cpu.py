"""Processors that are busy with no job to explain it."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass, field
from typing import Annotated, Optional

from ...errors import NodemendError
from ..base import Check, Outcome
from ..host import Host, read_text
from ..inventory import count_cores, count_threads
from ..settings import Share

NOTABLE = 0.5


def _parse_load(value: object) -> tuple[float, str]:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)(?: ?(?:/|per) ?(core|thread))?", str(value).strip(), re.ASCII)
    if not match:
        raise NodemendError(f"{value!r} is not a load; write it like 40, 2/core or 1.5/thread")
    return float(match[1]), match[2] or ""


def _allowed(limit: tuple[float, str], host: Host) -> float:
    load, per = limit
    return load * (count_cores(host)[1] if per == "core" else count_threads(host) if per else 1)


Load = Annotated[tuple[float, str], _parse_load]


@dataclass(eq=False, repr=False)
class Cpu(Check):
    """Only `max_busy` and the load limits gate, since a backup or a build by hand is no sickness."""

    KIND = "cpu"
    SWEEPS = 10

    failures: int = 3
    max_busy: Optional[Share] = None
    max_load_1m: Optional[Load] = None
    max_load_5m: Optional[Load] = None
    max_load_15m: Optional[Load] = None
    excuse_jobs: bool = True
    _last: tuple[float, int, int] = field(default=(0, 0, 0), init=False)

    def run(self, host: Host) -> Outcome:
        loads = os.getloadavg()
        measured = {"load": loads[0]}
        ticks = [int(word) for word in read_text(f"{host.root}/proc/stat").partition("\n")[0].split()[1:9]]
        now, total, idle = time.monotonic(), sum(ticks), ticks[3] + ticks[4]
        (then, total_then, idle_then), self._last = self._last, (now, total, idle)
        if then and total > total_then:
            measured["busy_ratio"] = min(max(1 - (idle - idle_then) / (total - total_then), 0), 1)
        busy = measured.get("busy_ratio", 0)
        if self.excuse_jobs and host.busy(now - then if then else 0):
            return Outcome("pass", f"load {loads[0]:.1f}, with jobs running", measured)
        limits = (self.max_load_1m, self.max_load_5m, self.max_load_15m)
        for minutes, load, limit in zip((1, 5, 15), loads, limits):
            # A load average takes a few of its periods to forget a job.
            if limit and load > (most := _allowed(limit, host)) and not (self.excuse_jobs and host.busy(minutes * 180)):
                return Outcome("fail", f"the {minutes}-minute load is {load:.1f}, allows {most:g}", measured)
        if self.max_busy is not None and busy > self.max_busy:
            return Outcome("fail", f"the CPUs are {busy:.0%} busy, allows {self.max_busy:.0%}", measured)
        if self.max_busy is None and self.excuse_jobs and busy > NOTABLE:
            return Outcome("warn", f"the CPUs are {busy:.0%} busy with no job running", measured)
        return Outcome("pass", f"load {loads[0]:.1f}", measured)
