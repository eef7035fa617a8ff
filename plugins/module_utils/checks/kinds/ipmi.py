"""Temperatures, fans, voltages, power and the event log, from the node's BMC."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional

from ...errors import NodemendError
from ...ipmi.bmc import Bmc
from ...ipmi.readings import Readings, alarms, judge, overheating
from ...units import Duration
from ..base import Check, Outcome
from ..host import Host
from ..memo import Memo
from ..patterns import Patterns
from ..settings import Path

_UNITS = {"°C": "celsius", "°F": "fahrenheit", "RPM": "rpm", "W": "watts", "V": "volts", "A": "amperes"}


@dataclass
class _Log:
    stamp: str = ""
    seen: list[str] = field(default_factory=list)
    alarm: str = ""


@dataclass(eq=False, repr=False)
class Ipmi(Check):
    """In band unless `address` is given. The agent acts on `shutdown`; a single sweep never does."""

    KIND = "ipmi"

    interval: Optional[Duration] = 60.0
    timeout: Duration = 45.0
    address: Optional[str] = None
    port: int = 623
    user: str = ""
    password_file: Optional[Path] = None
    ignore: Patterns = ()
    shutdown: bool = False
    _log: Optional[Memo[_Log]] = field(default=None, init=False)

    def validate(self) -> None:
        Bmc(self.address, self.port, self.user)
        if self.address:
            self.require("user", "password_file")

    def run(self, host: Host) -> Outcome:
        bmc = Bmc(self.address, self.port, self.user, self._password())
        if not bmc.present():
            return Outcome("pass", "no BMC")
        log = self._log = self._log or Memo(_Log, host, self.name)
        cache = f"{host.state_dir}/ipmi" if host.state_dir and not host.standalone else None
        readings = bmc.read(self.timeout, host.stopping, log_stamp=log.value.stamp, cache_dir=cache)
        self._follow(log.value, readings)
        log.save()
        sensors = [sensor for sensor in readings.sensors if not self._ignored(sensor.name)]
        measured = {
            f"{sensor.name}_{_UNITS[sensor.units]}" if sensor.units in _UNITS else sensor.name: sensor.value
            for sensor in sensors
            if sensor.value is not None
        }
        if readings.watts is not None:
            measured["power_watts"] = readings.watts
        verdicts = [judge(sensor) for sensor in sensors]
        critical = [why for severity, why in verdicts if severity == "critical"]
        if critical or log.value.alarm:
            problem = "overheating" if any(map(overheating, sensors)) else "sensor" if critical else "event"
            message = "; ".join(filter(None, [*critical, log.value.alarm]))
            remedy = {"remedy": "shutdown"} if self.shutdown and problem == "overheating" else {}
            return Outcome("fail", message, measured, held=bool(log.value.alarm), problem=problem, **remedy)
        if warnings := [why for severity, why in verdicts if severity == "warning"]:
            return Outcome("warn", "; ".join(warnings), measured)
        return Outcome("pass", f"{len(sensors)} sensors are within their limits", measured)

    def clear(self, host: Host) -> None:
        if self._log:
            self._log.value.alarm = ""
            self._log.save()

    def _follow(self, log: _Log, readings: Readings) -> None:
        """What the log held when the node was first checked is history."""
        if readings.events is None:
            return
        if log.stamp:
            seen = set(log.seen)
            for entry in alarms([entry for entry in readings.events if entry.key() not in seen]):
                if not self._ignored(entry.name):
                    log.alarm = f"the BMC logged {entry.name}: {entry.text}"
        log.stamp, log.seen = readings.log_stamp, [entry.key() for entry in readings.events]

    def _ignored(self, sensor: str) -> bool:
        return any(pattern(sensor) for pattern in self.ignore)

    def _password(self) -> str:
        if not self.password_file:
            return ""
        try:
            with open(self.password_file, encoding="utf-8-sig") as file:
                return file.readline(256).rstrip("\n")
        except (OSError, UnicodeError) as error:
            raise NodemendError(f"cannot read the BMC's password: {error}") from None
