"""Opens a file that may turn out to be a named pipe, without waiting for that."""

from __future__ import annotations

import os
import time


def open_warily(path: str, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    """On a file server it waits while a client gives up its lease on the file, which the kernel puts a limit to."""
    while True:
        try:
            return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode, dir_fd=dir_fd)
        except BlockingIOError:
            time.sleep(0.01)
