"""Notices wait in the database until they are delivered, so an outage or a restart loses none."""

import json
import secrets
from dataclasses import dataclass, field

from ....plugins.module_utils.records import to_json
from ..clock import Clock
from ..store.store import Store
from ..waiters import Waiters
from .channels import Notice
from .settings import Notify

_SUBJECTS = {"held": "is held for a person", "repairs_paused": "many nodes are in trouble", "alert": "needs attention"}


@dataclass(frozen=True)
class Queued:
    id: int
    created: float
    due: float
    tries: int
    notice: Notice


@dataclass
class Outbox:
    settings: Notify
    store: Store
    clock: Clock
    news: Waiters = field(default_factory=Waiters)
    """Woken by channel."""

    def tell_of(self, kind: str, node: str | None, message: str) -> None:
        """Pass an event on, if the site wants its kind."""
        if kind in self.settings.events and kind != "undelivered":
            self.tell_operators(" ".join(filter(None, ["Nodemend:", node, _SUBJECTS.get(kind, kind)])), message)

    def tell_operators(self, subject: str, text: str) -> int:
        """Returns how many notices that makes."""
        targets = [("webhook", "")] * bool(self.settings.webhook) + [("mail", to) for to in self.settings.mail_to]
        for channel, to in targets:
            self.add(channel, subject, text, to)
        return len(targets)

    def add(self, channel: str, subject: str, text: str, to: str) -> None:
        now, notice = self.clock.now(), to_json(Notice(secrets.token_hex(12), subject, text, to))
        sql = "INSERT INTO outbox (channel, created, due, tries, notice) VALUES (?, ?, ?, 0, ?)"
        self.store.execute(sql, (channel, now, now, notice))
        self.news.wake(channel)

    def first(self, channel: str) -> Queued | None:
        sql = "SELECT id, created, due, tries, notice FROM outbox WHERE channel = ? ORDER BY due, id LIMIT 1"
        row = self.store.one(sql, (channel,))
        return Queued(row[0], row[1], row[2], row[3], Notice(**json.loads(row[4]))) if row else None

    def put_off(self, queued: Queued, due: float) -> None:
        self.store.execute("UPDATE outbox SET due = ?, tries = tries + 1 WHERE id = ?", (due, queued.id))

    def remove(self, queued: Queued) -> None:
        self.store.execute("DELETE FROM outbox WHERE id = ?", (queued.id,))
