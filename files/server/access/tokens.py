"""The records of users' tokens. A signed-in browser is one too, so it is listed and revoked like one."""

import sqlite3
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ..clock import Clock
from ..store.store import Store
from .credentials import Caller

MAX_PER_USER = 1000


@dataclass
class Tokens:
    store: Store
    clock: Clock
    _used: dict[str, sqlite3.Row] = field(default_factory=dict)
    """The valid tokens that requests have shown since the last was added or revoked."""

    def add(self, sha256: str, label: str, owner: Caller, operator: bool, seconds: float) -> int:
        self._used.clear()
        self.store.execute("DELETE FROM tokens WHERE user = ? AND expires < ?", (owner.name, self.clock.now()))
        if self.store.query("SELECT count(*) FROM tokens WHERE user = ?", (owner.name,))[0][0] >= MAX_PER_USER:
            raise Refused(409, f"you have {MAX_PER_USER:,} tokens, which is the limit; revoke one, or use one again")
        row = (sha256, label, owner.name, owner.uid, operator, self.clock.date(), self.clock.now() + seconds)
        sql = "INSERT INTO tokens (sha256, label, user, uid, operator, created, expires) VALUES (?, ?, ?, ?, ?, ?, ?)"
        return self.store.execute(sql, row).lastrowid or 0

    def add_browser(self, token: int, key_sha256: str | None, parent: int | None) -> None:
        """Mark a token as a browser's."""
        self.store.execute("DELETE FROM browsers WHERE token NOT IN (SELECT id FROM tokens)")
        self.store.execute("INSERT INTO browsers VALUES (?, ?, ?)", (token, key_sha256, parent))

    def find(self, sha256: str) -> sqlite3.Row | None:
        """A valid token. A browser's ends with the token that let it in."""
        row = self._used.pop(sha256, None) or self.store.one(
            "SELECT *, (SELECT expires FROM tokens WHERE id = parent) AS parent_expires"
            " FROM tokens LEFT JOIN browsers ON token = id WHERE sha256 = ?",
            (sha256,),
        )
        now = self.clock.now()
        if row and row["expires"] > now and (row["parent"] is None or (row["parent_expires"] or 0) > now):
            self._used[sha256] = row
        return self._used.get(sha256)

    def listing(self, caller: Caller) -> list[dict[str, Any]]:
        sql = "SELECT id, label, user, operator, created, expires FROM tokens WHERE expires > ? AND (? OR user = ?)"
        return [
            {**row, "operator": bool(row["operator"]), "expires": self.clock.date(row["expires"])}
            for row in self.store.query(f"{sql} ORDER BY id", (self.clock.now(), caller.operator, caller.name))
        ]

    def revoke(self, number: int, caller: Caller) -> bool:
        self._used.clear()
        sql = "UPDATE tokens SET expires = 0 WHERE id = ? AND (? OR user = ?)"
        return self.store.execute(sql, (number, caller.operator, caller.name)).rowcount > 0
