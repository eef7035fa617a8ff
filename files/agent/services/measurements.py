"""Sums up the checks' measurements per window and uploads them. The answer carries the server's time."""

from __future__ import annotations

import logging
import math
import os
import random
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Optional

from ....plugins.module_utils.checks.base import Outcome
from ....plugins.module_utils.checks.monitor import Monitor
from ....plugins.module_utils.errors import NodemendError, Refused
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import Duration
from ...common.messages.measurements import MAX_SERIES, MAX_WINDOWS, Series, Upload, Window
from ..agent import Agent

log = logging.getLogger(__name__)
SWEEPS_PER_WINDOW = 100
MAX_ROUND_TRIP = 4
"""A slower answer says more about the server's load than about the time."""


@dataclass
class Settings:
    """The `measurements` section. The window is 100 sweeps unless given."""

    window: Optional[Duration] = field(default=None, metadata={"ge": 1, "le": 86400})


SECTIONS = {"measurements": Settings}


class _Recorder:
    def __init__(self, agent: Agent, monitor: Monitor) -> None:
        self._agent, self._monitor = agent, monitor
        self._length = agent.config.sections["measurements"].window or SWEEPS_PER_WINDOW * agent.config.sweep_interval
        self._lock = threading.Lock()
        self._sums: dict[tuple[str, str], tuple[float, float, float, int]] = {}
        self._unsent: deque[tuple[float, Window]] = deque(maxlen=MAX_WINDOWS)

    def hear(self, check: str, outcome: Outcome) -> None:
        with self._lock:
            for name, value in outcome.measurements.items():
                low, total, high, count = self._sums.get((check, name), (math.inf, 0, -math.inf, 0))
                self._sums[check, name] = min(low, value), total + value, max(high, value), count + 1

    def upload_for_ever(self) -> None:
        # A short first window fills the charts soon, and a random one keeps the nodes out of step.
        began, length = time.monotonic(), self._length * random.uniform(0.1, 1)
        while True:
            time.sleep(length)
            with self._lock:
                sums, self._sums = self._sums, {}
            series = [
                Series(check[:256], printable(name)[:256], low, total / count, high)
                for (check, name), (low, total, high, count) in list(sums.items())[:MAX_SERIES]
            ]
            now = time.monotonic()
            self._unsent.append((now, Window(os.urandom(8).hex(), 0, now - began, series)))
            began, length = now, self._length
            self._upload()

    def _upload(self) -> None:
        client = self._agent.config.client()
        asked = time.clock_gettime(time.CLOCK_BOOTTIME)
        try:
            windows = [replace(window, age=time.monotonic() - ended) for ended, window in self._unsent]
            answer = client.post("/v1/agent/measurements", Upload(windows))
        except Refused as error:
            log.warning("the server refused the measurements: %s", error)
            self._unsent.popleft()
        except NodemendError:
            return  # The uplink reports an absent server.
        else:
            self._unsent.clear()
            answered = time.clock_gettime(time.CLOCK_BOOTTIME)
            if answered - asked < MAX_ROUND_TRIP:
                self._monitor.host.booted_at = answer["time"] - (asked + answered) / 2
        finally:
            client.close()


def start(agent: Agent) -> None:
    """Record on compute nodes."""
    if agent.monitor:
        recorder = _Recorder(agent, agent.monitor)
        agent.monitor.listeners.append(recorder.hear)
        agent.run(recorder.upload_for_ever)
