"""The user whose job it is."""

from __future__ import annotations

import contextlib
import os
import pwd
from collections.abc import Iterator
from typing import NamedTuple

from .. import kernel


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str
    shell: str

    @classmethod
    def of(cls, uid: int) -> Account:
        entry = pwd.getpwuid(uid)
        groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
        return cls(entry.pw_name, uid, entry.pw_gid, groups, entry.pw_dir, entry.pw_shell)

    def become(self) -> None:
        """For good."""
        with kernel.changing_user():
            os.setgroups(self.groups)
            os.setgid(self.gid)
            os.setuid(self.uid)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """For the block, in a process with one thread."""
        groups, gid = os.getgroups(), os.getegid()
        with kernel.changing_user():
            os.setgroups(self.groups)
            os.setegid(self.gid)
            os.seteuid(self.uid)
        try:
            yield
        finally:
            with kernel.changing_user():
                os.seteuid(0)
                os.setegid(gid)
                os.setgroups(groups)
