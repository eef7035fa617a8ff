"""What a BMC reports, and what it means. Pure."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, Optional, get_args

Severity = Literal["ok", "warning", "critical"]
MAX_EVENTS = 512

_VITAL = ("Temperature", "Voltage", "Fan", "Cooling Device", "Processor", "Memory", "Critical interrupt")
"""A running node can do without the rest, such as its second power supply or a closed lid."""
_LASTING = ("Processor", "Memory", "Critical interrupt")
"""Their errors appear in the log alone: no reading shows later that they happened."""


@dataclass
class Sensor:
    """`reported` is the BMC's own opinion. `id` is unique; `name` need not be."""

    id: str
    name: str
    type: str
    value: Optional[float] = None
    units: str = ""
    reported: Severity = "ok"
    states: list[str] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)


@dataclass
class LogEntry:
    """One record of the system event log. `code` is the event's type and offset."""

    record: int
    time: str
    sensor: str
    name: str
    type: str
    code: str
    text: str
    severity: Severity
    asserted: bool

    def key(self) -> str:
        """Record numbers start again when the log is cleared."""
        return f"{self.record}/{self.sensor}/{self.code}/{self.asserted}"


@dataclass
class Readings:
    """`events` is None if the log was not read."""

    power: str
    watts: Optional[float] = None
    sensors: list[Sensor] = field(default_factory=list)
    log_stamp: str = ""
    events: Optional[list[LogEntry]] = None

    def __post_init__(self) -> None:
        uses = Counter(sensor.name for sensor in self.sensors)
        for sensor in self.sensors:
            if uses[sensor.name] > 1:
                sensor.name = f"{sensor.name} #{sensor.id}"


def judge(sensor: Sensor) -> tuple[Severity, str]:
    """The worse of the BMC's opinion and of the reading against its limits, with a sentence that says why."""
    if sensor.value is None:
        excused = sensor.reported == "critical" and sensor.type not in _VITAL
        return "warning" if excused else sensor.reported, f"{sensor.name}: {', '.join(sensor.states) or 'ok'}"
    seen = f"{sensor.name} is {sensor.value:g} {sensor.units}".rstrip()
    grades: tuple[tuple[str, Severity], ...] = (("critical", "critical"), ("fatal", "critical"), ("warning", "warning"))
    for grade, severity in grades:
        # Firmware leaves limits that it does not use at zero.
        upper, lower = sensor.limits.get(f"upper_{grade}"), sensor.limits.get(f"lower_{grade}")
        limit = upper if upper and sensor.value >= upper else lower if lower and sensor.value <= lower else None
        if limit is not None and (severity == "critical" or sensor.reported != "critical"):
            return severity, f"{seen}, and its {grade} limit is {limit:g}"
    return sensor.reported, f"{seen}: {', '.join(sensor.states)}" if sensor.states else seen


def overheating(sensor: Sensor) -> bool:
    """Whether it is a temperature above its critical limit, as opposed to a cold room or a dead probe."""
    if sensor.type != "Temperature" or sensor.value is None or judge(sensor)[0] != "critical":
        return False
    above = (sensor.value >= limit for name in ("upper_critical", "upper_fatal") if (limit := sensor.limits.get(name)))
    return any(above) or any(state.startswith("upper") for state in sensor.states)


def alarms(entries: list[LogEntry]) -> list[LogEntry]:
    """The critical entries that no later one took back and that no live sensor can answer for."""
    latest = {(entry.sensor, entry.code): entry for entry in entries}
    return [e for e in latest.values() if e.asserted and e.severity == "critical" and e.type in _LASTING]


def summarize(readings: Readings) -> dict[str, object]:
    """As plain data, with the verdicts."""
    verdicts = [judge(sensor) for sensor in readings.sensors]
    return {
        "health": max((severity for severity, _ in verdicts), key=get_args(Severity).index, default="ok"),
        "power": readings.power,
        "watts": readings.watts,
        "sensors": [{**vars(s), "health": v, "message": why} for s, (v, why) in zip(readings.sensors, verdicts)],
        "events": [vars(entry) for entry in readings.events or ()],
    }
