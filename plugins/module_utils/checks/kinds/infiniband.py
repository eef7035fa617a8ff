"""An InfiniBand port: active, as fast as it was, and with a clean cable."""

from __future__ import annotations

import fnmatch
import time
from dataclasses import dataclass, field
from typing import Optional

from ...errors import NodemendError
from ...records import suggest
from ..base import Check, Outcome
from ..growth import Growth
from ..host import Host, read_optional
from ..inventory import load_baseline, port_directory, port_speed, ports
from ..settings import Speed

PER_HOUR = {
    "link_downed": 3,
    "link_error_recovery": 10,
    "symbol_error": 1000,
    "port_rcv_errors": 1000,
    "local_link_integrity_errors": 10,
    "excessive_buffer_overrun_errors": 10,
}
BITS = dict(zip(PER_HOUR, (8, 8, 16, 16, 4, 4)))
"""How wide each counter is. It stops at its largest value."""


@dataclass(eq=False, repr=False)
class InfiniBand(Check):
    """Without `port`: each one in the baseline or seen active. A glob asks for one good port among its matches."""

    KIND = "infiniband"
    SWEEPS = 5
    FAMILY_SWEEPS = 20

    port: Optional[str] = None
    speed: Optional[Speed] = None
    min_speed: Optional[Speed] = None
    max_per_hour: dict[str, int] = field(default_factory=dict)
    _members: dict[str, Check] = field(default_factory=dict, init=False)
    _growth: dict[tuple[str, str], Growth] = field(default_factory=dict, init=False)
    _overrun: set[tuple[str, str]] = field(default_factory=set, init=False)
    """The counters that passed their limit on the way to their largest value."""

    def validate(self) -> None:
        for counter in self.max_per_hour.keys() - PER_HOUR.keys():
            raise NodemendError(f"max_per_hour: unknown counter {counter!r}; {suggest(counter, PER_HOUR)}")

    def is_family(self) -> bool:
        return self.port is None

    def facts(self) -> dict[str, str]:
        return {"port": self.port} if self.port else {}

    def members(self, host: Host) -> dict[str, Check]:
        for name, speed in {**ports(host), **load_baseline(host).ports}.items():
            self._members = {**self.each("port", [name], min_speed=self.min_speed or speed), **self._members}
        return self._members

    def run(self, host: Host) -> Outcome:
        assert self.port
        names = fnmatch.filter(ports(host), self.port) if "*" in self.port else [self.port]
        outcomes = [self._look(host, name) for name in names]
        nothing = Outcome("fail", f"no InfiniBand port like {self.port} is active", problem="down")
        return min(outcomes, key=lambda outcome: ("pass", "warn", "fail").index(outcome.status), default=nothing)

    def clear(self, host: Host) -> None:
        self._growth, self._overrun = {}, set()

    def _look(self, host: Host, port: str) -> Outcome:
        directory = port_directory(host, port)
        state, physical = (read_optional(f"{directory}/{file}").partition(": ")[2] for file in ("state", "phys_state"))
        if not state:
            return Outcome("fail", f"there is no InfiniBand port {port}", problem="missing")
        if state != "ACTIVE":
            return Outcome("fail", f"{port} is {state} ({physical}), expected ACTIVE", problem="down")
        speed = port_speed(directory)
        if speed < (self.min_speed or 0) or speed != (self.speed or speed):
            message = f"{port} runs at {speed:g} Gb/s, expected {self.speed or self.min_speed:g}"
            return Outcome("fail", message, problem="slow")
        measured: dict[str, float] = {}
        outcome = Outcome("pass", f"{port} is active at {speed:g} Gb/s")
        for counter, limit in {**PER_HOUR, **self.max_per_hour}.items():
            if (text := read_optional(f"{directory}/counters/{counter}")).isdigit():
                grown = self._growth.setdefault((port, counter), Growth(3600)).add(int(text), time.monotonic())
                measured[f"{counter}_per_hour"] = grown
                full = int(text) == 2 ** BITS[counter] - 1
                if not full:
                    self._overrun.discard((port, counter))
                elif grown > limit:
                    self._overrun.add((port, counter))
                if grown > limit:
                    message = f"{port} counted {grown} {counter} in an hour, allows {limit}"
                    outcome = Outcome("fail", message, problem="errors")
                elif full and outcome.status != "fail":
                    message = f"{port} can count no more {counter} than its {text}; reset it with perfquery -R"
                    outcome = Outcome("fail" if (port, counter) in self._overrun else "warn", message, problem="errors")
        outcome.measurements = measured
        return outcome
