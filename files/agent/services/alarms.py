"""Acts on outcomes that the gate leaves alone: a check that goes on not knowing, and a node that overheats."""

from __future__ import annotations

import time

from ....plugins.module_utils.checks.base import Outcome
from ....plugins.module_utils.checks.commands import run_command
from ....plugins.module_utils.checks.monitor import Monitor
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_duration
from ..agent import Agent

UNKNOWN_SWEEPS = 60
TIME_TO_REPORT = 2


class _Alarms:
    """Listens to the checks. `hear` runs under the monitor's lock, so whatever may block gets a thread."""

    def __init__(self, agent: Agent, monitor: Monitor) -> None:
        self._agent, self._monitor = agent, monitor
        self._unknown_since: dict[str, float | None] = {}
        self._hot: dict[str, int] = {}

    def hear(self, check: str, outcome: Outcome) -> None:
        if outcome.status == "unknown":
            self._not_known(check, outcome.message)
            return
        self._unknown_since.pop(check, None)
        if outcome.facts.get("remedy") != "shutdown":
            self._hot.pop(check, None)
            return
        # One reading may be a glitch, so a second is taken at once.
        self._hot[check] = self._hot.get(check, 0) + 1
        if self._hot[check] == 1:
            self._agent.run(lambda: self._monitor.run_now(check))
        elif self._hot[check] == 2:
            self._agent.run(lambda: self._shut_down(outcome.message))

    def _not_known(self, check: str, message: str) -> None:
        now = time.monotonic()
        since = self._unknown_since.setdefault(check, now)
        if since is not None and now - since >= UNKNOWN_SWEEPS * self._agent.config.sweep_interval:
            self._unknown_since[check] = None
            text = f"check {check} has had no result for {format_duration(now - since)}: {printable(message[:500])}"
            self._agent.run(lambda: self._agent.event("alert", text))

    def _shut_down(self, reason: str) -> None:
        agent, reason = self._agent, printable(reason[:500])
        if agent.config.observe:
            agent.event("alert", f"the node would be shut down: {reason}")
            return
        agent.event("alert", f"shutting the node down: {reason}")
        time.sleep(TIME_TO_REPORT)
        try:
            finished = run_command(["systemctl", "poweroff", "--no-block", "--ignore-inhibitors"], 60)
            if finished.status:
                raise NodemendError(finished.summary())
        except (NodemendError, OSError) as error:
            agent.event("alert", f"the node overheats and could not be shut down: {printable(str(error)[:500])}")


def start(agent: Agent) -> None:
    """Listen to the checks on compute nodes."""
    if agent.monitor:
        agent.monitor.listeners.append(_Alarms(agent, agent.monitor).hear)
