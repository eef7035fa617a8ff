"""The running server's way to its database: all that changes in one turn of the loop shares one commit."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn

from ...plugins.module_utils.records import to_json

log = logging.getLogger(__name__)


class Store:
    """Memory runs ahead of the disk, so no answer leaves the server before `durable` returns."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._later: dict[Hashable, Callable[[], object]] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._commit_due = False
        self._data_version = self._read_data_version()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        """Write."""
        return self._write(self._db.execute, sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Write many rows."""
        self._write(self._db.executemany, sql, rows)

    def later(self, key: Hashable, write: Callable[[], object]) -> None:
        """Call `write` once before the next commit or query, however often the thing named `key` changes till then."""
        self._later[key] = write
        self._plan_commit()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[sqlite3.Row]:
        """Read."""
        self._flush()
        return self._db.execute(sql, parameters).fetchall()

    def one(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Row | None:
        """Read the first row."""
        return next(iter(self.query(sql, parameters)), None)

    def setting(self, key: str, default: Any = None) -> Any:
        """A small value that outlives restarts."""
        row = self.one("SELECT value FROM settings WHERE key = ?", (key,))
        return json.loads(row["value"]) if row else default

    def set_setting(self, key: str, value: object) -> None:
        """Keep a small value across restarts."""
        self.later(("setting", key), lambda: self.execute("REPLACE INTO settings VALUES (?, ?)", (key, to_json(value))))

    def changed_by_others(self) -> bool:
        """Whether another process has written since the last call."""
        before, self._data_version = self._data_version, self._read_data_version()
        return before != self._data_version

    async def durable(self) -> None:
        """Return when all that was written so far is on the disk."""
        if self._commit_due:
            self._waiters.append(asyncio.get_running_loop().create_future())
            await self._waiters[-1]

    def close(self) -> None:
        """Commit and close."""
        self._commit()
        self._db.close()

    def _read_data_version(self) -> int:
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def _write(self, how: Callable[[str, Any], sqlite3.Cursor], sql: str, parameters: object) -> sqlite3.Cursor:
        self._plan_commit()
        try:
            if not self._db.in_transaction:
                self._db.execute("BEGIN IMMEDIATE")
            return how(sql, parameters)
        except sqlite3.OperationalError as error:
            _die(error)

    def _plan_commit(self) -> None:
        if not self._commit_due:
            self._commit_due = True
            asyncio.get_running_loop().call_soon(self._commit)

    def _flush(self) -> None:
        while self._later:
            writes, self._later = self._later, {}
            for write in writes.values():
                write()

    def _commit(self) -> None:
        if not self._commit_due:
            return
        try:
            self._flush()
            self._db.commit()
        except Exception as error:
            _die(error)
        self._commit_due = False
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


def _die(error: Exception) -> NoReturn:
    """Memory now holds what the disk does not. A fresh start from the disk is the only safe way on."""
    log.critical("stopping, because the database cannot be written: %s", error)
    os._exit(1)
