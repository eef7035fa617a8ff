"""A network link: up, as fast as it was, and not losing packets."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from ...errors import NodemendError
from ...units import Duration
from ..base import Check, Outcome
from ..host import Host, read_optional, read_text
from ..inventory import link_speed, links, load_baseline
from ..settings import Share, Speed

MIN_LOST = 100
"""Fewer lost packets in a window prove nothing, whatever their share."""
NOTABLE_DROPS, NOTABLE_TRAFFIC = 0.05, 0.8


class _Counters(NamedTuple):
    rx_bytes: float
    tx_bytes: float
    rx_packets: float
    tx_packets: float
    rx_errors: float
    tx_errors: float
    rx_dropped: float
    tx_dropped: float


@dataclass(eq=False, repr=False)
class Network(Check):
    """Without `interface`: each wired card or bond that is in the baseline or has been seen up."""

    KIND = "network"
    SWEEPS = 2
    FAMILY_SWEEPS = 20

    failures: int = 2
    interface: Optional[str] = None
    link: bool = True
    min_speed: Optional[Speed] = None
    max_errors: Share = 0.01
    max_drops: Optional[Share] = None
    max_traffic: Optional[Share] = None
    window: Duration = 30.0
    _members: dict[str, Check] = field(default_factory=dict, init=False)
    _sample: Optional[tuple[float, _Counters]] = field(default=None, init=False)
    _rates: Optional[Outcome] = field(default=None, init=False)

    def validate(self) -> None:
        if self.interface is not None and not re.fullmatch(r"\w[\w.@-]{0,14}", self.interface, re.ASCII):
            raise NodemendError(f"{self.interface!r} is not the name of a network interface")

    def is_family(self) -> bool:
        return self.interface is None

    def facts(self) -> dict[str, str]:
        return {"interface": self.interface} if self.interface else {}

    def covers(self, member: Check) -> bool:
        return self.link and super().covers(member)

    def members(self, host: Host) -> dict[str, Check]:
        for name, speed in {**links(host), **load_baseline(host).links}.items():
            self._members = {**self.each("interface", [name], min_speed=self.min_speed or speed), **self._members}
        return self._members

    def run(self, host: Host) -> Outcome:
        directory = f"{host.root}/sys/class/net/{self.interface}"
        state = read_optional(f"{directory}/operstate")
        if not state:
            return Outcome("fail", f"there is no interface {self.interface}", problem="missing")
        if not self.link:
            return Outcome("pass", f"{self.interface} exists")
        if state not in ("up", "unknown"):
            self._sample = self._rates = None
            return Outcome("fail", f"the link of {self.interface} is {state}", problem="down")
        now = time.monotonic()
        if self._rates is None or self._sample is None or now - self._sample[0] >= self.window:
            self._rates = self._measure(host, directory, now)
        rates = self._rates
        return Outcome(rates.status, rates.message, rates.measurements, held=False, **rates.facts)

    def _measure(self, host: Host, directory: str, now: float) -> Outcome:
        counters = _Counters(*(int(read_text(f"{directory}/statistics/{name}")) for name in _Counters._fields))
        before, self._sample = self._sample, (now, counters)
        speed = link_speed(directory)
        if self.min_speed and 0 < speed < self.min_speed:
            self._sample = None
            message = f"{self.interface} runs at {speed:g} Gb/s, expected {self.min_speed:g}"
            # A bond that has lost a member is doing what it is there for.
            spare = os.path.exists(f"{directory}/bonding") and self.name.endswith(f":{self.interface}")
            return Outcome("warn" if spare else "fail", message, problem="slow")
        if before is None:
            return Outcome("pass", f"{self.interface} is up")
        grown = _Counters(*(max(new - old, 0) for new, old in zip(counters, before[1])))
        return self._judge(grown, now - before[0], speed, host.busy(now - before[0]))

    def _judge(self, grown: _Counters, seconds: float, speed: float, busy: bool) -> Outcome:
        errors, drops = grown.rx_errors + grown.tx_errors, grown.rx_dropped + grown.tx_dropped
        packets = grown.rx_packets + grown.tx_packets
        measured = {
            "received_bytes_per_second": grown.rx_bytes / seconds,
            "sent_bytes_per_second": grown.tx_bytes / seconds,
            "errors_per_second": errors / seconds,
            "drops_per_second": drops / seconds,
        }
        error_share = errors / (packets + errors) if errors >= MIN_LOST else 0
        drop_share = drops / (packets + drops) if drops >= MIN_LOST else 0
        traffic = max(grown.rx_bytes, grown.tx_bytes) * 8 / seconds / (speed * 1e9) if speed and not busy else 0
        findings = [
            (limit is not None, problem, f"{self.interface} {words.format(share)}, allows {allowed * 100:g}%")
            for problem, words, share, limit, notable in (
                ("errors", "has errors in {:.1%} of its packets", error_share, self.max_errors, 1),
                ("drops", "drops {:.1%} of its packets", drop_share, self.max_drops, NOTABLE_DROPS),
                ("traffic", "is {:.0%} busy with no job running", traffic, self.max_traffic, NOTABLE_TRAFFIC),
            )
            if share > (allowed := notable if limit is None else limit)
        ]
        if not findings:
            return Outcome("pass", f"{self.interface} is up", measured)
        gates, problem, message = max(findings)
        return Outcome("fail" if gates else "warn", message, measured, problem=problem)
