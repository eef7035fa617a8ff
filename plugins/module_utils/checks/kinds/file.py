"""A site's rule about one file: that it exists, its type, owner, mode and age, and what it holds."""

from __future__ import annotations

import grp
import os
import pwd
import re
import stat
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Optional

from ...errors import NodemendError
from ...units import Duration, format_duration, format_size
from ..base import Check, Outcome
from ..host import Host
from ..patterns import Patterns, unmet
from ..settings import Path

MAX_CONTENT = 16 << 20
TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "link",
    stat.S_IFCHR: "character",
    stat.S_IFBLK: "block",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}
_ACCESS = {"read": os.R_OK, "write": os.W_OK, "execute": os.X_OK}


def _parse_mode(value: object) -> int:
    # YAML reads a bare 0644 as 420 and a bare 644 as 644, and they cannot be told apart afterwards.
    if not isinstance(value, str) or not re.fullmatch(r"0?[0-7]{1,4}", value):
        raise NodemendError(f"{value!r} is not a mode; write it in quotes, like '0644'")
    return int(value, 8)


def _parse_device(value: object) -> int:
    if not isinstance(value, str) or not (match := re.fullmatch(r"(\d{1,4}):(\d{1,7})", value, re.ASCII)):
        raise NodemendError(f"{value!r} is not a device number; write it in quotes, like '1:3'")
    return os.makedev(int(match[1]), int(match[2]))


def _name(number: int, look_up: Callable[[int], Any]) -> str:
    try:
        return str(look_up(number)[0])
    except KeyError:
        return str(number)


Mode = Annotated[int, _parse_mode]
Device = Annotated[int, _parse_device]
Account = Annotated[str, str]


@dataclass(eq=False, repr=False)
class File(Check):
    """Links are followed, unless `type` is `link`."""

    KIND = "file"
    SWEEPS = 10

    on_timeout: Literal["fail", "unknown"] = "fail"
    path: Path = ""
    absent: bool = False
    type: Optional[Literal["file", "directory", "link", "character", "block", "fifo", "socket"]] = None
    access: list[Literal["read", "write", "execute"]] = field(default_factory=list)
    empty: Optional[bool] = None
    owner: Optional[Account] = None
    group: Optional[Account] = None
    mode: Optional[Mode] = None
    mode_includes: Optional[Mode] = None
    device: Optional[Device] = None
    newer_than: Optional[Duration] = None
    older_than: Optional[Duration] = None
    contains: Patterns = ()

    def validate(self) -> None:
        self.require("path")

    def facts(self) -> dict[str, str]:
        return {"path": self.path}

    def run(self, host: Host) -> Outcome:
        try:
            status = os.stat(self.path, follow_symlinks=self.type != "link")
            problem = "exists, and should not" if self.absent else next(self._problems(status), None)
        except (FileNotFoundError, NotADirectoryError):
            problem = None if self.absent else "does not exist"
        except PermissionError:
            raise
        except OSError as error:
            problem = f"cannot be read: {error.strerror}"
        return Outcome("fail", f"{self.path} {problem}") if problem else Outcome("pass", f"{self.path} is as expected")

    def _problems(self, status: os.stat_result) -> Iterator[str]:
        kind, mode = TYPES.get(stat.S_IFMT(status.st_mode)), stat.S_IMODE(status.st_mode)
        if self.type and kind != self.type:
            yield f"has type {kind}, expected {self.type}"
        for access in self.access:
            if not os.access(self.path, _ACCESS[access]):
                yield f"gives no {access} access"
        if self.empty is not None and self.empty != (status.st_size == 0):
            yield "is not empty" if self.empty else "is empty"
        if (
            self.owner
            and self.owner != str(status.st_uid)
            and self.owner != (name := _name(status.st_uid, pwd.getpwuid))
        ):
            yield f"belongs to {name}, expected {self.owner}"
        if (
            self.group
            and self.group != str(status.st_gid)
            and self.group != (name := _name(status.st_gid, grp.getgrgid))
        ):
            yield f"has group {name}, expected {self.group}"
        if self.mode is not None and mode != self.mode:
            yield f"has mode {mode:04o}, expected {self.mode:04o}"
        if self.mode_includes and self.mode_includes & ~mode:
            yield f"has mode {mode:04o}, expected at least {self.mode_includes:04o}"
        if self.device is not None and status.st_rdev != self.device:
            seen, wanted = (f"{os.major(number)}:{os.minor(number)}" for number in (status.st_rdev, self.device))
            yield f"is device {seen}, expected {wanted}"
        age = time.time() - status.st_mtime
        if self.newer_than is not None and age > self.newer_than:
            yield f"was written {format_duration(age)} ago, expected within {format_duration(self.newer_than)}"
        if self.older_than is not None and age < self.older_than:
            yield f"was written {format_duration(age)} ago, expected over {format_duration(self.older_than)}"
        if self.contains and (problem := unmet(self.contains, self._lines())):
            yield problem

    def _lines(self) -> list[str]:
        with open(self.path, errors="replace") as file:
            content = file.read(MAX_CONTENT + 1)
        if len(content) > MAX_CONTENT:
            raise NodemendError(f"{self.path} is larger than {format_size(MAX_CONTENT)}, the limit for `contains`")
        return [line.strip() for line in content.splitlines()]
