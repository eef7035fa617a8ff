"""Shared memory that provably belongs to a set of processes, on a host where jobs have no IPC namespace."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Mapping
from typing import NamedTuple

from .. import processes
from ..processes import Process
from .in_use import FileId, born, files_in_use, identity_of

SHM = "/dev/shm"
_IPC_RMID = 0


class Segment(NamedTuple):
    """A file in /dev/shm, or else the System V segment `number`, with what tells it from a successor."""

    name: str
    identity: FileId
    number: int | None = None


def observe(users: Mapping[Process, int]) -> list[Segment]:
    """What these processes, given with their users, made and nobody else holds.

    A file counts if they hold it, own it and it was made after the first of them started. A segment records its maker.
    """
    if not users:
        return []
    pids = {process.pid for process in users}
    since = min(process.started_at for process in users) - 2 / processes.TICKS
    found = [
        Segment(f"System V segment {row['shmid']}", (row["cpid"], row["ctime"]), row["shmid"])
        for row in _system_v()
        if any(row["cpid"] == maker.pid and row["ctime"] >= int(maker.started_at) for maker in users)
    ]
    files = {}
    with contextlib.suppress(OSError), os.scandir(SHM) as entries:
        for entry in entries:
            status = entry.stat(follow_symlinks=False)
            if entry.is_file(follow_symlinks=False) and status.st_uid in users.values() and born(entry.path) >= since:
                files[identity_of(status)] = entry.path
    held = files.keys() & files_in_use(SHM, pids) if files else set()
    if held:
        held -= files_in_use(SHM, set(processes.pids()) - pids)
    return found + [Segment(files[identity], identity) for identity in sorted(held)]


def apply(segments: list[Segment]) -> list[str]:
    """Remove those that are still the same and that nobody uses, now that the processes have gone."""
    removed = []
    idle = {(row["shmid"], (row["cpid"], row["ctime"])) for row in _system_v() if row["nattch"] == 0}
    busy = files_in_use(SHM) if any(segment.number is None for segment in segments) else set()
    for name, identity, number in segments:
        with contextlib.suppress(OSError):
            if number is not None:
                if (number, identity) in idle and ctypes.CDLL(None).shmctl(number, _IPC_RMID, None) == 0:
                    removed.append(name)
            elif identity not in busy and identity_of(os.lstat(name)) == identity:
                os.unlink(name)
                removed.append(name)
    return removed


def _system_v() -> list[dict[str, int]]:
    try:
        with open("/proc/sysvipc/shm", encoding="ascii") as file:
            heading, *rows = (line.split() for line in file)
    except FileNotFoundError:
        return []
    return [dict(zip(heading, map(int, row))) for row in rows]
