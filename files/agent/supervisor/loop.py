"""The supervisor's event loop: descriptors and children, in one thread, so that it can fork safely."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import time
from typing import Callable

TICK = 0.2


class Loop:
    """The loop. It reaps every child, since it inherits the job's orphans, so wait for one through `on_exit`."""

    def __init__(self) -> None:
        self._selector = selectors.PollSelector()
        self._children: dict[int, Callable[[int], None]] = {}
        self._next_tick = time.monotonic() + TICK
        self.on_tick: list[Callable[[], object]] = []
        woken, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.watch(woken, lambda: self._wake(woken))

    def watch(self, descriptor: int, callback: Callable[[], object]) -> None:
        """Call back whenever the descriptor is readable."""
        self._selector.register(descriptor, selectors.EVENT_READ, callback)

    def unwatch(self, descriptor: int) -> None:
        """Stop watching; do so before closing it."""
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)

    def on_exit(self, pid: int, callback: Callable[[int], None]) -> None:
        """Call back with the child's exit status, or minus its signal."""
        self._children[pid] = callback

    def run_until(self, done: Callable[[], object], seconds: float = float("inf")) -> bool:
        """Serve until `done()`, or for so long. Says whether it is done."""
        give_up = time.monotonic() + seconds
        while not done():
            now = time.monotonic()
            if now >= give_up:
                return False
            if now >= self._next_tick:
                self._next_tick = now + TICK
                for callback in list(self.on_tick):
                    callback()
                continue
            for key, _ in self._selector.select(min(self._next_tick, give_up) - now):
                if self._selector.get_map().get(key.fd) is key:
                    key.data()
        return True

    def _wake(self, woken: int) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(woken, 4096)
        self.reap()

    def reap(self) -> None:
        """Collect the children that have ended."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if callback := self._children.pop(pid, None):
                callback(os.waitstatus_to_exitcode(status))
