"""Tells the server what hardware the node has, so that it can be compared with its peers."""

from __future__ import annotations

import re

from ....plugins.module_utils.checks.host import read_optional
from ....plugins.module_utils.checks.inventory import count_gpus, count_threads
from ...common.messages.maintenance import Hardware
from ..agent import Agent


def start(agent: Agent) -> None:
    """Once is enough: what goes missing later falls short of the node's own baseline."""
    if agent.monitor and "hardware" in (host := agent.monitor.host).configured:
        processor = re.findall(r"^(?:model name|CPU part|cpu)\s*: (.*)", read_optional("/proc/cpuinfo"), re.MULTILINE)
        model = ", ".join([read_optional("/sys/class/dmi/id/product_name"), *processor[:1]])
        agent.set_extra("hardware", Hardware(model, count_threads(host), host.memory("MemTotal")[0], count_gpus(host)))
