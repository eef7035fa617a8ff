"""A site's rule about a socket: that something listens here, or that a service elsewhere accepts a connection."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Optional

from ...errors import NodemendError
from ..base import Check, Outcome
from ..host import Host
from ..patterns import Pattern
from ..settings import Path
from .process import is_user, matching

_LISTENING = {"tcp": "0A", "udp": "07"}


def _address(digits: str) -> str:
    """The kernel prints an address as 32-bit words in its own byte order."""
    packed = b"".join(int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8))
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)


def _rows(table: str) -> Iterator[list[str]]:
    with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}", errors="replace") as file:
        next(file)
        yield from (line.rstrip("\n").split(None, 7 if table == "unix" else 10) for line in file)


def _holds(pid: int, inode: str) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}") == f"socket:[{inode}]":
                    return True
    return False


@dataclass(eq=False, repr=False)
class Socket(Check):
    """A listener on `port` or at the Unix `path`; with `connect`, a TCP connection to that host's `port`."""

    KIND = "socket"
    SWEEPS = 10

    on_timeout: Literal["fail", "unknown"] = "fail"
    port: Optional[int] = None
    path: Optional[Path] = None
    protocol: Literal["tcp", "udp"] = "tcp"
    address: Optional[Pattern] = None
    user: Optional[Pattern] = None
    program: Optional[Pattern] = None
    connect: Optional[str] = None
    absent: bool = False

    def validate(self) -> None:
        if (self.port is None) == (self.path is None):
            raise NodemendError("give either port or path")
        if self.port is not None and not 0 < self.port < 65536:
            raise NodemendError(f"{self.port} is not a port")
        if self.path and (self.address or self.user or self.connect):
            raise NodemendError("address, user and connect go with port, not with path")
        if self.connect and (self.address or self.user or self.program or self.absent or self.protocol != "tcp"):
            raise NodemendError("connect takes only port")

    def run(self, host: Host) -> Outcome:
        if self.connect:
            try:
                socket.create_connection((self.connect, self.port or 0), self.timeout).close()
            except OSError as error:
                return Outcome("fail", f"cannot connect to {self.connect}, port {self.port}: {error.strerror or error}")
            return Outcome("pass", f"{self.connect} accepts connections on port {self.port}")
        owners = matching(host, self.program) if self.program else None
        found = any(owners is None or any(_holds(p.pid, inode) for p in owners) for inode in self._inodes())
        where = self.path or f"{self.protocol} port {self.port}"
        wanted = [f"{key} {getattr(self, key)}" for key in ("address", "user", "program") if getattr(self, key)]
        message = f"{'something' if found else 'nothing'} listens on {where}" + "".join(f", {w}" for w in wanted)
        return Outcome("pass" if found != self.absent else "fail", message)

    def _inodes(self) -> Iterator[str]:
        if self.path:
            yield from (row[6] for row in _rows("unix") if row[7:] == [self.path])
            return
        for table in (self.protocol, f"{self.protocol}6"):
            for row in _rows(table):
                digits, _, port = row[1].partition(":")
                if (
                    row[3] == _LISTENING[self.protocol]
                    and int(port, 16) == self.port
                    and (not self.address or self.address(_address(digits)))
                    and (not self.user or is_user(self.user, int(row[7])))
                ):
                    yield row[9]
