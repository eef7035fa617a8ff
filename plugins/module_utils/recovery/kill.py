"""Ends a set of processes that may be stopped, forking or deaf to TERM."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from typing import NamedTuple

from ..processes import Process, alive, send

_FREEZE_ROUNDS = 10


class Ended(NamedTuple):
    """`survivors` outlived KILL, as a process stuck in the kernel does, or were not ours to signal."""

    ended: list[Process]
    survivors: list[Process]


def end_processes(find: Callable[[], Iterable[Process]], grace: float, patience: float = 2.0) -> Ended:
    """Send TERM to what `find` yields, and KILL after `grace` seconds. Returns as soon as none is left.

    `find` is asked again and again, so that children born meanwhile are caught. A process that it
    yielded once stays a target. `patience` is how long KILL gets to work.
    """
    targets: dict[tuple[int, int], Process] = {}

    def signal_new(*signals: int) -> list[Process]:
        new = []
        for process in find():
            if process.identity not in targets and not process.dead:
                send(process, *signals)
                targets[process.identity] = process
                new.append(process)
        return new

    deadline = time.monotonic() + grace
    while True:
        # A stopped process acts on TERM only once it runs.
        new = signal_new(SIGTERM, SIGCONT)
        if not new:
            return Ended(list(targets.values()), [])
        left = _wait(new, deadline)
        if left or time.monotonic() >= deadline:
            break

    # If they are forking, stop them all first: otherwise each death makes room for another fork.
    for attempt in range(_FREEZE_ROUNDS):
        new = signal_new(SIGSTOP)
        if not new:
            break
        for process in left if attempt == 0 else ():
            send(process, SIGSTOP)
        left += new
    left = [process for process in left if send(process, SIGKILL) or alive(process)]
    deadline = time.monotonic() + patience
    while True:
        left = _wait(left, deadline)
        new = signal_new(SIGKILL)
        left += new
        if not new or time.monotonic() >= deadline:
            break
    survivors = [process for process in left if alive(process)]
    for process in survivors:
        del targets[process.identity]
    return Ended(list(targets.values()), survivors)


def _wait(processes: list[Process], deadline: float) -> list[Process]:
    """Those that may still be there at the deadline. Watches one at a time, so waiting costs next to nothing."""
    left = list(processes)
    pause = 0.001
    while left:
        if not alive(left[-1]):
            left.pop()
        elif (remaining := deadline - time.monotonic()) <= 0:
            break
        else:
            time.sleep(min(pause, remaining))
            pause = min(pause * 1.5, 0.05)
    return left
