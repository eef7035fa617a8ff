"""Callers, the credentials of hosts, and the tickets of users for whom a login host vouches."""

import base64
import hashlib
import hmac
import json
import re
import secrets
import sqlite3
from dataclasses import dataclass
from typing import Literal

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages import NAME
from ...common.messages.agent import Duty
from ..clock import Clock
from ..store.store import Store

TICKET_SECONDS = 120


@dataclass(frozen=True)
class Caller:
    """A user has a `uid`; a host has `duties`."""

    name: str
    uid: int | None = None
    operator: bool = False
    duties: frozenset[str] = frozenset()
    by: Literal["credential", "ticket", "token", "cookie"] = "credential"


@dataclass
class Grant:
    """A host's credential. With `keep`, its earlier ones stay valid, so that it can change over without a gap."""

    name: str
    sha256: str
    duties: list[Duty]
    keep: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME, self.name.removeprefix("@")):
            raise NodemendError(f"{self.name!r} cannot name a host; use letters, digits, dots, dashes and underscores")
        if not re.fullmatch("[0-9a-f]{64}", self.sha256):
            raise NodemendError("sha256 must be 64 lowercase hex digits")


def digest(secret: str) -> str:
    """What is stored of a secret. Secrets are random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def grant(db: sqlite3.Connection | Store, wanted: Grant) -> bool:
    """Store the credential, and say whether that changed anything."""
    duties = json.dumps(sorted(set(wanted.duties)))
    changes = db.execute(
        "INSERT INTO credentials VALUES (?1, ?2, ?3)"
        " ON CONFLICT (sha256) DO UPDATE SET name = ?2, duties = ?3"
        " WHERE credentials.name != ?2 OR credentials.duties != ?3",
        (wanted.sha256, wanted.name, duties),
    ).rowcount
    if not wanted.keep:
        changes += db.execute(
            "DELETE FROM credentials WHERE name = ? AND sha256 != ?", (wanted.name, wanted.sha256)
        ).rowcount
    return changes > 0


def revoke(db: sqlite3.Connection, name: str) -> bool:
    """Remove all of a host's credentials, and say whether it had any."""
    return db.execute("DELETE FROM credentials WHERE name = ?", (name,)).rowcount > 0


class Credentials:
    """The hosts' credentials, and the tickets that login hosts get for their users."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        # Never stored, so a copy of the database signs nothing. A restart voids all tickets.
        self._ticket_key = secrets.token_bytes(32)
        self._load()

    def _load(self) -> None:
        self._by_digest = {
            row["sha256"]: Caller(row["name"], duties=frozenset(json.loads(row["duties"])))
            for row in self._store.query("SELECT * FROM credentials ORDER BY sha256")
        }
        self.hosts = {caller.name: caller for caller in self._by_digest.values()}
        """A new mapping after each change."""

    def refresh(self) -> None:
        """Take in what `nodemend-server grant` and `revoke` have written."""
        if self._store.changed_by_others():
            self._load()

    def holder(self, sha256: str) -> Caller | None:
        return self._by_digest.get(sha256)

    def add(self, wanted: Grant) -> None:
        grant(self._store, wanted)
        self._load()

    def remove(self, digests: list[str]) -> None:
        self._store.execute_many("DELETE FROM credentials WHERE sha256 = ?", zip(digests))
        self._load()

    def ticket(self, host: str, user: str, uid: int, operator: bool) -> str:
        """A short-lived secret for a user who is logged in on `host`."""
        claims = json.dumps([host, user, uid, operator, self._clock.now() + TICKET_SECONDS])
        return self._sign(f"ticket.{base64.urlsafe_b64encode(claims.encode()).decode()}")

    def _sign(self, text: str) -> str:
        return f"{text}.{hmac.digest(self._ticket_key, text.encode(), 'sha256').hex()}"

    def read_ticket(self, ticket: str) -> Caller | None:
        if not ticket.isascii() or not hmac.compare_digest(ticket, self._sign(ticket.rpartition(".")[0])):
            return None
        host, user, uid, operator, expires = json.loads(base64.urlsafe_b64decode(ticket.split(".")[1]))
        if expires < self._clock.now() or host not in self.hosts:
            return None
        return Caller(user, uid, operator, by="ticket")
