"""Reads the lines that a log has gained since a cursor. An empty cursor stands before all that the log holds."""

from __future__ import annotations

import json
import os
import stat
import time
from typing import Any, NamedTuple

from ..errors import NodemendError
from ..processes import boot_id
from .commands import run_command
from .host import Host
from .log_rules import strip_prefix

MAX_BYTES = 4 << 20
MAX_RECORDS = 50_000
MAX_ENTRIES = 500


class Line(NamedTuple):
    """A message, and when it was logged."""

    time: float
    message: str


class KernelRing:
    """/dev/kmsg, kept open. Its cursor is the boot id and a record's number."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._boot = boot_id()

    def read(self, cursor: str) -> tuple[list[Line], str]:
        """The new lines and the new cursor."""
        boot, _, number = cursor.partition("/")
        last, lines = int(number) if boot == self._boot else -1, []
        for _ in range(MAX_RECORDS):
            try:
                record = os.read(self._descriptor, 8192)
            except BlockingIOError:
                break
            except BrokenPipeError:  # The ring overtook us; the next read gives its oldest record.
                continue
            head, _, text = record.partition(b";")
            _, sequence, microseconds, *_ = head.split(b",")
            if int(sequence) > last:
                last = int(sequence)
                logged = time.time() - max(time.monotonic() - int(microseconds) / 1e6, 0)
                lines.append(Line(logged, text.partition(b"\n")[0].decode(errors="replace")))
        return lines, f"{self._boot}/{last}"

    def close(self) -> None:
        """Let the device go."""
        os.close(self._descriptor)


def read_file(path: str, cursor: str) -> tuple[list[Line], str]:
    """A file such as /var/log/kern.log. Its cursor is the inode and an offset, so a rotated file is read anew."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise NodemendError(f"{path} is neither a file nor the kernel's log device")
        inode, _, text = cursor.partition("/")
        if not cursor:
            offset = max(status.st_size - MAX_BYTES, 0)
        else:
            offset = int(text) if inode == str(status.st_ino) and int(text) <= status.st_size else 0
        file.seek(offset)
        data = file.read(min(status.st_size - offset, MAX_BYTES))
    whole = data[: data.rfind(b"\n") + 1] or (data if len(data) == MAX_BYTES else b"")
    now = time.time()
    lines = [Line(now, strip_prefix(line)) for line in whole.decode(errors="replace").split("\n")[:-1]]
    return lines, f"{status.st_ino}/{offset + len(whole)}"


def read_journal(cursor: str, priority: str, timeout: float, host: Host) -> tuple[list[Line], str]:
    """What root's services logged, as `program: message`. Any user can write to the journal, but not as root."""
    words = ["journalctl", "--quiet", "--output=json", "--output-fields=MESSAGE,SYSLOG_IDENTIFIER"]
    since = [f"--after-cursor={cursor}", f"--lines={MAX_ENTRIES}", f"--priority={priority}", "_UID=0"]
    finished = run_command(words + (since if cursor else ["--lines=1"]), timeout, host.stopping)
    if finished.status:
        raise NodemendError(f"journalctl {finished.ending()}: {finished.summary()}")
    try:
        entries = [json.loads(line) for line in finished.output.split("\n") if line]
        lines = list(map(_journal_line, entries))
        return (lines if cursor else []), (entries[-1]["__CURSOR"] if entries else cursor)
    except (ValueError, TypeError, KeyError) as error:
        raise NodemendError(f"journalctl printed something that is no entry in JSON: {error}") from None


def _journal_line(entry: dict[str, Any]) -> Line:
    logged, message = int(entry["__REALTIME_TIMESTAMP"]) / 1e6, entry.get("MESSAGE")
    # One that is not printable UTF-8 comes as the list of its bytes.
    if isinstance(message, list) and all(isinstance(byte, int) for byte in message):
        message = bytes(message).decode(errors="replace")
    return Line(logged, f"{entry.get('SYSLOG_IDENTIFIER')}: {message}")
