"""Runs test jobs on compute nodes."""

from __future__ import annotations

from dataclasses import dataclass

from ..agent import Agent
from ..probes.tester import ProbeScheduler


@dataclass
class Settings:
    """The `test_jobs` section: the user who runs them, except in a one-user cluster."""

    user: str = "nodemend-test"


SECTIONS = {"test_jobs": Settings}


def start(agent: Agent) -> None:
    """Begin to take test jobs."""
    if agent.monitor:
        ProbeScheduler(agent, agent.monitor, agent.config.sections["test_jobs"].user).start()
