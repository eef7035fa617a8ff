"""What the daemons share: their command line, their log, and their word to systemd."""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import logging
import os
import socket
import sys
from typing import Callable

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.text import printable
from .arguments import Parser

_SYSLOG_LEVELS = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f"{key}={value} " for key, value in getattr(record, "fields", {}).items() if value)
        line = printable(fields + record.message)
        if _logs_to_journal():
            return f"<{_SYSLOG_LEVELS.get(record.levelno, 3)}>{line}"
        return f"{self.formatTime(record)} {record.levelname} {line}"


def _logs_to_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


class _Handler(logging.StreamHandler):  # type: ignore[type-arg]
    """Under systemd, a record's fields become the journal's own: `journalctl NODEMEND_NODE=n1`."""

    def emit(self, record: logging.LogRecord) -> None:
        fields = {f"NODEMEND_{key.upper()}": value for key, value in getattr(record, "fields", {}).items() if value}
        if fields and _logs_to_journal():
            priority, _, message = self.format(record)[1:].partition(">")
            fields.update(MESSAGE=message, PRIORITY=priority, SYSLOG_IDENTIFIER=self.name)
            entry = "".join(f"{key}={printable(str(value))}\n" for key, value in fields.items())
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
                journal.sendto(entry.encode(), "/run/systemd/journal/socket")
                return
        super().emit(record)


def run_program(
    name: str,
    summary: str,
    commands: dict[str, Callable[[argparse.Namespace], None]],
    **extra: Callable[[argparse.ArgumentParser], object],
) -> int:
    """Run the command that the arguments name. Each takes `--config`; `extra` adds options, by command."""
    parser = Parser(prog=name, description=summary)
    choices = parser.add_subparsers(dest="command", required=True)
    for word, command in commands.items():
        options = choices.add_parser(word, help=command.__doc__, description=command.__doc__)
        options.add_argument("--config", required=True, metavar="FILE")
        if word in extra:
            extra[word](options)
    args = parser.parse_args()
    handler = _Handler()
    handler.name = name
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    try:
        commands[args.command](args)
    except (NodemendError, OSError) as error:
        print(f"{name}: {printable(str(error))}", file=sys.stderr)
        return 1
    return 0


def claim_directory(path: str) -> int:
    """Make the state directory this process's alone, for as long as the returned descriptor is open."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise NodemendError(f"another process is already using {path}") from None
    return descriptor


def notify_ready() -> None:
    """Tell systemd, if it is listening, that the start has succeeded."""
    address = os.environ.pop("NOTIFY_SOCKET", "")
    if address:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)
