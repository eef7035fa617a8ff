"""Reads the lines that a log has gained since a cursor. An empty cursor stands before all that the log holds."""

from __future__ import annotations

import itertools
import json
import os
import re
import stat
import time
from typing import Any, NamedTuple

from ..errors import NodemendError
from ..processes import boot_id
from .commands import run_command
from .host import Host
from .log_rules import split_prefix
from .user_text import FOR_A_USER, IN_KERNEL_LOG

MAX_BYTES = 4 << 20
MAX_RECORDS = 50_000
PAGE, MAX_PAGES = 50, 20
"""Entries of the journal for one command, whose output is bounded, and commands for one look."""
_FORWARDED = re.compile(rb"\[\d+\]: ")
_AUTHENTICATION = ("4", "10")
_SYSTEM = ("/usr/", "/bin/", "/sbin/")
_PROGRAM = re.compile(r"[\w.@/()+-]{1,128}")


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
            priority, sequence, microseconds, *_ = head.split(b",")
            if int(sequence) <= last:
                continue
            last = int(sequence)
            # journald may forward what any user logs, under a name that the user chose. The facility is then not 0.
            if int(priority) < 8 or not _FORWARDED.search(text):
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
    return _records(whole.decode(errors="replace").split("\n")[:-1]), f"{status.st_ino}/{offset + len(whole)}"


def _records(texts: list[str]) -> list[Line]:
    """A line break in a user's text gives a file several lines with one time, which are joined again."""
    stamped = list(map(split_prefix, texts))
    now, latest = time.time(), next((uptime for uptime, _ in reversed(stamped) if uptime), 0)
    lines = []
    for uptime, group in itertools.groupby(stamped, key=lambda pair: pair[0]):
        messages = [message for _, message in group]
        if uptime and len(messages) > 1 and IN_KERNEL_LOG.may_span_lines(joined := r"\x0a".join(messages)):
            messages = [joined]
        lines += [Line(now - max(latest - (uptime or latest), 0), message) for message in messages]
    return lines


def read_journal(cursor: str, priority: str, timeout: float, host: Host) -> tuple[list[Line], str]:
    """What root's services logged, as `program: message`. Any user can write to the journal, but not as root."""
    try:
        if not cursor:
            return [], "".join(entry["__CURSOR"] for entry in _entries(["--lines=1"], timeout, host)[-1:])
        lines: list[Line] = []
        for _ in range(MAX_PAGES):
            # --after-cursor would lose an entry on some versions, when the one at the cursor does not match.
            page = _entries(
                [f"--cursor={cursor}", f"--lines={PAGE}", f"--priority={priority}", "_UID=0"], timeout, host
            )
            lines += [_journal_line(entry) for entry in page if entry["__CURSOR"] != cursor]
            cursor = page[-1]["__CURSOR"] if page else cursor
            if len(page) < PAGE:
                break
        return lines, cursor
    except (ValueError, TypeError, KeyError) as error:
        raise NodemendError(f"journalctl printed something that is no entry in JSON: {error}") from None


def _entries(options: list[str], timeout: float, host: Host) -> list[dict[str, Any]]:
    """With options that EL7's systemd 219 knows."""
    finished = run_command(["journalctl", "--quiet", "--output=json", *options], timeout, host.stopping)
    if finished.status:
        raise NodemendError(f"journalctl {finished.ending()}: {finished.summary()}")
    return [json.loads(line) for line in finished.output.split("\n") if line]


def _journal_line(entry: dict[str, Any]) -> Line:
    logged, message = int(entry["__REALTIME_TIMESTAMP"]) / 1e6, entry.get("MESSAGE")
    # One that is not printable UTF-8 comes as the list of its bytes.
    if isinstance(message, list) and all(isinstance(byte, int) for byte in message):
        message = bytes(message).decode(errors="replace")
    # su, sudo and their like log as root, under whatever name their caller ran them by.
    program = str(entry.get("SYSLOG_IDENTIFIER"))
    chosen = _is_setuid(entry) or not _PROGRAM.fullmatch(program)
    return Line(logged, f"{FOR_A_USER if chosen else program}: {message}")


def _is_setuid(entry: dict[str, Any]) -> bool:
    """The journal cannot name a program that ended at once. Its facility, which no caller chooses, then tells."""
    if not (program := entry.get("_EXE")):
        return entry.get("SYSLOG_FACILITY") in _AUTHENTICATION
    try:
        return str(program).startswith(_SYSTEM) and bool(os.stat(program).st_mode & stat.S_ISUID)
    except (OSError, ValueError):
        return False
