"""A Redfish service's power, sensors and event log, put in the terms of IPMI so that one judgement serves both."""

from __future__ import annotations

import json
import re
import time
import zlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from ..errors import NodemendError
from .readings import MAX_EVENTS, LogEntry, Readings, Sensor, Severity
from .redfish_session import Resource, Session, link

_SEVERITY: dict[object, Severity] = {"Warning": "warning", "Critical": "critical"}
_RESETS = {"on": ("On", "ForceOn"), "off": ("ForceOff",)}
_GRADES = {"warning": ("NonCritical", "Caution"), "critical": ("Critical", "Critical"), "fatal": ("Fatal", "Fatal")}
"""Each grade of limit, as the Thermal and Power resources name it, and as the newer Sensor does."""
_READING_TYPES = {"Temperature": ("Temperature", "°C"), "Rotational": ("Fan", "RPM"), "Voltage": ("Voltage", "V")}
_EVENT_LOGS = ("sel", "iml", "eventlog", "log1", "platformlog")
"""By their ids, in order of preference. A BMC's other logs tell of logins and firmware."""
_SUBJECTS = (
    ("Temperature", r"temp|therm|heat"),
    ("Voltage", r"volt|power"),
    ("Fan", r"fan"),
    ("Memory", r"memory|dimm|\becc\b"),
    ("Processor", r"processor|cpu|ierr|machine ?check"),
    ("Critical interrupt", r"critical interrupt|pci|\bbus\b|\bnmi\b"),
)


def serve(request: dict[str, Any]) -> object:
    """Answer one request of the worker."""
    with Session(request["bmc"]) as session:
        path = _system_path(session, request["bmc"]["address"])
        if request["action"] == "power":
            return {"power": _switch(session, path, request["state"])}
        system = session.get(path)
        readings = Readings(_power(system))
        sensors = [
            sensor for each in _linked(session, system, "Chassis") for sensor in _sensors(session, each, readings)
        ]
        stamp, events = _events(session, system, request["log_stamp"])
        return Readings(readings.power, readings.watts, sensors, stamp, events)


def _system_path(session: Session, address: str) -> str:
    """It is never guessed, since the wrong one would lose its power."""
    if "/Systems/" in (path := urlsplit(address).path):
        return path
    paths = [member["@odata.id"] for member in session.get(link(session.root, "Systems")).get("Members") or ()]
    if len(paths) != 1:
        raise NodemendError(f"it has {len(paths)} systems; end the address with the node's: {', '.join(paths[:8])}")
    return str(paths[0])


def _linked(session: Session, system: Resource, name: str) -> list[Resource]:
    return [session.get(each["@odata.id"], optional=True) for each in (system.get("Links") or {}).get(name) or ()]


def _power(system: Resource) -> str:
    """A host that is powering off, or is paused, can still write."""
    if not system.get("PowerState"):
        raise NodemendError("it does not say whether the power is on")
    return "off" if system["PowerState"] == "Off" else "on"


def _switch(session: Session, path: str, state: str | None) -> str:
    """Waits, until the worker's deadline, for the state to be read back."""
    system = session.get(path)
    if state and _power(system) != state:
        action = (system.get("Actions") or {}).get("#ComputerSystem.Reset") or {}
        allowed = action.get("ResetType@Redfish.AllowableValues") or _RESETS[state]
        if not action.get("target") or not (kinds := [kind for kind in _RESETS[state] if kind in allowed]):
            raise NodemendError(f"it offers no way to switch {state}")
        session.post(action["target"], {"ResetType": kinds[0]})
        while not (system := session.get(path)).get("PowerState") or _power(system) != state:
            time.sleep(0.5)
    return _power(system)


