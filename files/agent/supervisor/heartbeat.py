"""Sends the node's heartbeats while its agent does not, so that a stopped agent is never taken for a dead node."""

from __future__ import annotations

import contextlib
import os
import time

from ..config import Config
from ..link import HEARTBEAT_FILE
from .loop import Loop

PERIOD = 1.0


class BackupHeartbeat:
    """One supervisor's share in that. The first to find the heartbeat overdue sends it."""

    def __init__(self, loop: Loop, config: Config, boot_id: str) -> None:
        self._loop, self._config, self._boot_id = loop, config, boot_id
        self._heartbeat_file = os.path.join(config.state_dir, HEARTBEAT_FILE)
        self.callers: set[int] = set()
        """Its children, which are none of the job's."""
        loop.on_tick.append(self._tick)

    def _tick(self) -> None:
        with contextlib.suppress(OSError):
            now = time.monotonic()
            if os.stat(self._heartbeat_file).st_mtime > now:
                return
            os.utime(self._heartbeat_file, (0, now + PERIOD))
            if pid := os.fork():
                self.callers.add(pid)
                self._loop.on_exit(pid, lambda _: self.callers.discard(pid))
                return
            try:
                os.closerange(3, 1024)
                self._config.client().post("/v1/agent/alive", {"boot_id": self._boot_id}, timeout=3)
            finally:
                os._exit(0)
