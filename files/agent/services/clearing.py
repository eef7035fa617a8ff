"""Carries out `nodemend clear`, and echoes each order's token so that the server stops repeating it."""

from __future__ import annotations

import threading

from ..agent import Agent
from ..orders import Notices


def start(agent: Agent) -> None:
    """Listen for orders on compute nodes."""
    monitor = agent.monitor
    if monitor is None:
        return
    seen: set[str] = set()
    one_at_a_time = threading.Lock()

    def obey() -> None:
        with one_at_a_time:
            orders = agent.notices.clear
            for fault, token in orders.items():
                if token not in seen:
                    seen.add(token)
                    monitor.clear(fault)
            agent.set_extra("cleared", list(orders.values()))

    def hear(notices: Notices) -> None:
        if not seen.issuperset(notices.clear.values()):
            agent.run(obey)  # Clearing writes to a disk that may be the sick part.

    agent.on_notices.append(hear)
