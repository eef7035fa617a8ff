"""slurm_streams STATE ERRORS INPUT OFFSET COMMAND...: gives the command of `nodemend run` its standard error and input.

STATE is a directory that is rolled back with the job. ERRORS is a file in it, or empty. INPUT is a file to read from
OFFSET on, empty for none, or `-` for what `nodemend run` relays. A feeder, which is checkpointed with the job, then
asks for each piece with an empty file `input/POSITION.wanted`, and gets it as `input/POSITION`. The last is empty.

It runs from a copy in the enclosure, and uses only the standard library.
"""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import signal
import sys
import termios
import time
from collections.abc import Callable

WANTED = ".wanted"


def _wait(condition: Callable[[], bool]) -> None:
    pause = 0.002
    while not condition():
        time.sleep(pause)
        pause = min(2 * pause, 0.2)


def _unread(pipe: int) -> int:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def _next_piece(directory: str, position: int) -> bytes:
    piece = os.path.join(directory, str(position))
    os.close(os.open(piece + WANTED, os.O_WRONLY | os.O_CREAT, 0o600))
    _wait(lambda: os.path.exists(piece))
    with open(piece, "rb") as file:
        data = file.read()
    os.unlink(piece + WANTED)
    os.unlink(piece)
    return data


def _feed(directory: str, pipe: int) -> None:
    """The first piece is only a look at the input. Nothing is taken from the script until the command reads."""
    with open(pipe, "wb") as command:
        first = _next_piece(directory, 0)
        position = command.write(first)
        command.flush()
        _wait(lambda: not first or _unread(pipe) < len(first))
        while first and (data := _next_piece(directory, position)):
            position += command.write(data)
            command.flush()


def _start_feeder(directory: str) -> int:
    """The feeder is not left a child of the command, which may wait for all that it has."""
    shutil.rmtree(directory, ignore_errors=True)
    os.mkdir(directory)
    command, (reader, writer) = os.getpid(), os.pipe()
    if child := os.fork():
        os.close(writer)
        os.waitpid(child, 0)
        return reader
    try:
        if not os.fork():
            os.setsid()
            os.close(reader)
            _feed(directory, writer)
    except BrokenPipeError:
        pass
    except OSError as error:
        # The end of its input must not pass for the true one.
        print(f"nodemend: cannot pass on the command's input: {error}", file=sys.stderr, flush=True)
        os.kill(command, signal.SIGKILL)
    finally:
        os._exit(0)


def main() -> None:
    state, errors, source, offset, *command = sys.argv[1:]
    try:
        if errors:
            os.dup2(os.open(os.path.join(state, errors), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        if source == "-":
            os.dup2(_start_feeder(os.path.join(state, "input")), 0)
        elif source:
            os.dup2(os.open(source, os.O_RDONLY), 0)
            os.lseek(0, int(offset), os.SEEK_SET)
    except OSError as error:
        sys.exit(f"nodemend: cannot open {error.filename}: {error.strerror}")
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        if error.errno == errno.ENOEXEC:
            os.execv("/bin/sh", ["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]])
        print(f"nodemend: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    main()
