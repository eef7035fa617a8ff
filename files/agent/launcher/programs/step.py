"""Sees the tasks of one `srun` through: starts them, passes streams and signals on, and gives the status."""

from __future__ import annotations

import collections
import contextlib
import functools
import json
import math
import os
import queue
import selectors
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from typing import Callable, NamedTuple

from ....common.slurm.signals import RELAY
from . import wire
from .task import Request

KILL_WAIT = 10
_FATAL = {signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_PASSED_ON = {signal.SIGUSR1, signal.SIGUSR2}
_HEARD = {*_FATAL, *_PASSED_ON, signal.SIGINT, signal.SIGALRM, *range(RELAY + 1, RELAY + 32)}
_PIECE, _MAX_PIECES = 16 << 10, 16 << 10
"""Input goes out in pieces. So many wait for a task that does not read, before the others must wait too."""


class Rules(NamedTuple):
    """`streams` are the descriptors for input, output and errors. The times are seconds, or 0 for no limit."""

    streams: list[int]
    kill_on_bad_exit: bool
    wait: float
    time_limit: float


class _Task:
    def __init__(self, rank: int, node: str, request: Request) -> None:
        self.rank, self.node, self.request = rank, node, request
        self.channel: wire.Channel | None = None
        self.code: int | None = None
        """Its exit status, or minus its signal."""
        self.input: collections.deque[bytes] = collections.deque()
        """The first piece has been sent, and is not yet acknowledged."""

    def send(self, kind: int, payload: bytes = b"") -> None:
        if self.channel:
            with contextlib.suppress(OSError):
                self.channel.send(kind, payload)


class Step:
    """Make it before any other thread or child, which must all have its signals blocked. `mpirun` so gets none."""

    def __init__(self, listener: socket.socket, key: str, tasks: Sequence[tuple[str, Request]], rules: Rules) -> None:
        self._tasks = [_Task(rank, *each) for rank, each in enumerate(tasks)]
        self._rules, self._selector = rules, selectors.DefaultSelector()
        name = f"step {listener.getsockname()[1]}"
        self._entrance = wire.Entrance(self._selector, listener, key, name, self._admit, len(tasks))
        self._news: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._woken, self._wake = os.pipe()
        self._selector.register(self._woken, selectors.EVENT_READ, self._take_news)
        self._unready = self._running = len(tasks)
        self._connections = self._starters = self._failure = 0
        self._early: list[tuple[int, bytes]] = []
        self._readers = [task for task in self._tasks if not task.request.files[0]]
        self._may_read, self._reading = threading.Semaphore(0), False
        self._alarm: tuple[float, Callable[[], None]] = math.inf, self._kill
        self._interrupted, self._ending = -math.inf, False
        signal.pthread_sigmask(signal.SIG_BLOCK, _HEARD)

    def run(self, starters: Sequence[Callable[[], int]]) -> int:
        """Each starter runs keepers, and returns its status when they have ended. Returns the step's."""
        self._starters = len(starters)
        waiters: list[Callable[[], None]] = [functools.partial(self._await, each) for each in starters]
        for work in (self._hear_signals, self._read_input, *waiters):
            threading.Thread(target=work, daemon=True).start()
        self._serve(lambda: self._running == 0 or (self._unready > 0 and self._failure > 0))
        if self._unready:
            self._entrance.close()
        for task in self._tasks:
            with contextlib.suppress(OSError):
                if task.channel:
                    task.channel.connection.shutdown(socket.SHUT_WR)
        give_up = time.monotonic() + KILL_WAIT
        self._alarm = give_up, lambda: None
        self._serve(lambda: time.monotonic() >= give_up or not (self._connections or self._starters))
        return self._status()

    def _serve(self, done: Callable[[], bool]) -> None:
        while not done():
            if (left := self._alarm[0] - time.monotonic()) <= 0:
                action, self._alarm = self._alarm[1], (math.inf, self._kill)
                action()
            for key, _ in self._selector.select(min(left, 3600)):
                key.data()

    def _status(self) -> int:
        """As in Slurm, a signal counts before any status. Those by which `mpirun` ended the other ranks do not."""
        codes = [task.code for task in self._tasks if task.code]
        if self._failure and not self._ending:
            codes = [code for code in codes if code not in (-signal.SIGTERM, -signal.SIGKILL)]
        return wire.shell_status(min(codes) if min(codes, default=0) < 0 else max(codes, default=self._failure))

    def origin(self, status: int) -> str | None:
        """The one node on which tasks failed with this status, if it was only one."""
        nodes = {task.node for task in self._tasks if task.code and wire.shell_status(task.code) == status}
        return nodes.pop() if len(nodes) == 1 else None

    def _post(self, action: Callable[..., None], *arguments: object) -> None:
        self._news.put(functools.partial(action, *arguments))
        os.write(self._wake, b"!")

    def _take_news(self) -> None:
        for _ in os.read(self._woken, 4096):
            self._news.get()()

    def _await(self, starter: Callable[[], int]) -> None:
        self._post(self._starter_ended, starter())

    def _starter_ended(self, status: int) -> None:
        self._starters -= 1
        self._failure = self._failure or status or int(self._unready > 0)

    def _admit(self, connection: socket.socket) -> None:
        channel, task = wire.Channel(connection), None

        def listen() -> None:
            nonlocal task
            if (frames := channel.receive()) is None:
                self._selector.unregister(connection)
                connection.close()
                self._connections -= 1
                self._lose(task)
            for kind, data in frames or ():
                if task:
                    self._hear(task, kind, data)
                else:
                    task = self._tasks[int(data)]
                    task.channel = channel
                    task.send(wire.REQUEST, json.dumps(task.request).encode())
                    if self._failure:
                        connection.shutdown(socket.SHUT_WR)

        self._connections += 1
        self._selector.register(connection, selectors.EVENT_READ, listen)

    def _hear(self, task: _Task, kind: int, data: bytes) -> None:
        if kind == wire.READY and not self._failure:
            self._unready -= 1
            if not self._unready:
                self._start()
        elif kind == wire.EXIT:
            self._exited(task, int(data))
        elif kind == wire.STDIN and task.input:
            task.input.popleft()
            if task.input:
                task.send(wire.STDIN, task.input[0])
            self._want_input()
        elif kind in (wire.STDOUT, wire.STDERR):
            try:
                wire.write_all(self._rules.streams[1 if kind == wire.STDOUT else 2], data)
            except OSError as error:
                self._kill(f"cannot write the tasks' output: {error.strerror}")
                self._failure = 1

    def _start(self) -> None:
        self._post(self._entrance.close)
        for kind, payload in ((wire.START, b""), *self._early):
            self._tell_all(kind, payload)
        if limit := self._rules.time_limit:
            self._alarm = time.monotonic() + limit, lambda: self._terminate("the step has reached its time limit")
        self._want_input()

    def _exited(self, task: _Task, code: int) -> None:
        task.code, self._running = code, self._running - 1
        task.input.clear()
        self._want_input()
        if code:
            how = f"Exited with exit code {code}" if code > 0 else signal.strsignal(-code)
            say(f"error: {task.node}: task {task.rank}: {how}")
        if code and self._rules.kill_on_bad_exit:
            self._terminate("ending the step, as --kill-on-bad-exit asks")
        if wait := self._rules.wait:
            alarm = time.monotonic() + wait, lambda: self._kill(f"the first task ended {wait:g}s ago")
            self._alarm = min(self._alarm, alarm, key=lambda each: each[0])

    def _lose(self, task: _Task | None) -> None:
        if self._unready:
            self._failure = self._failure or 1
        elif task and task.code is None:
            task.code, self._running = -signal.SIGKILL, self._running - 1
            say(f"error: {task.node}: task {task.rank} was killed from outside, or its node was lost")
            self._tell_all(wire.SIGNAL, bytes([signal.SIGKILL]))

    def _tell_all(self, kind: int, payload: bytes = b"") -> None:
        if self._unready:
            self._early.append((kind, payload))
        for task in () if self._unready else self._tasks:
            task.send(kind, payload)

    def _terminate(self, why: str) -> None:
        if self._running and not self._ending:
            say(why)
            self._ending, self._alarm = True, (time.monotonic() + KILL_WAIT, self._kill)
            self._tell_all(wire.SIGNAL, bytes([signal.SIGTERM]))

    def _kill(self, why: str = "") -> None:
        if why and not self._ending:
            say(f"killing the step: {why}")
        self._ending = True
        self._tell_all(wire.SIGNAL, bytes([signal.SIGKILL]))
        if self._unready:
            self._failure = 128 + signal.SIGKILL

    def _hear_signals(self) -> None:
        while info := signal.sigwaitinfo(_HEARD):
            # From outside an enclosure, the sender has no PID.
            self._post(self._signalled, info.si_signo, str(info.si_pid) in ("0", os.environ.get("NODEMEND_SUPERVISOR")))

    def _signalled(self, number: int, by_supervisor: bool) -> None:
        if number > RELAY or number in _PASSED_ON:
            self._tell_all(wire.SIGNAL, bytes([number - RELAY if number > RELAY else number]))
        elif number == signal.SIGTERM and by_supervisor and not self._unready:
            # The whole job is ending, and the tasks get the time that it has.
            self._tell_all(wire.END)
        elif number in _FATAL or (number == signal.SIGINT and time.monotonic() < self._interrupted + 1):
            self._kill(f"srun got {signal.Signals(number).name}")
        elif number == signal.SIGINT:
            self._interrupted = time.monotonic()
            say("interrupt (one more within 1 sec to abort)")

    def _read_input(self) -> None:
        data = b"!"
        while data and self._may_read.acquire():
            data = b""
            with contextlib.suppress(OSError):
                data = os.read(self._rules.streams[0], _PIECE)
            self._post(self._spread_input, data)

    def _want_input(self) -> None:
        if not self._reading:
            waiting = [len(task.input) for task in self._readers if task.code is None]
            if waiting and not min(waiting) and max(waiting) < _MAX_PIECES:
                self._reading = True
                self._may_read.release()

    def _spread_input(self, data: bytes) -> None:
        self._reading = not data
        for task in self._readers:
            if task.code is None:
                task.input.append(data)
                if len(task.input) == 1:
                    task.send(wire.STDIN, data)


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        wire.write_all(sys.stderr.fileno(), os.fsencode(f"srun: {message}\n"))
