"""Runs test jobs on compute nodes."""

from __future__ import annotations

from dataclasses import dataclass

from ..agent import Agent
from ..probes.tester import Tester


@dataclass
class Settings:
    """`user` runs them. In a one-user cluster, that user does."""

    user: str = "nodemend-test"


SECTIONS = {"test_jobs": Settings}


def start(agent: Agent) -> None:
    """Begin to take test jobs."""
    if agent.monitor:
        Tester(agent, agent.monitor, agent.config.sections["test_jobs"].user).start()
