"""daemon DESCRIPTOR [COMMAND...]: starts processes for whoever has the job's key.

DESCRIPTOR is a listening socket, or `-` for none. With a command, the daemon runs it and ends with its status.
With none, it ends after TERM as soon as all that it started has ended, for their connections run through it.
It adopts orphans, so that everything of the job on this node stays one tree, which is what CRIU saves.
"""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from typing import NoReturn

from . import system, wire
from .allocation import read_allocation

_NODE_VARIABLES = (
    "TMPDIR",
    "HOSTNAME",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "NODEMEND_GPUS",
    "NODEMEND_VISIBLE_GPUS",
    "NODEMEND_NODE",
    "NODEMEND_SCRATCH",
    "SLURMD_NODENAME",
    "SLURM_NODEID",
    "SLURM_JOB_GPUS",
)
_JOB_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)


class Daemon:
    def __init__(self, listener: socket.socket | None) -> None:
        self._selector = selectors.DefaultSelector()
        self._woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self._selector.register(self._woken, selectors.EVENT_READ)
        self._terminated = False
        if listener:
            hosts, rank, key = read_allocation()
            self._entrance = wire.Entrance(self._selector, listener, key, hosts[rank].name, self._hand_over)

    def run(self, command: list[str]) -> NoReturn:
        # Signals meant for the job reach this process too. A handler, unlike SIG_IGN, is not inherited.
        for number in (signal.SIGCHLD, signal.SIGTERM, *_JOB_SIGNALS):
            signal.signal(number, lambda *_: None)
        job = _start(command) if command else None
        while True:
            for key, _ in self._selector.select():
                if key.data:
                    key.data()
                else:
                    self._terminated |= signal.SIGTERM in os.read(self._woken, 4096)
                    if not _reap(job) and self._terminated:
                        os._exit(0)

    def _hand_over(self, connection: socket.socket) -> None:
        with connection:
            try:
                if os.fork():
                    return
            except OSError:
                return
            try:
                signal.set_wakeup_fd(-1)
                self._selector.close()
                for other in self._entrance.sockets():
                    other.close()
                _serve(wire.Channel(connection))
            finally:
                os._exit(0)


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command)
    except OSError as error:
        print(f"nodemend: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def _reap(job: subprocess.Popen[bytes] | None) -> bool:
    """Collect the children that have ended, and say whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if job and ended[0] == job.pid:
                os._exit(wire.shell_status(os.waitstatus_to_exitcode(ended[1])))
    except ChildProcessError:
        return False
    return True


def _serve(channel: wire.Channel) -> None:
    """Run one request, with the caller's environment and directory, and relay its streams."""
    frames = channel.frames()
    command, directory, environment = json.loads(next(frames)[1])
    environment.update({name: os.environ[name] for name in _NODE_VARIABLES if name in os.environ})
    try:
        process = subprocess.Popen(
            command,
            bufsize=0,
            cwd=directory if os.path.isdir(directory) else None,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        channel.send(wire.STDERR, os.fsencode(f"nodemend: cannot run {command[0]}: {error.strerror}\n"))
        channel.send(wire.EXIT, bytes([127]))
        return
    stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
    assert stdin and stdout and stderr

    def feed() -> None:
        for _, data in frames:
            with contextlib.suppress(OSError, ValueError):
                if data:
                    wire.write_all(stdin.fileno(), data)
                else:
                    stdin.close()
        process.terminate()

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    for pump in (channel.forward(stdout.fileno(), wire.STDOUT), channel.forward(stderr.fileno(), wire.STDERR)):
        pump.join()
    channel.send(wire.EXIT, bytes([wire.shell_status(process.wait())]))
    # Closing with input unread would reset the connection, and the last output with it.
    feeder.join()


def main() -> None:
    system.adopt_orphans()
    listener = None if sys.argv[1] == "-" else socket.socket(fileno=int(sys.argv[1]))
    Daemon(listener).run(sys.argv[2:])
