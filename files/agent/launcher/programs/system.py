"""What the launcher's programs ask of the kernel."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
from collections.abc import Mapping

from .....plugins.module_utils import processes

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_LIBC = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """Become the parent of any descendant that loses its own."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def reset_signals() -> None:
    """Leave a program that is about to start no signal that is ignored or blocked."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def given_environment() -> dict[str, str]:
    """The variables that this process was started with. Python adds LC_CTYPE to `os.environ`."""
    entries = (os.fsdecode(entry).partition("=") for entry in processes.content(os.getpid(), "environ").split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def open_output(path: str, append: bool, make_directories: bool = True) -> int:
    """A descriptor that adds to the file. Slurm makes the directories that are missing."""
    if make_directories:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC), 0o666)


def set_limits(wanted: Mapping[str, int]) -> None:
    """Set soft limits, named like `STACK`, as far as the hard ones allow."""
    for name, soft in wanted.items():
        _, hard = resource.getrlimit(kind := getattr(resource, f"RLIMIT_{name}"))
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, (min(soft, hard, key=lambda limit: limit % 2**64), hard))
