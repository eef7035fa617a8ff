"""The supervisor's end of its connection to the agent, which may come and go."""

from __future__ import annotations

import os
import socket
import weakref
from typing import Callable

from ...common.messages.agent import AttemptOrder
from ..link import AgentMessage, Link, SupervisorState
from .loop import Loop


class AgentLink:
    """Holds the latest order, and repeats the attempt's state to each agent that calls."""

    order: AttemptOrder
    state: SupervisorState

    def __init__(self, loop: Loop, listener: socket.socket) -> None:
        self._loop, self._listener = loop, listener
        self._link: Link | None = None
        self.on_order: Callable[[], None] = lambda: None
        self.on_abort: Callable[[str], None] = lambda reason: None
        self.released = False
        _LINKS.add(self)

    def first_order(self) -> AttemptOrder | None:
        """Wait for the order that carries the assignment. There is none if the agent died before sending it."""
        self._listener.settimeout(30)
        link = Link(self._listener.accept()[0], 30)
        while (messages := link.receive(AgentMessage)) == []:
            pass
        first = messages[0].order if messages else None
        if messages and first and first.assignment:
            self.order = messages[-1].order or first
            self._adopt(link)
            self._loop.watch(self._listener.fileno(), self._answer)
            return first
        return None

    def tell(self) -> None:
        """Send the state, if an agent is there."""
        if self._link:
            self._link.send(self.state)

    def _answer(self) -> None:
        self._hang_up()
        self._adopt(Link(self._listener.accept()[0], 0.5))
        self.tell()

    def _adopt(self, link: Link) -> None:
        link.channel.settimeout(0.5)
        self._link = link
        self._loop.watch(link.channel.fileno(), self._listen)

    def _listen(self) -> None:
        messages = self._link.receive(AgentMessage) if self._link else None
        if messages is None:
            self._hang_up()
        for message in messages or ():
            if message.abort:
                self.on_abort(message.abort)
            elif message.order:
                self.order = message.order
                self.on_order()
            else:
                self.released = True

    def close(self) -> None:
        """Close the sockets, as every child does at once: the agent learns of a supervisor's death by that."""
        self._hang_up()
        self._listener.close()

    def _hang_up(self) -> None:
        if self._link:
            self._loop.unwatch(self._link.channel.fileno())
            self._link.channel.close()
            self._link = None


def _close_all() -> None:
    for link in _LINKS:
        link.close()


_LINKS: weakref.WeakSet[AgentLink] = weakref.WeakSet()
os.register_at_fork(after_in_child=_close_all)
