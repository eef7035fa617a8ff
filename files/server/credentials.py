"""Who is calling: a host by its credential, a user by a token, or a user for whom a login host vouches."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import re
import secrets
import sqlite3
import time
from dataclasses import dataclass
from typing import Literal

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.messages import NAME
from ..common.messages.agent import Duty
from .store import Store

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
        " ON CONFLICT DO UPDATE SET name = ?2, duties = ?3 WHERE name != ?2 OR duties != ?3",
        (wanted.sha256, wanted.name, duties),
    ).rowcount
    if not wanted.keep:
        changes += db.execute(
            "DELETE FROM credentials WHERE name = ? AND sha256 != ?", (wanted.name, wanted.sha256)
        ).rowcount
    return changes > 0


def revoke(db: sqlite3.Connection | Store, name: str) -> bool:
    """Remove all of a host's credentials, and say whether it had any."""
    return db.execute("DELETE FROM credentials WHERE name = ?", (name,)).rowcount > 0


class Credentials:
    """Turns secrets into callers."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_digest: dict[str, Caller] = {}
        self.hosts: dict[str, Caller] = {}
        # Never stored, so a copy of the database signs nothing. A restart voids all tickets.
        self._ticket_key = secrets.token_bytes(32)
        self.reload()

    def reload(self) -> None:
        """Read the hosts' credentials again."""
        self._by_digest = {
            row["sha256"]: Caller(row["name"], duties=frozenset(json.loads(row["duties"])))
            for row in self._store.query("SELECT * FROM credentials")
        }
        self.hosts = {caller.name: caller for caller in self._by_digest.values()}

    def identify(self, secret: str) -> Caller | None:
        """Whose secret this is, if anybody's."""
        if secret.startswith("ticket."):
            return self._read_ticket(secret)
        hashed = digest(secret)
        if host := self._by_digest.get(hashed):
            return host
        row = self._store.one("SELECT * FROM tokens WHERE sha256 = ? AND expires > ?", (hashed, time.time()))
        return Caller(row["user"], row["uid"], bool(row["operator"]), by="token") if row else None

    def ticket(self, host: str, user: str, uid: int, operator: bool) -> str:
        """A short-lived secret for a user who is logged in on `host`."""
        claims = json.dumps([host, user, uid, operator, time.monotonic() + TICKET_SECONDS])
        return self._sign(f"ticket.{base64.urlsafe_b64encode(claims.encode()).decode()}")

    def _sign(self, text: str) -> str:
        return f"{text}.{hmac.digest(self._ticket_key, text.encode(), 'sha256').hex()}"

    def _read_ticket(self, ticket: str) -> Caller | None:
        if not ticket.isascii() or not hmac.compare_digest(ticket, self._sign(ticket.rpartition(".")[0])):
            return None
        host, user, uid, operator, expires = json.loads(base64.urlsafe_b64decode(ticket.split(".")[1]))
        if expires < time.monotonic() or host not in self.hosts:
            return None
        return Caller(user, uid, operator, by="ticket")
