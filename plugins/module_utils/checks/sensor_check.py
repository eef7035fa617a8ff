"""What the checks of temperatures and fans share, wherever their readings come from."""

from __future__ import annotations

from dataclasses import dataclass

from ..ipmi.readings import Readings, judge, overheating
from .base import Check, Outcome
from .patterns import Patterns

_UNITS = {"°C": "celsius", "°F": "fahrenheit", "RPM": "rpm", "W": "watts", "V": "volts", "A": "amperes"}


@dataclass(eq=False, repr=False)
class SensorCheck(Check):
    """The agent acts on `shutdown`; a single sweep never does."""

    ignore: Patterns = ()
    shutdown: bool = False

    def ignored(self, sensor: str) -> bool:
        """Whether the settings leave this sensor out."""
        return any(pattern(sensor) for pattern in self.ignore)

    def verdict(self, readings: Readings, alarm: str = "") -> Outcome:
        """The outcome of these readings. An `alarm` from the event log holds the node."""
        sensors = [sensor for sensor in readings.sensors if not self.ignored(sensor.name)]
        measured = {
            f"{sensor.name}_{_UNITS[sensor.units]}" if sensor.units in _UNITS else sensor.name: sensor.value
            for sensor in sensors
            if sensor.value is not None
        }
        if readings.watts is not None:
            measured["power_watts"] = readings.watts
        verdicts = [judge(sensor) for sensor in sensors]
        critical = [why for severity, why in verdicts if severity == "critical"]
        if critical or alarm:
            problem = "overheating" if any(map(overheating, sensors)) else "sensor" if critical else "event"
            message = "; ".join(filter(None, [*critical, alarm]))
            remedy = {"remedy": "shutdown"} if self.shutdown and problem == "overheating" else {}
            return Outcome("fail", message, measured, held=bool(alarm), problem=problem, **remedy)
        if warnings := [why for severity, why in verdicts if severity == "warning"]:
            return Outcome("warn", "; ".join(warnings), measured)
        return Outcome("pass", f"{len(sensors)} sensors are within their limits", measured)
