"""The host's processes, read straight from /proc. A process is its PID plus its start time."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import signal
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_KERNEL_THREAD = 0x00200000
_NEWEST = 16
_MAX_CHASED = 4096


class Process(NamedTuple):
    """One line of /proc/PID/stat. `start` (since boot) and `cpu` are in clock ticks, `rss` in bytes."""

    pid: int
    start: int
    ppid: int
    state: str
    name: str
    session: int
    terminal: int
    threads: int
    cpu: int
    rss: int
    kernel: bool

    @property
    def identity(self) -> tuple[int, int]:
        return self.pid, self.start

    @property
    def label(self) -> str:
        """For messages."""
        return f"{self.name} (PID {self.pid})"

    @property
    def dead(self) -> bool:
        """A zombie. One whose first thread has ended while others run on only looks like one."""
        return self.state in "ZX" and self.threads <= 1

    @property
    def started_at(self) -> float:
        """Seconds since the epoch, early by up to one tick."""
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + self.start / TICKS


class Mapping(NamedTuple):
    """One line of /proc/PID/maps. `mode` is like `r-xp`."""

    path: bytes
    mode: bytes
    device: int
    inode: int


def read(pid: int) -> Process | None:
    """The process that has this PID now."""
    try:
        descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            line = os.read(descriptor, 1024)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    head, _, tail = line.rpartition(b") ")
    fields = tail.split(b" ", 22)
    if len(fields) < 23:
        return None
    return Process(
        pid,
        int(fields[19]),
        int(fields[1]),
        fields[0].decode(),
        head.partition(b"(")[2].decode(errors="replace"),
        int(fields[3]),
        int(fields[4]),
        int(fields[17]),
        int(fields[11]) + int(fields[12]),
        int(fields[21]) * PAGE,
        bool(int(fields[6]) & _KERNEL_THREAD),
    )


@functools.cache
def boot_id() -> str:
    """Differs after every boot, as PIDs and start times need not."""
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
        return file.read().strip()


def pids() -> list[int]:
    """Every PID, at a twentieth of the cost of a scan."""
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def scan() -> list[Process]:
    """Every process, zombies and kernel threads included."""
    return [process for process in map(read, pids()) if process]


def newcomers() -> Iterator[Process]:
    """The youngest processes, following new PIDs as the kernel hands them out.

    One that keeps forking and exiting is gone before a scan reaches it, but is caught here.
    """
    pid = max(_last_pid() - _NEWEST, 0)
    for _ in range(_MAX_CHASED):
        pid += 1
        if pid > _last_pid():
            return
        process = read(pid)
        # /proc also answers for the id of a thread.
        if process and (process.threads <= 1 or _status(pid, b"Tgid") == pid):
            yield process


def descendants(pid: int) -> Iterator[Process]:
    """The living processes below this one, parents first. Costs no scan when it has no child."""
    if _childless(pid):
        return
    family = {pid}
    for process in below(scan(), [pid]):
        family.add(process.pid)
        if not process.dead:
            yield process
    for process in newcomers():
        if process.ppid in family and process.pid not in family:
            family.add(process.pid)
            if not process.dead:
                yield process


def below(processes: Iterable[Process], roots: Iterable[int]) -> list[Process]:
    """Those of `processes` that descend from the PIDs in `roots`, parents first."""
    children: dict[int, list[Process]] = {}
    for process in processes:
        children.setdefault(process.ppid, []).append(process)
    found = [child for root in roots for child in children.pop(root, ())]
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def alive(process: Process) -> bool:
    """Whether this very process still runs."""
    now = read(process.pid)
    return now is not None and now.start == process.start and not now.dead


def send(process: Process, *signals: int) -> bool:
    """Signal the process, never a later holder of its PID. False if it is gone or not ours to signal."""
    try:
        handle = _pin(process.pid)
        try:
            if not alive(process):
                return False
            for number in signals:
                if handle is None:
                    os.kill(process.pid, number)
                else:
                    signal.pidfd_send_signal(handle, number)
        finally:
            if handle is not None:
                os.close(handle)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def owner(pid: int) -> int | None:
    """The real user id."""
    return _status(pid, b"Uid")


def environment(pid: int) -> bytes:
    """The variables that the process started with, for `variable`. Empty if they cannot be read."""
    return b"\0" + content(pid, "environ")


def variable(block: bytes, name: str) -> str | None:
    """One value of what `environment` returned."""
    _, found, rest = block.partition(b"\0" + name.encode() + b"=")
    return os.fsdecode(rest.partition(b"\0")[0]) if found else None


def content(pid: int, name: str) -> bytes:
    """A file of /proc/PID; empty if the process is gone or hidden from us."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def mappings(pid: int) -> Iterator[Mapping]:
    """The files that the process has mapped."""
    # Only a newline ends a line: users choose these names.
    for line in content(pid, "maps").split(b"\n"):
        fields = line.split(None, 5)
        if len(fields) == 6 and fields[5].startswith(b"/"):
            span, mode, _, device, inode, path = fields
            if rb"\012" in path:  # A newline, or just these four characters.
                with contextlib.suppress(OSError):
                    first, last = (int(address, 16) for address in span.split(b"-"))
                    path = os.readlink(b"/proc/%d/map_files/%x-%x" % (pid, first, last))
            major, minor = (int(number, 16) for number in device.split(b":"))
            yield Mapping(path, mode, os.makedev(major, minor), int(inode))


def _status(pid: int, key: bytes) -> int | None:
    _, found, rest = content(pid, "status").partition(b"\n" + key + b":")
    return int(rest.split(None, 1)[0]) if found else None


def _last_pid() -> int:
    with open("/proc/loadavg", "rb", buffering=0) as file:
        return int(file.read(128).split()[-1])


def _childless(pid: int) -> bool:
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file:
                if file.read(1):
                    return False
    except OSError:
        return False
    return True


def _pin(pid: int) -> int | None:
    """A handle on whoever has the PID now. Kernels before 5.3 have none; there the start time alone is checked."""
    if not hasattr(os, "pidfd_open"):
        return None
    try:
        return os.pidfd_open(pid)
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.EPERM):
            return None
        if error.errno in (errno.EINVAL, errno.ENOENT):
            raise ProcessLookupError from None
        raise
