"""The geometry of the pages' charts, in a box of 100 by 100 that the browser stretches. Pure."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass

from ...common.figures import format_figure
from ..history.gauges import Gauges
from ..history.readings import Series

FEWEST_STEPS = 15
LONGEST_BRIDGE = 3
"""A status comes about once a minute, so a step or two may be empty with nothing amiss."""
_LOOKS = {
    "load": ("Load", "", 1),
    "memory": ("Memory in use", "%", 100),
    "temperature": ("Hottest sensor", " °C", 1),
    "fan": ("Slowest fan", " RPM", 1),
    "power": ("Power", " W", 1),
}


@dataclass(frozen=True)
class Axis:
    """Places times between 0 and 100."""

    start: float
    end: float

    def at(self, time: float) -> float:
        return round(100 * min(max((time - self.start) / max(self.end - self.start, 1e-6), 0), 1), 2)

    def span(self, began: float, ended: float | None) -> tuple[float, float]:
        """The left edge and the width, which is never too small to see."""
        left = min(self.at(began), 99.5)
        return left, max(round(self.at(ended or self.end) - left, 2), 0.5)


@dataclass
class Chart:
    name: str
    title: str
    latest: str
    scale: list[str]
    """From the top down."""
    line: str
    last: str
    area: str
    points: str
    """JSON for the pointer: each reading's place, time and text."""


def time_axis(series: Series) -> Axis:
    """From the first reading, so that a young cluster's charts are not nearly empty."""
    measured = (time for time, *values in zip(series.times, *series.gauges.values(), strict=True) if any(values))
    last = series.times[-1]
    return Axis(min(next(measured, last), last - FEWEST_STEPS * series.step), last)


def charts(series: Series, axis: Axis, latest: Gauges) -> list[Chart]:
    """One for each gauge that the node has."""
    drawn = []
    for name, (title, unit, factor) in _LOOKS.items():
        pairs = zip(series.times, series.gauges[name], strict=True)
        if readings := [(time, value * factor) for time, value in pairs if value is not None]:
            top = 100 if name == "memory" else round_up(max(value for _, value in readings))
            runs = _runs(readings, series.step)
            places = [
                [(axis.at(time), round(100 - 100 * max(value, 0) / top, 1)) for time, value in run] for run in runs
            ]
            now = getattr(latest, name)
            drawn.append(
                Chart(
                    name,
                    title,
                    "" if now is None else f"{format_figure(now * factor)}{unit}",
                    [format_figure(top * part) for part in (1, 0.5, 0)],
                    "".join(f"M{_path(run)}h0" for run in places),
                    f"M{_path(places[-1][-1:])}h0",
                    "".join(f"M{run[0][0]},100 {_path(run)}V100Z" for run in places),
                    json.dumps([(axis.at(time), time, f"{format_figure(value)}{unit}") for time, value in readings]),
                )
            )
    return drawn


def round_up(value: float, least: float = 1) -> float:
    """The next round number that has a round half."""
    power = 10.0 ** math.floor(math.log10(max(value, least)))
    return next(power * factor for factor in (1, 2, 3, 4, 6, 8, 10) if power * factor >= value)


def _runs(readings: list[tuple[int, float]], step: int) -> list[list[tuple[int, float]]]:
    """The line breaks where the node was not heard."""
    runs = [[readings[0]]]
    for reading in readings[1:]:
        if reading[0] - runs[-1][-1][0] > LONGEST_BRIDGE * step:
            runs.append([])
        runs[-1].append(reading)
    return runs


def _path(points: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x},{y}" for x, y in points)
