"""Runs a check's command, bounded in time and output, and leaves no process of it behind."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import processes, selinux
from ..errors import NodemendError
from ..units import format_duration, format_size
from .host import read_text

MAX_OUTPUT = 1 << 20
_MARK = "NODEMEND_CHECK_RUN"


class Finished(NamedTuple):
    """A command that ended by itself. `status` is negative if a signal ended it."""

    status: int
    output: str
    errors: str

    def summary(self) -> str:
        """The line most likely to say what happened."""
        said = self.output.strip().partition("\n")[0] or self.errors.strip().rpartition("\n")[2]
        return said.strip()

    def ending(self) -> str:
        """`exited with 3` or `was killed by signal 11`."""
        return f"exited with {self.status}" if self.status >= 0 else f"was killed by signal {-self.status}"


def run_command(
    words: Sequence[str],
    timeout: float,
    stop: threading.Event | None = None,
    *,
    environment: Mapping[str, str] | None = None,
    **options: Any,
) -> Finished:
    """Raises TimeoutError if it hangs or is stopped, and NodemendError if it floods. `options` go to Popen."""
    mark = os.urandom(12).hex()
    path = f"{os.environ.get('PATH') or processes.SYSTEM_PATH}:{processes.SYSTEM_PATH}"
    options.setdefault("stdin", subprocess.DEVNULL)
    with selinux.same_domain():
        child = subprocess.Popen(
            words,
            bufsize=0,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={"PATH": path, "LC_ALL": "C.UTF-8", **(environment or {}), _MARK: mark},
            start_new_session=True,
            **options,
        )
    with child:
        try:
            output, errors = _collect(child, timeout, stop)
        finally:
            _end_family(child.pid, f"{_MARK}={mark}".encode())
    return Finished(child.returncode, output.decode(errors="replace"), errors.decode(errors="replace"))


def _collect(child: subprocess.Popen[bytes], timeout: float, stop: threading.Event | None) -> list[bytearray]:
    """Read until the child exits, and leave it unreaped, so that its PID stays its own."""
    assert child.stdout and child.stderr
    deadline = time.monotonic() + timeout
    buffers = {child.stdout.fileno(): bytearray(), child.stderr.fileno(): bytearray()}
    poller, open_pipes, pause = select.poll(), len(buffers), 0.0001
    for pipe in buffers:
        poller.register(pipe, select.POLLIN)
    while True:
        exited = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        ready = poller.poll(100 if open_pipes and not exited else 0)
        for pipe, _ in ready:
            piece = os.read(pipe, 65536)
            buffers[pipe] += piece
            if not piece:
                poller.unregister(pipe)
                open_pipes -= 1
            if len(buffers[pipe]) > MAX_OUTPUT:
                raise NodemendError(f"printed more than {format_size(MAX_OUTPUT)} and was stopped")
        if exited and not ready:
            return list(buffers.values())
        if (time.monotonic() > deadline and not exited) or (stop and stop.is_set()):
            raise TimeoutError(f"no answer in {format_duration(timeout)}")
        if not open_pipes and not exited:
            time.sleep(pause)
            pause = min(pause * 2, 0.1)


def _born_since(pid: int) -> Iterable[int]:
    latest = int(read_text("/proc/loadavg").split()[-1])
    return range(pid + 1, latest + 1) if 0 <= latest - pid < 200 else processes.pids()


def _end_family(leader: int, mark: bytes) -> None:
    """Kill the command's process group, and whatever left the group but carries this run's random mark."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    seen = {leader}
    while strays := [stray for pid in _born_since(leader) if pid not in seen and (stray := _marked(pid, mark))]:
        for stray in strays:
            seen.add(stray.pid)
            processes.send(stray, signal.SIGKILL)


def _marked(pid: int, mark: bytes) -> processes.Process | None:
    process = processes.read(pid)
    # Reading the environment of a process that is stuck on storage can hang the reader too.
    return process if process and process.state != "D" and mark in processes.environment(pid) else None
