"""How much a counter has grown lately."""

from __future__ import annotations

from collections import deque


class Growth:
    """A counter that falls was reset, and counts on from zero."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._last: int | None = None
        self._steps: deque[tuple[float, int]] = deque()

    def add(self, value: int, now: float) -> int:
        """Take a reading, and return the growth within the window."""
        if self._last is not None and value != self._last:
            self._steps.append((now, value - self._last if value > self._last else value))
        self._last = value
        while self._steps and now - self._steps[0][0] > self._window:
            self._steps.popleft()
        return sum(step for _, step in self._steps)
