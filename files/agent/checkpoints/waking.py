"""Lets restored processes go on without their noticing. Open MPI 4's mpirun, for one, prints a line at each SIGCONT."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import signal

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from .. import kernel
from .task import Task

_CONTINUE, _DETACH, _SEIZE, _INTERRUPT, _GET_MASK, _SET_MASK = 7, 17, 0x4206, 0x4207, 0x420A, 0x420B
_ANY_CHILD = 0x40000000
_SIGCONT_BIT = 1 << signal.SIGCONT - 1
_PATIENCE = 10


def wake(process: processes.Process) -> None:
    """Continue a stopped process."""
    caught = re.search(rb"SigCgt:\t(\w+)", processes.content(process.pid, "status"))
    if caught and int(caught[1], 16) & _SIGCONT_BIT:
        with contextlib.suppress(NodemendError):
            Task(functools.partial(_continue_unheard, process.pid)).result()
            return
    processes.send(process, signal.SIGCONT)


def _continue_unheard(pid: int) -> None:
    """The signal ends the stop when it is sent. A tracer can then keep it from its handler.

    Meanwhile it is the only one unblocked: a process that stopped inside a handler would else hear it later.
    """
    signal.alarm(_PATIENCE)
    kernel.ptrace(_SEIZE, pid)
    kernel.ptrace(_INTERRUPT, pid)
    number, own = _next_signal(pid), ctypes.c_uint64()
    _exchange(_GET_MASK, pid, own)
    _exchange(_SET_MASK, pid, ctypes.c_uint64(~_SIGCONT_BIT))
    kernel.signal_main_thread(pid, signal.SIGCONT)
    while number != signal.SIGCONT:
        kernel.ptrace(_CONTINUE, pid, number)
        number = _next_signal(pid)
    _exchange(_SET_MASK, pid, own)
    kernel.ptrace(_DETACH, pid)


def _next_signal(pid: int) -> int:
    """Wait until the process stops for its tracer. Returns the signal that it was about to take, or 0."""
    status = os.waitpid(pid, _ANY_CHILD)[1]
    return 0 if status >> 16 else os.WSTOPSIG(status)


def _exchange(request: int, pid: int, mask: ctypes.c_uint64) -> None:
    kernel.ptrace(request, pid, ctypes.addressof(mask), ctypes.sizeof(mask))
