"""Systemd units that must be active."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Optional

from ...errors import NodemendError
from ..base import Check, Outcome
from ..commands import run_command
from ..host import Host

NEEDED_IF_ENABLED = ("sssd", "nslcd", "autofs")
"""Without them a job has no user or no home."""
_UNIT_TYPES = (".service", ".socket", ".mount", ".automount", ".target", ".timer", ".path", ".swap")


@dataclass(eq=False, repr=False)
class Service(Check):
    """Without `unit`: those of sssd, nslcd and autofs that are enabled."""

    KIND = "service"
    FAMILY_SWEEPS = 20

    failures: int = 2
    unit: Optional[str] = None

    def validate(self) -> None:
        if self.unit is not None and not re.fullmatch(r"\w[\w:.@\\-]{0,254}", self.unit, re.ASCII):
            raise NodemendError(f"{self.unit!r} is not the name of a systemd unit")

    def is_family(self) -> bool:
        return self.unit is None

    def facts(self) -> dict[str, str]:
        return {"service": self.unit} if self.unit else {}

    def members(self, host: Host) -> dict[str, Check]:
        wanted = "/etc/systemd/system/multi-user.target.wants"
        booted = os.path.isdir("/run/systemd/system")
        return self.each("unit", (u for u in NEEDED_IF_ENABLED if booted and os.path.lexists(f"{wanted}/{u}.service")))

    def run(self, host: Host) -> Outcome:
        assert self.unit
        unit = self.unit if self.unit.endswith(_UNIT_TYPES) else f"{self.unit}.service"
        # systemd keeps this link, for its journal, while the unit is up. It saves a command at each sweep.
        if os.path.lexists(f"/run/systemd/units/invocation:{unit}"):
            return Outcome("pass", f"{unit} is active")
        asked = "--property=LoadState,ActiveState,ConditionResult,ConditionTimestampMonotonic"
        finished = run_command(["systemctl", "show", asked, unit], self.timeout, host.stopping)
        if finished.status:
            raise NodemendError(f"systemctl {finished.ending()}: {finished.summary()}")
        state = dict(line.split("=", 1) for line in finished.output.splitlines())
        if state["ActiveState"] in ("active", "reloading"):
            return Outcome("pass", f"{unit} is active")
        # Some distributions enable sssd everywhere, and let a condition skip it where it has no settings.
        skipped = state["ConditionResult"] == "no" and state["ConditionTimestampMonotonic"] != "0"
        if skipped and self.name.endswith(f":{self.unit}"):
            return Outcome("pass", f"{unit} is not set up on this node")
        seen = "not installed" if state["LoadState"] == "not-found" else state["ActiveState"]
        return Outcome("fail", f"{unit} is {seen}, expected active")
