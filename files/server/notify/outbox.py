"""Notices wait in the database until they are delivered, so an outage or a restart loses none."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Awaitable, Callable

from ....plugins.module_utils.records import to_json
from ..cluster import Cluster
from ..signals import Waiters
from . import channels
from .channels import Notice, Undelivered
from .settings import Notify

GIVE_UP = 86400
LONGEST_PAUSE = 600


class Outbox:
    """Each channel has its own sender, so that a dead one holds up no other. Users' mail has one of its own."""

    def __init__(self, cluster: Cluster, settings: Notify) -> None:
        self._cluster, self.settings = cluster, settings
        self._news = Waiters()
        for channel, deliver in (("webhook", channels.post), ("mail", channels.mail), ("job mail", channels.mail)):
            cluster.spawn(self._send_for_ever(channel, deliver))

    def tell_operators(self, subject: str, text: str) -> int:
        """Returns how many notices that makes."""
        targets = [("webhook", "")] * bool(self.settings.webhook) + [("mail", to) for to in self.settings.mail_to]
        for channel, to in targets:
            self.add(channel, subject, text, to)
        return len(targets)

    def add(self, channel: str, subject: str, text: str, to: str) -> None:
        now = time.time()
        notice = to_json(Notice(secrets.token_hex(12), subject, text, to))
        self._cluster.store.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?, 0, ?)", (channel, now, now, notice))
        self._news.wake(channel)

    async def _send_for_ever(self, channel: str, deliver: Callable[[Notify, Notice], Awaitable[None]]) -> None:
        store = self._cluster.store
        while True:
            row = store.one("SELECT * FROM outbox WHERE channel = ? ORDER BY due LIMIT 1", (channel,))
            if row is None or row["due"] > time.time():
                await self._news.wait(channel, row["due"] - time.time() if row else 3600)
                continue
            await store.durable()
            notice = Notice(**json.loads(row["notice"]))
            try:
                await deliver(self.settings, notice)
            except Undelivered as error:
                again = not error.final and time.time() - row["created"] < GIVE_UP
                if not again or not row["tries"]:
                    message = f"{channel}: {notice.subject!r} was not delivered: {error}; "
                    message += "it will be tried again" if again else "it is given up"
                    self._cluster.events.add("undelivered", message, user="@operators")
                if again:
                    due = time.time() + min(2 ** min(row["tries"], 10), LONGEST_PAUSE)
                    store.execute("UPDATE outbox SET due = ?, tries = tries + 1 WHERE id = ?", (due, row["id"]))
                    continue
            store.execute("DELETE FROM outbox WHERE id = ?", (row["id"],))
