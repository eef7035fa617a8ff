"""How much of the cluster each user has lately had."""

import math
from collections import Counter
from dataclasses import dataclass

from ..clock import Clock
from ..store.store import Store

HALF_LIFE = 86400
_MEAN_LIFE = HALF_LIFE / math.log(2)


@dataclass(frozen=True)
class _Reading:
    """Slot seconds as of `time`, since when the user has held `slots`."""

    used: float
    time: float
    slots: int


class Usage:
    """Slot seconds, of running jobs too, each of which counts half as much after every HALF_LIFE."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._clock, self._readings = clock, store.saved("usage", _Reading)
        self._held: Counter[str] = Counter()
        self._changed = set(self._readings)

    def of(self, user: str) -> float:
        if not (last := self._readings.get(user)):
            return 0
        left = math.exp((last.time - self._clock.now()) / _MEAN_LIFE)
        return last.used * left + last.slots * _MEAN_LIFE * (1 - left)

    def hold(self, user: str, slots: int) -> None:
        """Count that many more slots as held, or fewer."""
        self._held[user] += slots
        self._changed.add(user)

    def save(self) -> None:
        """Called once all jobs have been followed."""
        while self._changed:
            last = self._readings.get(user := self._changed.pop())
            if self._held[user] != (last.slots if last else 0):
                self._readings[user] = _Reading(self.of(user), self._clock.now(), self._held[user])
