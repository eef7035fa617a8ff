"""task ADDRESS PORT [RANK...]: keeps tasks of the `srun` that listens there, each in a process of its own.

A keeper starts its task, passes on its streams and signals, and kills all that is left of it when `srun` is gone.
With no ranks it was started by `mpirun`, which names one. It exits with 0, so `mpirun` ends no other task for this one.
"""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import sys
import time
from typing import NamedTuple, NoReturn

from .....plugins.module_utils import processes
from .....plugins.module_utils.errors import explain
from . import system, wire
from .allocation import read_allocation

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK")
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_LONGEST_LINE = 1 << 16


class Request(NamedTuple):
    """One task. A stream with no file goes through `srun`. A variable that is None is removed."""

    command: list[str]
    directory: str
    variables: dict[str, str | None]
    files: list[str | None]
    """For standard input, output and error."""
    append: bool
    label: str
    unbuffered: bool
    gpus: list[int] | None
    """Among the job's on the node. With None it sees them all."""
    umask: int
    limits: dict[str, int]


class _Stream:
    """The task's output or errors. It goes on in whole lines, so that those of different tasks do not mix."""

    def __init__(self, channel: wire.Channel, kind: int, file: int | None, request: Request) -> None:
        self._channel, self._kind, self._file, self._request = channel, kind, file, request
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self._partial = b""

    def pass_on(self) -> bool:
        """Take what the pipe holds, and say whether it is still open."""
        try:
            data = os.read(self.reader, 1 << 20)
        except BlockingIOError:
            return True
        text = self._partial + data
        whole = not data or self._request.unbuffered or len(text) > _LONGEST_LINE
        cut = len(text) if whole else text.rfind(b"\n") + 1
        self._partial = text[cut:]
        self._write(text[:cut])
        return bool(data)

    def flush(self) -> None:
        self.pass_on()
        self._write(self._partial)
        self._partial = b""

    def _write(self, text: bytes) -> None:
        if text and (label := self._request.label.encode()):
            text = b"".join(label + line + b"\n" for line in text.removesuffix(b"\n").split(b"\n"))
        if self._file is not None:
            wire.write_all(self._file, text)
        elif text:
            self._channel.send(self._kind, text)


