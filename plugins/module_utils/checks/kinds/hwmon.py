"""Temperatures and fans as the kernel's drivers show them, for a node that has no BMC."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...ipmi.bmc import Bmc
from ...ipmi.readings import Readings, Sensor
from ..base import Outcome
from ..host import Host, read_optional
from ..sensor_check import SensorCheck

PLAUSIBLE = (0, 125)
"""In °C. An input that is not wired reads outside this range, and so does a limit that is not set."""


@dataclass(eq=False, repr=False)
class Hwmon(SensorCheck):
    """A fan that stops only warns, since many stop when they are cool; its failure shows in a temperature."""

    KIND = "hwmon"
    SWEEPS = 20

    _turned: set[str] = field(default_factory=set, init=False)

    def run(self, host: Host) -> Outcome:
        if Bmc().present():
            return Outcome("pass", "the BMC has the sensors")
        if not glob.glob("/sys/class/hwmon/*") and not glob.glob("/sys/class/thermal/thermal_zone*"):
            return Outcome("pass", "no sensors")
        try:
            return self.verdict(Readings("on", sensors=[*_temperatures(), *self._fans()]))
        except ImportError:
            return Outcome("pass", "the sensors cannot be read without the Python package psutil")

    def _fans(self) -> Iterator[Sensor]:
        """A header with no fan on it reads 0, and is left out."""
        import psutil

        for chip, fans in psutil.sensors_fans().items():
            for number, fan in enumerate(fans, 1):
                sensor = Sensor(
                    f"{chip}.fan{number}", f"{chip} {fan.label or f'fan{number}'}", "Fan", fan.current, "RPM"
                )
                if fan.current:
                    self._turned.add(sensor.id)
                else:
                    sensor.reported, sensor.states = "warning", ["it has stopped"]
                if sensor.id in self._turned:
                    yield sensor


def _temperatures() -> Iterator[Sensor]:
    import psutil

    # psutil gives a chip's `high` limit as its critical one too, where it has none.
    chips = [path for path in glob.glob("/sys/class/hwmon/*") if not _has_critical_limits(path)]
    uncritical = {read_optional(f"{path}/name") for path in chips}
    least, most = PLAUSIBLE
    for chip, readings in psutil.sensors_temperatures().items():
        for number, reading in enumerate(readings, 1):
            given = {"upper_warning": reading.high, "upper_critical": None if chip in uncritical else reading.critical}
            limits = {name: limit for name, limit in given.items() if limit and least < limit <= most}
            name = f"{chip} {reading.label or f'temp{number}'}"
            if least < reading.current <= most:
                yield Sensor(str(number), name, "Temperature", reading.current, "°C", limits=limits)


def _has_critical_limits(chip: str) -> bool:
    return any(glob.glob(os.path.join(chip, below, "temp*_crit")) for below in ("", "device"))
