"""Lets the supervisor of a short, plain job take its user's next one. A fresh fork costs more than such a job does."""

from __future__ import annotations

import contextlib
import gc
import os
import select
import socket
import time

from ....plugins.module_utils import processes
from .. import kernel
from ..checkpoints.task import reset_signals
from .context import NodeInfo
from .life import supervise
from .meter import reaped_a_large_child

SHORT = 1.0
"""The most seconds that such an attempt lasts, and that its supervisor then waits for another."""


def send(channel: socket.socket, user: str, directory: str, passed: socket.socket) -> None:
    """Send a socket with its labels. `user` is a uid, or empty for an attempt that needs a fresh supervisor."""
    socket.send_fds(channel, [os.fsencode(f"{user}\0{directory}")], [passed.fileno()])


def receive(channel: socket.socket) -> tuple[str, str, socket.socket] | None:
    """What `send` sent, or None if nothing more can come."""
    labels, descriptors, _, _ = socket.recv_fds(channel, 8192, 1)
    if not labels:
        return None
    os.set_inheritable(descriptors[0], False)
    user, directory = os.fsdecode(labels).split("\0")
    return user, directory, socket.socket(fileno=descriptors[0])


class Spares:
    """The supervisors that wait. It is made in the spawner, whose forks call `serve`."""

    def __init__(self) -> None:
        self._offers, self._offering = socket.socketpair(type=socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._waiting: list[tuple[float, str, socket.socket]] = []

    def hand_over(self, user: str, directory: str, listener: socket.socket) -> bool:
        """Give the attempt to one of them, if any takes it."""
        with contextlib.suppress(BlockingIOError):
            while offer := receive(self._offers):
                self._waiting.append((time.monotonic() + SHORT, offer[0], offer[2]))
        for spare in self._waiting[::-1]:
            until, served, channel = spare
            if served == user or until < time.monotonic():
                self._waiting.remove(spare)
                with channel, contextlib.suppress(OSError):
                    if served == user:
                        send(channel, user, directory, listener)
                        return True
        return False

    def serve(self, site: NodeInfo, user: str, directory: str, listener: socket.socket) -> None:
        """Supervise the attempt, and further ones for as long as each leaves nothing behind in this process."""
        for channel in (self._offers, *(channel for _, _, channel in self._waiting)):
            channel.close()
        kinds = ("mnt", "ipc") if site.config.private_ipc and not site.config.single_user else ()
        namespaces = {f"/proc/self/ns/{kind}": os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in kinds}
        while True:
            began = time.monotonic()
            with listener:
                supervise(site, directory, listener)
            lasted = time.monotonic() - began
            if not user or lasted > SHORT or reaped_a_large_child() or any(processes.descendants(os.getpid())):
                return
            self._reset(namespaces)
            if not (order := self._wait(user)):
                return
            _, directory, listener = order

    def _reset(self, namespaces: dict[str, int]) -> None:
        reset_signals()
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 0)
        # Objects close their own descriptors, so they go first.
        gc.collect()
        kernel.close_all_but(self._offering.fileno(), *namespaces.values())
        for path, original in namespaces.items():
            if not os.path.samestat(os.stat(path), os.fstat(original)):
                kernel.setns(original)

    def _wait(self, user: str) -> tuple[str, str, socket.socket] | None:
        own, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with own:
            with theirs, contextlib.suppress(OSError):
                send(self._offering, user, "", theirs)
            select.select([own], [], [], SHORT)
            # From here on the spawner's sending fails, so no attempt is lost between the two.
            own.shutdown(socket.SHUT_RD)
            return receive(own)
