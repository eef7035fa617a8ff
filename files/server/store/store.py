"""The running server's way to its database: all that changes at about the same moment shares one commit."""

from __future__ import annotations

import asyncio
import functools
import json
import logging
import os
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping, Sequence
from typing import Any, NoReturn, TypeVar

from ....plugins.module_utils.records import build, to_json
from .room import Room
from .sql import upsert

log = logging.getLogger(__name__)
T = TypeVar("T")
_TURNS_OF_A_REQUEST, _MOST_TURNS = 3, 12
"""Of the event loop: from a socket to its handler's end, and for which a commit is put off."""


def amended(record: T, **changes: object) -> T:
    """A frozen record with some fields changed. It is `dataclasses.replace` at a tenth of the cost."""
    new = object.__new__(type(record))
    assert changes.keys() <= record.__dict__.keys(), f"{type(record).__name__} lacks one of {changes.keys()}"
    object.__setattr__(new, "__dict__", record.__dict__ | changes)
    return new


def fail_stop(error: Exception) -> NoReturn:
    """Exit, since memory holds half a step or what the disk does not. A fresh start from the disk loses nothing."""
    log.critical("stopping, because a change could not be completed and saved: %s", error, exc_info=error)
    os._exit(1)


class Store:
    """Memory runs ahead of the disk, so no answer leaves the server before `durable` returns."""

    def __init__(self, db: sqlite3.Connection, room: Room, later: Callable[[float, Callable[[], None]], None]) -> None:
        self._db, self.room, self._call_later = db, room, later
        self.before_commit: Callable[[], None] = lambda: None
        """Takes the steps that follow from the changes."""
        self._deferred: dict[str, dict[Hashable, Callable[[], object]]] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._commit_due = False
        self._data_version = self._read_data_version()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Cursor:
        """Write."""
        return self._write(self._db.execute, sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Write many rows."""
        self._write(self._db.executemany, sql, rows)

    def defer(self, table: str, key: Hashable, write: Callable[[], object]) -> None:
        """Call `write` once before the next commit or query of the table, however often row `key` changes till then."""
        self._deferred.setdefault(table, {})[key] = write
        self.plan_commit()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[sqlite3.Row]:
        """Read."""
        self._flush([table for table in self._deferred if table in sql])
        return self._db.execute(sql, parameters).fetchall()

    def one(self, sql: str, parameters: Sequence[object] = ()) -> sqlite3.Row | None:
        """Read the first row."""
        return next(iter(self.query(sql, parameters)), None)

    def saved(self, subject: str, kind: type[T]) -> Saved[T]:
        """The small records of one subject."""
        return Saved(self, subject, kind)

    def changed_by_others(self) -> bool:
        """Whether another process has written since the last call."""
        before, self._data_version = self._data_version, self._read_data_version()
        return before != self._data_version

    def plan_commit(self) -> None:
        """Commit within a few turns of the loop."""
        if not self._commit_due:
            self._commit_due = True
            self._call_later(0, self._gather)

    def commit(self) -> None:
        """On a full disk the changes stay in memory, and those who wait for them go on waiting."""
        if self._commit_due and not self.room.fits_a_commit():
            self._call_later(0.5, self._commit_or_stop)
        elif self._commit_due:
            self.before_commit()
            self._flush(list(self._deferred))
            self._db.commit()
            self._commit_due = False
            waiters, self._waiters = self._waiters, []
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    async def durable(self, *, unless_full: bool = False) -> None:
        """Return when all that was written so far is on the disk. A query need not wait for a disk that is full."""
        if self._commit_due and (not unless_full or self.room.fits_a_commit()):
            self._waiters.append(asyncio.get_running_loop().create_future())
            await self._waiters[-1]

    def _read_data_version(self) -> int:
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def _write(self, how: Callable[[str, Any], sqlite3.Cursor], sql: str, parameters: object) -> sqlite3.Cursor:
        self.plan_commit()
        try:
            if not self._db.in_transaction:
                self._db.execute("BEGIN IMMEDIATE")
            return how(sql, parameters)
        except sqlite3.OperationalError as error:
            fail_stop(error)

    def _flush(self, tables: list[str]) -> None:
        try:
            for table in tables:
                for write in self._deferred.pop(table).values():
                    write()
        except Exception as error:
            fail_stop(error)

    def _gather(self, turns: int = _MOST_TURNS, joined: int = 0, calm: int = 0) -> None:
        """Let the requests that have arrived join the commit. An idle loop turns in microseconds."""
        calm = calm + 1 if len(self._waiters) == joined else 0
        if turns and calm < _TURNS_OF_A_REQUEST:
            self._call_later(0, functools.partial(self._gather, turns - 1, len(self._waiters), calm))
        else:
            self._commit_or_stop()

    def _commit_or_stop(self) -> None:
        try:
            self.commit()
        except Exception as error:
            fail_stop(error)


class Saved(MutableMapping[str, T]):
    """A mapping that stores each assignment. Its values are never changed in place. A lone value has the key ``""``."""

    def __init__(self, store: Store, subject: str, kind: type[T]) -> None:
        self._store, self._subject = store, subject
        rows = store.query("SELECT key, value FROM saved WHERE subject = ?", (subject,))
        self._values = {key: build(kind, json.loads(value), strict=False) for key, value in rows}

    def __getitem__(self, key: str) -> T:
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __setitem__(self, key: str, value: T) -> None:
        if key not in self._values or self._values[key] != value:
            self._values[key], row = value, (self._subject, key)
            sql = upsert("saved", "subject, key", "value")
            self._store.defer("saved", row, lambda: self._store.execute(sql, (*row, to_json(value))))

    def __delitem__(self, key: str) -> None:
        del self._values[key]
        row, sql = (self._subject, key), "DELETE FROM saved WHERE subject = ? AND key = ?"
        self._store.defer("saved", row, lambda: self._store.execute(sql, row))

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
