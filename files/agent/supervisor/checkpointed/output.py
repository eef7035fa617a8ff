"""A checkpointed job's output is a file in its subvolume, so that it is rolled back. This passes it to the server."""

from __future__ import annotations

import mmap
import os
import select
import time

from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.limits import MAX_OUTPUT
from ...launcher.programs.wire import write_all
from ..context import Context
from .worker import Worker

_LOOK_EVERY, _RETRY = 0.1, 1.0


class OutputFollower:
    """Each attempt sends the file from its beginning. If its reader fails or is killed, another goes on from there."""

    def __init__(self, context: Context, path: str) -> None:
        self._context, self._path = context, path
        self._worker = Worker(context.loop, self._failed)
        self._finished, self._finish = os.pipe()
        self._origin = memoryview(mmap.mmap(-1, 8)).cast("Q")
        """Where in the attempt's output the file begins. The reader moves it when the job truncates the file."""
        self._trouble, self._retry_at = "", float("inf")
        context.loop.on_tick.append(self._retry)
        self._start()

    def finish(self, patience: float) -> None:
        """Take the rest, unless the file server keeps it waiting."""
        loop = self._context.loop
        if self._retry in loop.on_tick:
            os.write(self._finish, b"!")
            done = loop.run_until(lambda: not (self._worker.doing or self._trouble), patience)
            loop.on_tick.remove(self._retry)
            self._worker.cancel()
            if not done and self._trouble:
                self._context.event("output_lost", self._trouble)

    def _start(self) -> None:
        output = self._context.output
        output.drain()
        self._trouble, self._retry_at, pipe = "", float("inf"), output.pipe(0)
        self._worker.start("follow", lambda: self._follow(pipe, output.offered), lambda _: None)
        os.close(pipe)

    def _failed(self, error: NodemendError) -> None:
        self._trouble, self._retry_at = str(error), time.monotonic() + _RETRY

    def _retry(self) -> None:
        if time.monotonic() >= self._retry_at:
            self._start()

    def _follow(self, pipe: int, sent: int) -> None:
        with open(self._path, "rb", buffering=0) as file:
            file.seek(sent - self._origin[0])
            last = False
            while True:
                if os.fstat(file.fileno()).st_size < file.tell():
                    self._origin[0] = sent
                    file.seek(0)
                while data := file.read(1 << 20):
                    write_all(pipe, data)
                    sent += len(data)
                    if sent > MAX_OUTPUT:
                        return
                if last:
                    return
                last = bool(select.select([self._finished], [], [], _LOOK_EVERY)[0])
