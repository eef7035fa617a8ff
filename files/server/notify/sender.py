"""Empties the outbox."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ..clock import Clock
from ..events.log import OPERATORS, Events
from . import channels
from .channels import Notice, Undelivered
from .outbox import Outbox, Queued
from .settings import Notify

log = logging.getLogger(__name__)
GIVE_UP = 86400
LONGEST_PAUSE = 600


@dataclass
class Sender:
    clock: Clock
    events: Events
    outbox: Outbox

    async def run(self) -> None:
        """Each channel is sent apart, so that a dead one holds up no other. Users' mail has one of its own."""
        ways = {"webhook": channels.post, "mail": channels.mail, "job mail": channels.mail}
        await asyncio.gather(*map(self._send_for_ever, ways, ways.values()))

    async def _send_for_ever(self, channel: str, deliver: Callable[[Notify, Notice], Awaitable[None]]) -> None:
        while True:
            queued = self.outbox.first(channel)
            if queued is None or queued.due > self.clock.now():
                await self.outbox.news.wait(channel, queued.due - self.clock.now() if queued else 3600)
                continue
            await self.outbox.store.durable()
            try:
                await deliver(self.outbox.settings, queued.notice)
                self.outbox.remove(queued)
            except Undelivered as error:
                self._failed(channel, queued, error)
            except Exception as error:
                # It would be first in the outbox after every restart.
                log.exception("a notice could not be sent")
                self._failed(channel, queued, Undelivered(type(error).__name__, final=True))

    def _failed(self, channel: str, queued: Queued, error: Undelivered) -> None:
        again = not error.final and self.clock.now() - queued.created < GIVE_UP
        if not again or not queued.tries:
            message = f"{channel}: {queued.notice.subject!r} was not delivered: {error}; "
            message += "it will be tried again" if again else "it is given up"
            self.events.add("undelivered", message, user=OPERATORS)
            for to in self.outbox.settings.mail_to if channel == "webhook" and not again else ():
                self.outbox.add("mail", "Nodemend: the webhook does not work", message, to)
        if again:
            self.outbox.put_off(queued, self.clock.now() + min(2 ** min(queued.tries, 10), LONGEST_PAUSE))
        else:
            self.outbox.remove(queued)
