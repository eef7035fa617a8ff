"""The node's clock against the server's."""

from __future__ import annotations

import ctypes
import time
from dataclasses import dataclass

from ...units import Duration, format_duration
from ..base import Check, Outcome
from ..host import Host

NOTABLE = 5.0
_TIME_ERROR = 5


def synchronized() -> bool:
    """Whether the kernel says that a time service keeps its clock. An all-zero request to adjtimex only reads."""
    return ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) not in (-1, _TIME_ERROR)


@dataclass(eq=False, repr=False)
class Clock(Check):
    """If a time service keeps this clock, the wrong one is the server's, which is no fault of the node."""

    KIND = "clock"
    SWEEPS = 20

    max_skew: Duration = 120.0

    def run(self, host: Host) -> Outcome:
        if host.booted_at is None:
            return Outcome("pass", "not compared with a server")
        skew = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - host.booted_at
        measured = {"skew_seconds": skew}
        seen = f"the clock is {format_duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} the server's"
        if abs(skew) <= self.max_skew:
            return Outcome("warn" if abs(skew) > NOTABLE else "pass", seen, measured)
        if synchronized():
            return Outcome("warn", f"{seen} although a time service keeps it; check the server's", measured)
        return Outcome("fail", f"{seen}, allows {format_duration(self.max_skew)}; no time service keeps it", measured)
