"""Lets restored processes go on without their noticing. Open MPI 4's mpirun, for one, prints a line at each SIGCONT."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import signal

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from .. import kernel
from .task import Task

_CONTINUE, _DETACH, _SEIZE = 7, 17, 0x4206
_ANY_CHILD = 0x40000000
_PATIENCE = 10


def wake(process: processes.Process) -> None:
    """Continue a stopped process."""
    masks = dict(re.findall(rb"(SigBlk|SigCgt):\t(\w+)", processes.content(process.pid, "status")))
    if (int(masks.get(b"SigCgt", b"0"), 16) & ~int(masks.get(b"SigBlk", b"0"), 16)) >> (signal.SIGCONT - 1) & 1:
        with contextlib.suppress(NodemendError):
            Task(functools.partial(_continue_unheard, process.pid)).result()
            return
    processes.send(process, signal.SIGCONT)


def _continue_unheard(pid: int) -> None:
    """The signal ends the stop when it is sent. A tracer can then keep it from its handler."""
    signal.alarm(_PATIENCE)
    kernel.ptrace(_SEIZE, pid)
    kernel.signal_main_thread(pid, signal.SIGCONT)
    while os.WIFSTOPPED(status := os.waitpid(pid, _ANY_CHILD)[1]):
        number = 0 if status >> 16 else os.WSTOPSIG(status)
        if number == signal.SIGCONT:
            kernel.ptrace(_DETACH, pid)
            return
        kernel.ptrace(_CONTINUE, pid, number)
