"""A checkpointed job's output is a file in its subvolume, so that it is rolled back. This passes it to the server."""

from __future__ import annotations

import os
import select

from ....plugins.module_utils.limits import MAX_OUTPUT
from ..launcher.programs.wire import write_all
from ..supervisor.context import Context
from .worker import Worker

_LOOK_EVERY = 0.1


class OutputFollower:
    """Each attempt sends the file from its beginning."""

    def __init__(self, context: Context, path: str) -> None:
        self._context = context
        self._worker = Worker(context.loop, lambda error: context.event("output_lost", str(error)))
        finished, self._finish = os.pipe()
        pipe = context.output.pipe(0)
        self._worker.start("follow", lambda: _follow(path, pipe, finished), lambda _: None)
        os.close(pipe)
        os.close(finished)

    def finish(self, patience: float) -> None:
        """Take the rest, unless the file server keeps it waiting."""
        if self._worker.doing:
            os.write(self._finish, b"!")
            self._context.loop.run_until(lambda: not self._worker.doing, patience)
            self._worker.cancel()


def _follow(path: str, pipe: int, finished: int) -> None:
    with open(path, "rb", buffering=0) as file:
        last = False
        while True:
            if os.fstat(file.fileno()).st_size < file.tell():
                file.seek(0)
            while data := file.read(1 << 20):
                write_all(pipe, data)
                if file.tell() > MAX_OUTPUT:
                    return
            if last:
                return
            last = bool(select.select([finished], [], [], _LOOK_EVERY)[0])
