"""What may foretell trouble on a node: its warnings, and readings that are high or unlike its own usual ones. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .gauges import Gauges

LEAD = 3600
"""A sign counts as having come before whatever happens within this many seconds."""
MEMORY = 86400
"""A node's usual readings are their mean over about this long."""
SETTLED = 3600
"""How long a gauge must have been read before its usual value means anything."""


@dataclass(slots=True)
class _Usual:
    value: float
    seconds: float = 0


@dataclass(slots=True)
class Signs:
    """One node's."""

    _seen: dict[str, float] = field(default_factory=dict)
    _usual: dict[str, _Usual] = field(default_factory=dict)

    def recent(self, now: float) -> list[str]:
        return [sign for sign, seen in self._seen.items() if now - seen < LEAD]

    def see(self, warnings: Iterable[str], gauges: Gauges, slots: int, now: float, elapsed: float) -> None:
        """Take in a status that came `elapsed` seconds after the one before."""
        self._seen = {sign: self._seen[sign] for sign in self.recent(now)}
        for sign in (*(f"warning: {name}" for name in warnings), *_high(gauges, slots), *self._unusual(gauges)):
            self._seen[sign] = now
        for name in ("temperature", "fan", "power"):
            if (value := getattr(gauges, name)) is not None:
                usual = self._usual.setdefault(name, _Usual(value))
                usual.seconds += elapsed
                usual.value += (value - usual.value) * elapsed / min(max(usual.seconds, 1), MEMORY)

    def _unusual(self, gauges: Gauges) -> Iterator[str]:
        usual = {name: each.value for name, each in self._usual.items() if each.seconds >= SETTLED}
        if gauges.temperature is not None and "temperature" in usual and gauges.temperature > usual["temperature"] + 15:
            yield "temperature 15 °C above usual"
        if gauges.fan is not None and "fan" in usual and gauges.fan < usual["fan"] / 2:
            yield "a fan at half its usual speed"
        if gauges.power is not None and "power" in usual and gauges.power > usual["power"] * 1.5:
            yield "power 50% above usual"


def _high(gauges: Gauges, slots: int) -> Iterator[str]:
    yield from (f"temperature over {limit} °C" for limit in (70, 80, 90) if (gauges.temperature or 0) > limit)
    if (gauges.memory or 0) > 0.9:
        yield "memory over 90% used"
    if slots and (gauges.load or 0) > 2 * slots:
        yield "load over twice the slots"
