"""The memory controllers' counts of ECC errors."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Optional

from ...processes import boot_id
from ..base import Check, Outcome
from ..growth import Growth
from ..host import Host, entries, read_optional
from ..memo import Memo


@dataclass
class _Cleared:
    """The counters run until a reboot, so `clear` notes where they stood."""

    boot: str = ""
    uncorrected: int = 0


def _count(host: Host, file: str) -> dict[str, int]:
    directory = f"{host.root}/sys/devices/system/edac/mc"
    texts = {name: read_optional(f"{directory}/{name}/{file}") for name in entries(directory) if name.startswith("mc")}
    return {name: int(text) for name, text in texts.items() if text}


@dataclass(eq=False, repr=False)
class Ecc(Check):
    """One uncorrected error holds the node. Corrected ones gate it while they come fast."""

    KIND = "ecc"
    SWEEPS = 20

    max_corrected_per_hour: int = 1000
    _growth: Growth = field(default_factory=lambda: Growth(3600), init=False)
    _cleared: Optional[Memo[_Cleared]] = field(default=None, init=False)

    def run(self, host: Host) -> Outcome:
        corrected, uncorrected = _count(host, "ce_count"), _count(host, "ue_count")
        if not corrected:
            return Outcome("pass", "no ECC counters")
        cleared = self._memo(host).value
        lately = self._growth.add(sum(corrected.values()), time.monotonic())
        total = sum(uncorrected.values())
        measured: dict[str, float] = {"corrected_per_hour": lately, "uncorrected": total}
        if total > (cleared.uncorrected if cleared.boot == boot_id() else 0):
            where = ", ".join(name for name, count in uncorrected.items() if count)
            return Outcome("fail", f"{total} uncorrected memory errors, on {where}", measured, held=True)
        if lately > self.max_corrected_per_hour:
            message = f"{lately} corrected memory errors in an hour, allows {self.max_corrected_per_hour}"
            return Outcome("fail", message, measured)
        return Outcome("warn" if lately else "pass", f"{lately} corrected memory errors in an hour", measured)

    def clear(self, host: Host) -> None:
        self._growth = Growth(3600)
        memo = self._memo(host)
        memo.value = _Cleared(boot_id(), sum(_count(host, "ue_count").values()))
        memo.save()

    def _memo(self, host: Host) -> Memo[_Cleared]:
        self._cleared = self._cleared or Memo(_Cleared, host, self.name)
        return self._cleared