class _Keeper:
    def __init__(self, channel: wire.Channel, rank: int) -> None:
        self._channel, self._rank, self._selector = channel, rank, selectors.PollSelector()
        self._pid: int | None = None
        self._streams: list[_Stream] = []
        self._input, self._unwritten = -1, b""
        self._done = False

    def run(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(woken, selectors.EVENT_READ, lambda: self._reap(woken))
        self._selector.register(self._channel.connection, selectors.EVENT_READ, self._obey)
        try:
            self._channel.send(wire.HELLO, b"%d" % self._rank)
            while not self._done:
                for key, _ in self._selector.select():
                    key.data()
        except ConnectionError:
            pass
        except OSError as error:
            self._complain(explain(error))
        finally:
            while _signal_all(signal.SIGKILL):
                time.sleep(0.01)

    def _complain(self, message: str) -> None:
        self._channel.send(wire.STDERR, os.fsencode(f"srun: error: task {self._rank}: {message}\n"))

    def _obey(self) -> None:
        frames = self._channel.receive()
        self._done |= frames is None
        for kind, data in frames or ():
            if kind == wire.REQUEST:
                self._prepare(Request(*json.loads(data)))
            elif kind == wire.START:
                self._start()
            elif kind == wire.STDIN:
                self._take_input(data)
            elif kind == wire.END:
                # On a node where the whole job was told to end, this process has had the signal too.
                time.sleep(0.2)
                if signal.SIGTERM not in signal.sigpending():
                    _signal_all(signal.SIGTERM)
            else:
                _signal_all(data[0])

    def _prepare(self, request: Request) -> None:
        """Open the files. No task starts before all have, so none empties a file that another has written to."""
        self._request, (source, output, error) = request, request.files
        os.umask(request.umask)
        try:
            os.chdir(request.directory)
        except OSError as problem:
            self._complain(f"{explain(problem)}; it starts in /tmp")
            os.chdir("/tmp")
        files = {path: system.open_output(path, request.append) for path in {output, error} if path}
        self._streams = [_Stream(self._channel, wire.STDOUT, files.get(output or ""), request)]
        if not error or error != output:
            self._streams.append(_Stream(self._channel, wire.STDERR, files.get(error or ""), request))
        if source:
            self._source = os.open(source, os.O_RDONLY)
        else:
            self._source, self._input = os.pipe()
            os.set_blocking(self._input, False)
        self._channel.send(wire.READY)

    def _start(self) -> None:
        self._pid = os.fork()
        if not self._pid:
            _become(self._request, self._source, self._streams[0].writer, self._streams[-1].writer)
        os.close(self._source)
        for stream in self._streams:
            os.close(stream.writer)
            self._selector.register(stream.reader, selectors.EVENT_READ, lambda stream=stream: self._read(stream))

    def _read(self, stream: _Stream) -> None:
        if not stream.pass_on():
            self._selector.unregister(stream.reader)

    def _take_input(self, data: bytes) -> None:
        """`srun` sends a piece when the last was acknowledged, so a task that does not read blocks nothing."""
        if data:
            self._unwritten = data
            self._selector.register(self._input, selectors.EVENT_WRITE, self._feed)
        else:
            os.close(self._input)

    def _feed(self) -> None:
        try:
            self._unwritten = self._unwritten[os.write(self._input, self._unwritten) :]
        except BrokenPipeError:
            self._unwritten = b""
        if not self._unwritten:
            self._selector.unregister(self._input)
            self._channel.send(wire.STDIN)

    def _reap(self, woken: int) -> None:
        """What the task leaves running may go on until the step's last task has ended."""
        os.read(woken, 4096)
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._pid = None
                    for stream in self._streams:
                        stream.flush()
                    self._channel.send(wire.EXIT, b"%d" % os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            for stream in self._streams:
                stream.flush()
            self._done = True


def _signal_all(number: int) -> int:
    """Signal all that the task has started, and count them."""
    return sum(processes.send(process, number) for process in processes.descendants(os.getpid()))


def _become(request: Request, *streams: int) -> NoReturn:
    try:
        system.die_with_parent()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        environment = _environment(request)
        system.set_limits(request.limits)
        system.reset_signals()
        os.execve(request.command[0], request.command, environment)
    except OSError as error:
        os.write(2, os.fsencode(f"srun: error: cannot run {request.command[0]}: {error.strerror}\n"))
        os._exit(error.errno or 1)
    finally:
        os._exit(1)


def _environment(request: Request) -> dict[str, str]:
    own = system.given_environment()
    variables = {**own, **request.variables, "SLURM_TASK_PID": str(os.getpid())}
    if request.gpus is not None:
        seen, numbers = (own.get(name, "").split(",") for name in ("NODEMEND_VISIBLE_GPUS", "NODEMEND_GPUS"))
        variables.update(dict.fromkeys(_GPU_VARIABLES, ",".join(seen[index] for index in request.gpus)))
        variables["SLURM_STEP_GPUS"] = ",".join(numbers[index] for index in request.gpus) or None
    return {name: value for name, value in variables.items() if value is not None}


def _keep(address: str, port: int, rank: int) -> None:
    system.adopt_orphans()
    with contextlib.suppress(ConnectionError):
        _Keeper(wire.connect(address, port, read_allocation().key, f"step {port}"), rank).run()


def main() -> None:
    # Whatever is sent to the job or to this group of processes, the task has had it too.
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGCHLD})
    address, port, *ranks = sys.argv[1:]
    if not ranks:
        _keep(address, int(port), next(int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ))
        return
    for rank in ranks:
        if not os.fork():
            os.setpgid(0, 0)
            _keep(address, int(port), int(rank))
            os._exit(0)
    sys.exit(max(os.wait()[1] != 0 for _ in ranks))
