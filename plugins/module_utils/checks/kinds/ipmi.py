"""Temperatures, fans, voltages, power and the event log, from the node's BMC."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from ...errors import NodemendError
from ...ipmi.bmc import IPMI_PORT, Bmc
from ...ipmi.readings import Readings, alarms
from ...units import Duration
from ..base import Outcome
from ..host import Host
from ..memo import Memo
from ..sensor_check import SensorCheck
from ..settings import Path

MAX_ALARM = 500


@dataclass
class _Log:
    stamp: str = ""
    seen: list[str] = field(default_factory=list)
    alarm: str = ""


@dataclass(eq=False, repr=False)
class Ipmi(SensorCheck):
    """In band unless `address` is given; an `https://` address means Redfish."""

    KIND = "ipmi"

    interval: Optional[Duration] = 60.0
    timeout: Duration = 45.0
    address: Optional[str] = None
    port: int = IPMI_PORT
    user: str = ""
    password_file: Optional[Path] = None
    fingerprint: Optional[str] = None
    ca_file: Optional[Path] = None
    _log: Optional[Memo[_Log]] = field(default=None, init=False)

    def validate(self) -> None:
        self._bmc("")
        if self.address:
            self.require("user", "password_file")

    def run(self, host: Host) -> Outcome:
        bmc = self._bmc(self._password())
        if not bmc.present():
            return Outcome("pass", "no BMC")
        log = self._log = self._log or Memo(_Log, host, self.name)
        cache = f"{host.state_dir}/ipmi" if host.state_dir and not host.standalone else None
        readings = bmc.read(self.timeout, host.stopping, log_stamp=log.value.stamp, cache_dir=cache)
        self._follow(log.value, readings)
        log.save()
        return self.verdict(readings, log.value.alarm)

    def clear(self, host: Host) -> None:
        log = self._log = self._log or Memo(_Log, host, self.name)
        log.value.alarm = ""
        log.save()

    def _bmc(self, password: str) -> Bmc:
        return Bmc(self.address, self.port, self.user, password, self.fingerprint, self.ca_file)

    def _follow(self, log: _Log, readings: Readings) -> None:
        """What the log held when the node was first checked is history."""
        if readings.events is None:
            return
        if log.stamp:
            seen = set(log.seen)
            for entry in alarms([entry for entry in readings.events if entry.key() not in seen]):
                if not self.ignored(entry.name) and (said := f"{entry.name}: {entry.text}") not in log.alarm:
                    log.alarm = (f"{log.alarm}; then {said}" if log.alarm else f"the BMC logged {said}")[:MAX_ALARM]
        log.stamp, log.seen = readings.log_stamp, [entry.key() for entry in readings.events]

    def _password(self) -> str:
        if not self.password_file:
            return ""
        try:
            with open(self.password_file, encoding="utf-8-sig") as file:
                return file.readline(256).rstrip("\n")
        except (OSError, UnicodeError) as error:
            raise NodemendError(f"cannot read the BMC's password: {error}") from None
