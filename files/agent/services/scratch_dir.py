"""Brings the scratch directory back when it has been removed, since the node would stay gated for ever."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING

from ....plugins.module_utils.errors import NodemendError
from ..scratch_dir import secure_scratch_dir

if TYPE_CHECKING:
    from ..agent import Agent


def start(agent: Agent) -> None:
    """Look whenever a check has changed its mind, in a thread that a hung disk may hold up."""
    changed = threading.Event()

    def keep_scratch_dir() -> None:
        while changed.wait():
            changed.clear()
            with contextlib.suppress(OSError, NodemendError):
                secure_scratch_dir(agent.config)

    if agent.monitor:
        agent.on_health.append(changed.set)
        agent.run(keep_scratch_dir)
