"""Tests wait for conditions, never for a length of time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_for(condition: Callable[[], T], what: str = "", timeout: float = 60, every: float = 0.1) -> T:
    """Return the condition's first true value. It may also say "not yet" by failing an assertion."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
            seen = repr(value)
        except AssertionError as error:
            seen = str(error)
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or condition.__qualname__}; last saw: {seen}")
        time.sleep(every)
