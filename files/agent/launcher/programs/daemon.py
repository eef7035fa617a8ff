"""daemon DESCRIPTOR [COMMAND...]: starts processes for whoever has the job's key.

DESCRIPTOR is a listening socket, or `-` for none. With a command, the daemon runs it and ends with its status.
It adopts orphans, so that everything of the job on this node stays one tree, which is what CRIU saves.
"""

from __future__ import annotations

import contextlib
import ctypes
import hmac
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from typing import NoReturn

from . import wire
from .allocation import Allocation, read_allocation

_PR_SET_CHILD_SUBREAPER = 36
_MAX_STRANGERS = 128
_NODE_VARIABLES = (
    "TMPDIR",
    "HOSTNAME",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "NODEMEND_NODE",
    "NODEMEND_SCRATCH",
    "SLURMD_NODENAME",
    "SLURM_NODEID",
)
_JOB_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)


class Daemon:
    def __init__(self, listener: socket.socket | None) -> None:
        self._listener = listener
        self._selector = selectors.DefaultSelector()
        self._strangers: dict[socket.socket, tuple[bytes, bytearray]] = {}
        """Connections yet to prove themselves. They cost no process, and the oldest makes room."""
        self._woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self._selector.register(self._woken, selectors.EVENT_READ)
        if listener:
            listener.setblocking(False)
            self._selector.register(listener, selectors.EVENT_READ)
            self._allocation: Allocation = read_allocation()

    def run(self, command: list[str]) -> NoReturn:
        # Signals meant for the job reach this process too. A handler, unlike SIG_IGN, is not inherited.
        for number in (signal.SIGCHLD, *_JOB_SIGNALS, *([signal.SIGTERM] if command else [])):
            signal.signal(number, lambda *_: None)
        job = _start(command) if command else None
        while True:
            for key, _ in self._selector.select():
                if key.fileobj == self._woken:
                    os.read(self._woken, 4096)
                    _reap(job)
                elif key.fileobj is self._listener:
                    self._greet(self._listener)
                elif isinstance(key.fileobj, socket.socket) and key.fileobj in self._strangers:
                    self._hear(key.fileobj)

    def _greet(self, listener: socket.socket) -> None:
        if len(self._strangers) >= _MAX_STRANGERS:
            self._drop(next(iter(self._strangers)))
        with contextlib.suppress(OSError):
            connection, _ = listener.accept()
            nonce = os.urandom(wire.NONCE)
            self._strangers[connection] = nonce, bytearray()
            self._selector.register(connection, selectors.EVENT_READ)
            connection.sendall(nonce)

    def _hear(self, connection: socket.socket) -> None:
        nonce, answer = self._strangers[connection]
        data = b""
        with contextlib.suppress(OSError):
            data = connection.recv(wire.PROOF + wire.NONCE - len(answer))
        answer += data
        if data and len(answer) < wire.PROOF + wire.NONCE:
            return
        hosts, rank, key = self._allocation
        if data and hmac.compare_digest(answer[: wire.PROOF], wire.proof(key, "client", hosts[rank].name, nonce)):
            self._hand_over(connection, wire.proof(key, "daemon", hosts[rank].name, bytes(answer[wire.PROOF :])))
        self._drop(connection)

    def _hand_over(self, connection: socket.socket, proof: bytes) -> None:
        try:
            if os.fork():
                return
        except OSError:
            return
        try:
            signal.set_wakeup_fd(-1)
            self._selector.close()
            for other in (self._listener, *self._strangers):
                if other and other is not connection:
                    other.close()
            connection.sendall(proof)
            _serve(wire.Channel(connection))
        finally:
            os._exit(0)

    def _drop(self, connection: socket.socket) -> None:
        del self._strangers[connection]
        self._selector.unregister(connection)
        connection.close()


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command)
    except OSError as error:
        print(f"nodemend: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def _reap(job: subprocess.Popen[bytes] | None) -> None:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if job and ended[0] == job.pid:
                os._exit(wire.shell_status(os.waitstatus_to_exitcode(ended[1])))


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
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    listener = None if sys.argv[1] == "-" else socket.socket(fileno=int(sys.argv[1]))
    Daemon(listener).run(sys.argv[2:])
