"""The supervisor's end of its line to the agent, which may come and go."""

from __future__ import annotations

import os
import socket
from typing import Callable

from ...common.messages.agent import AttemptOrder
from ..link import Link, Standing, Word
from .loop import Loop


class Line:
    """Holds the latest order, and repeats the attempt's standing to each agent that calls."""

    order: AttemptOrder
    standing: Standing

    def __init__(self, loop: Loop, listener: socket.socket) -> None:
        self._loop, self._listener = loop, listener
        self._link: Link | None = None
        self.on_order: Callable[[], None] = lambda: None
        self.released = False
        os.register_at_fork(after_in_child=self._close)

    def first_order(self) -> AttemptOrder | None:
        """Wait for the order that carries the assignment. There is none if the agent died before sending it."""
        self._listener.settimeout(30)
        link = Link(self._listener.accept()[0], 30)
        while (words := link.receive(Word)) == []:
            pass
        first = words[0].order if words else None
        if words and first and first.assignment:
            self.order = words[-1].order or first
            self._adopt(link)
            self._loop.watch(self._listener.fileno(), self._answer)
            return first
        return None

    def tell(self) -> None:
        """Send the standing, if an agent is there."""
        if self._link:
            self._link.send(self.standing)

    def _answer(self) -> None:
        self._hang_up()
        self._adopt(Link(self._listener.accept()[0], 0.5))
        self.tell()

    def _adopt(self, link: Link) -> None:
        link.channel.settimeout(0.5)
        self._link = link
        self._loop.watch(link.channel.fileno(), self._listen)

    def _listen(self) -> None:
        words = self._link.receive(Word) if self._link else None
        if words is None:
            self._hang_up()
        for word in words or ():
            if word.order:
                self.order = word.order
                self.on_order()
            else:
                self.released = True

    def _close(self) -> None:
        """The agent learns of a supervisor's death from its line, so no child may keep that open."""
        self._hang_up()
        self._listener.close()

    def _hang_up(self) -> None:
        if self._link:
            self._loop.unwatch(self._link.channel.fileno())
            self._link.channel.close()
            self._link = None
