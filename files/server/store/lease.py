"""The right to lead: one row, with an epoch that rises at each takeover and an end by PostgreSQL's own clock."""

import time
from collections.abc import Callable
from typing import NoReturn

import psycopg

from ....plugins.module_utils.errors import NodemendError, Unreachable
from .postgresql import Connection
from .settings import PostgreSQL

_FROM_NOW = "clock_timestamp() + make_interval(secs => $1)"
_END_LAPSED_LEADER = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity, lease
WHERE datname = current_database() AND usename = current_user AND application_name = 'nodemend ' || epoch
AND expires < clock_timestamp()
"""
_TAKE = f"""
UPDATE lease SET epoch = greatest(epoch + 1, (extract(epoch FROM now()) * 1000)::bigint),
expires = {_FROM_NOW}, url = $2 RETURNING epoch
"""
"""The epoch is at least the date, so that it also rises over a restore."""


def _raise(error: NodemendError) -> NoReturn:
    raise error


def leader(db: Connection) -> str | None:
    """The URL of the server whose lease has not run out."""
    row = db.run("SELECT url FROM lease WHERE expires >= clock_timestamp()").fetchone()
    return row[0] if row else None


def seize(db: Connection) -> bool:
    """Lock the lease for this transaction, if it has run out. A frozen leader's session is ended, for its locks."""
    db.run(_END_LAPSED_LEADER)
    return bool(db.run("SELECT 1 FROM lease WHERE expires < clock_timestamp() FOR UPDATE").fetchone())


def renew(db: Connection, epoch: int, seconds: float) -> bool:
    """False if another server has taken over. The row stays locked until the commit, so none can before."""
    return db.run(f"UPDATE lease SET expires = {_FROM_NOW} WHERE epoch = $2", (seconds, epoch)).rowcount == 1


class LeaderConnection(Connection):
    """A server's connection. Once it has the lease, each commit renews it, and none succeeds without it."""

    def __init__(self, settings: PostgreSQL) -> None:
        self._term, self.epoch = settings.lease, 0
        self.sure_until = 0.0
        """On the monotonic clock: no other server leads before then."""
        self.lost: Callable[[NodemendError], NoReturn] = _raise
        """Called when memory and the database may differ."""
        super().__init__(settings)

    def take(self, url: str) -> bool:
        """Take a lease that has run out, and migrate. A release that is too old for the database takes none."""
        self.begin_migration()
        self.due_migrations()
        if not seize(self):
            self.rollback()
            return False
        self.migrate()
        asked = time.monotonic()
        ((epoch,),) = self.run(_TAKE, (self._term, url))
        self.run(f"SET application_name = 'nodemend {epoch}'; SET idle_in_transaction_session_timeout = 0; COMMIT")
        self.epoch, self.sure_until = epoch, asked + self._term
        return True

    def fail(self, error: psycopg.Error) -> NoReturn:
        try:
            super().fail(error)
        except NodemendError as plain:
            self.lost(plain)

    def commit(self) -> None:
        asked = time.monotonic()
        if not renew(self, self.epoch, self._term):
            self.lost(Unreachable("another server has taken over"))
        if self.in_transaction:
            self.run("COMMIT")
        self.sure_until = asked + self._term

    def renew_through(self, other: Connection) -> None:
        """Renew the lease in mid-transaction."""
        asked = time.monotonic()
        if renew(other, self.epoch, self._term):
            self.sure_until = asked + self._term

    def close(self) -> None:
        """A leader that is stopped hands over at once."""
        self.sure_until = time.monotonic() + self._term
        self.lost = _raise
        try:
            if self.epoch and not self.raw.closed and not self.in_transaction:
                renew(self, self.epoch, 0)
        finally:
            super().close()