def _sensors(session: Session, chassis: Resource, readings: Readings) -> Iterator[Sensor]:
    """Thermal and Power give all in two requests. Newer BMCs have only Sensors, at one request each."""
    thermal, power = (session.get(link(chassis, name), optional=True) for name in ("Thermal", "Power"))
    found = [(each, "Temperature", "°C", each.get("ReadingCelsius")) for each in thermal.get("Temperatures") or ()]
    for each in thermal.get("Fans") or ():
        found.append((each, "Fan", "%" if each.get("ReadingUnits") == "Percent" else "RPM", each.get("Reading")))
    found += [(each, "Voltage", "V", each.get("ReadingVolts")) for each in power.get("Voltages") or ()]
    found += [(each, "Power Supply", "", None) for each in power.get("PowerSupplies") or ()]
    draws = [each.get("PowerConsumedWatts") for each in power.get("PowerControl") or ()]
    if not thermal:
        for each in session.members(session.get(link(chassis, "Sensors"), optional=True)):
            if each.get("ReadingType") in _READING_TYPES:
                found.append((each, *_READING_TYPES[each["ReadingType"]], each.get("Reading")))
        metrics = session.get(link(chassis, "EnvironmentMetrics"), optional=True)
        draws.append((metrics.get("PowerWatts") or {}).get("Reading"))
    readings.watts = next((draw for draw in map(_number, [readings.watts, *draws]) if draw is not None), None)
    for number, (each, kind, units, value) in enumerate(found):
        status = each.get("Status") or {}
        reported = _SEVERITY.get(status.get("Health"), "ok")
        if status.get("State") not in ("Absent", "Disabled", "StandbyOffline"):
            name = str(each.get("Name") or each.get("FanName") or kind)
            states = [] if reported == "ok" else [f"its health is {reported}"]
            yield Sensor(
                f"{chassis.get('Id')}.{number}", name, kind, _number(value), units, reported, states, _limits(each)
            )


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, (int, float)) else None


def _limits(sensor: Resource) -> dict[str, float]:
    limits = {}
    for side in ("Upper", "Lower"):
        for grade, (old, new) in _GRADES.items():
            newer = ((sensor.get("Thresholds") or {}).get(side + new) or {}).get("Reading")
            if (limit := _number(sensor.get(f"{side}Threshold{old}", newer))) is not None:
                limits[f"{side.lower()}_{grade}"] = limit
    return limits


def _events(session: Session, system: Resource, known: str) -> tuple[str, list[LogEntry] | None]:
    """The log's stamp, and its entries unless the stamp is the `known` one."""
    logs: dict[str, Resource] = {}
    for owner in [system, *_linked(session, system, "ManagedBy")]:
        for log in session.members(session.get(link(owner, "LogServices"), optional=True)):
            logs.setdefault("sel" if log.get("LogEntryType") == "SEL" else str(log.get("Id")).lower(), log)
    first = session.get(
        link(next((logs[name] for name in _EVENT_LOGS if name in logs), None), "Entries"), optional=True
    )
    if not first:
        return "", None
    stamp = f"{zlib.crc32(json.dumps(first, sort_keys=True).encode()):08x}"
    if stamp == known and "Members@odata.count" in first:
        return stamp, None
    entries = sorted(map(_entry, filter(None, session.members(first))), key=lambda entry: (entry.time, entry.record))
    return stamp, entries[-MAX_EVENTS:]


def _entry(entry: Resource) -> LogEntry:
    """Only an entry in the form of IPMI's names its kind of sensor. For the others it is read from their words."""
    identity, text, code = (str(entry.get(key) or "") for key in ("Id", "Message", "MessageId"))
    words = str(entry.get("SensorType") or f"{code} {text}")
    kind = next((kind for kind, pattern in _SUBJECTS if re.search(pattern, words, re.IGNORECASE)), "")
    return LogEntry(
        record=int(identity) if identity.isdecimal() else zlib.crc32(identity.encode()),
        time=str(entry.get("Created") or ""),
        sensor=str(entry.get("SensorNumber") or entry.get("MessageArgs") or ""),
        name=str(entry.get("SensorType") or kind or "an event"),
        type=kind,
        code=code or text,
        text=text,
        severity=_SEVERITY.get(entry.get("Severity"), "ok"),
        asserted=entry.get("EntryCode") != "Deassert" and not entry.get("Resolved"),
    )
