"""The five figures that are kept of all that a node's checks measure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...common.messages.measurements import Series

LARGEST = 1e12
"""A script check can report any number, and one that no sensor gives would overflow the sums."""


class Gauges(NamedTuple):
    """None is what the node does not measure."""

    load: float | None = None
    memory: float | None = None
    """The share in use."""
    temperature: float | None = None
    """The hottest sensor, in degrees Celsius."""
    fan: float | None = None
    """The slowest fan, in RPM."""
    power: float | None = None


def read_gauges(checks: Iterable[Mapping[str, float]]) -> Gauges:
    """Measurements are known by their names, so a site's script can supply any of them."""
    load = memory = power = None
    temperatures, fans = [], []
    for measured in checks:
        for name, value in measured.items():
            if abs(value) > LARGEST:
                continue
            if name.endswith("_celsius"):
                temperatures.append(value)
            elif name.endswith("_rpm"):
                fans.append(value)
            elif name.endswith("_fahrenheit"):
                temperatures.append((value - 32) / 1.8)
            elif name == "load":
                load = value
            elif name == "power_watts":
                power = value
        available, total = measured.get("available_bytes", -1), measured.get("total_bytes", 0)
        if total > 0 and 0 <= available <= total:
            memory = 1 - available / total
    return Gauges(load, memory, max(temperatures, default=None), min(fans, default=None), power)


def worst_gauges(window: Iterable[Series]) -> Gauges:
    """Of all the sweeps that an agent summed up."""
    checks: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for each in window:
        checks[each.check][each.name] = each.min if each.name.endswith(("_rpm", "available_bytes")) else each.max
    return read_gauges(checks.values())
