"""Signals for a job's tasks. Their `srun` passes them on, so that each task gets one, on whichever node it runs."""

from __future__ import annotations

import signal
from collections.abc import Iterable

from ....plugins.module_utils import processes
from .kit_files import KIT_NAME

RELAY = signal.SIGRTMIN - 1
"""`srun` takes this plus a signal's number, up to 31, as the order to pass that signal on to its tasks."""
STEP_HELPER = "NODEMEND_STEP_HELPER"
"""A variable of the `mpirun` that starts a step, of its daemons and of the tasks' keepers, and not of the tasks."""
_SRUN, _KEEPER = (f"/{KIT_NAME}/{name}\0".encode() for name in ("bin/srun", "task"))


def to_steps(members: Iterable[processes.Process], number: int) -> list[processes.Process]:
    """Send a signal to the tasks of all steps among `members`. Returns the members that belong to no step."""
    listed = list(members)
    sruns = [process for process in listed if _SRUN in processes.content(process.pid, "cmdline")]
    relaying = [process for process in sruns if number < 32 and _blocks(process, RELAY + number)]
    for process in relaying:
        processes.send(process, RELAY + number)
    reached = {*sruns, *processes.below(listed, [process.pid for process in relaying])}
    return [process for process in listed if process not in reached]


def starts_tasks(process: processes.Process) -> bool:
    """Whether it is a step's `mpirun` or one of its daemons. At TERM these would kill the tasks before their time."""
    helper = processes.variable(processes.environment(process.pid), STEP_HELPER)
    return bool(helper) and _KEEPER not in processes.content(process.pid, "cmdline").partition(b"\0-n\0")[0]


def _blocks(process: processes.Process, number: int) -> bool:
    """An `srun` that has no tasks yet does not, and would die of it."""
    _, found, rest = processes.content(process.pid, "status").partition(b"\nSigBlk:")
    return bool(found and int(rest.split(None, 1)[0], 16) >> (number - 1) & 1)
