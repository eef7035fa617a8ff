"""Opens and migrates a PostgreSQL database, and gives it the part of sqlite3's interface that the server uses."""

import os
import sqlite3
import ssl
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, cast

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8Dumper

from ....plugins.module_utils.errors import NodemendError, Unreachable
from . import database, spelling
from .settings import PostgreSQL, Storage

_FOUNDATION = Path(__file__).with_suffix(".sql")
_MIGRATING = 0x6E6F64656D656E64
"""An advisory lock."""
_DEFAULTS = {
    "sslmode": "verify-full",
    "target_session_attrs": "read-write",
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "tcp_user_timeout": 10_000,
}
_SESSION = """
SET application_name = 'nodemend'; SET search_path = nodemend; SET extra_float_digits = 3; SET jit = off;
SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '60s';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class _Text(Dumper):
    """PostgreSQL's text cannot hold a NUL."""

    def dump(self, text: str) -> bytes:
        return text.replace("\0", "\ufffd").encode()


class _Flag(Dumper):
    """With no type, it suits a column of integers too."""

    def dump(self, flag: bool) -> bytes:
        return b"1" if flag else b"0"


class _Integer(Int8Dumper):
    """One that is too large fails here, as with sqlite3, and so does not end the transaction."""

    def dump(self, number: int) -> bytes:
        if not -(2**63) <= number < 2**63:
            raise OverflowError("an integer is too large for the database")
        return b"%d" % number


class _FlagAsInteger(Loader):
    def load(self, data: Buffer) -> int:
        return int(data == b"t")


class Row(tuple[Any, ...]):
    """As `sqlite3.Row`: indexed by place or by name."""

    places: dict[str, int]

    def keys(self) -> list[str]:
        return list(self.places)

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.places[key] if isinstance(key, str) else key)


def _rows(cursor: psycopg.Cursor[Row]) -> Callable[[Sequence[Any]], Row]:
    result = cursor.pgresult
    places = {(result.fname(n) or b"").decode(): n for n in range(result.nfields)} if result else {}

    def make(values: Sequence[Any]) -> Row:
        row = Row(values)
        row.places = places
        return row

    return make


class Result:
    """As `sqlite3.Cursor`."""

    def __init__(self, db: "Connection", cursor: psycopg.Cursor[Row]) -> None:
        self._db, self.rowcount, self.fetchone, self.fetchall = db, cursor.rowcount, cursor.fetchone, cursor.fetchall

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchall())

    @property
    def lastrowid(self) -> int:
        return int(self._db.run("SELECT lastval()").fetchall()[0][0])


class Connection:
    """As `sqlite3.Connection`. Transactions are explicit."""

    def __init__(self, settings: PostgreSQL) -> None:
        self.statements = 0
        try:
            given = conninfo_to_dict(settings.url)
        except psycopg.Error as error:
            self.fail(error)
        options: dict[str, Any] = _DEFAULTS | given
        if options["sslmode"].startswith("verify"):
            options.setdefault("sslrootcert", settings.ca or ssl.get_default_verify_paths().cafile)
        if settings.password_file:
            options["password"] = Path(settings.password_file).read_text().rstrip("\n")
        try:
            self.raw = psycopg.Connection[Row].connect(
                autocommit=True, client_encoding="UTF8", cursor_factory=psycopg.RawCursor, row_factory=_rows, **options
            )
        except psycopg.Error as error:
            self.fail(error)
        adapters = self.raw.adapters
        for kind, dumper in ((str, _Text), (bool, _Flag), (int, _Integer)):
            adapters.register_dumper(kind, dumper)
        adapters.register_loader("bool", _FlagAsInteger)
        # Sums of integers.
        adapters.register_loader("numeric", psycopg.types.numeric.IntLoader)
        if (encoding := self.raw.info.parameter_status("server_encoding")) != "UTF8":
            raise NodemendError(f"PostgreSQL: the database's encoding is {encoding}, needs UTF8")
        self.run(_SESSION)

    def as_sqlite(self) -> sqlite3.Connection:
        """Itself, for the type checker."""
        return cast(sqlite3.Connection, self)

    def fail(self, error: psycopg.Error) -> NoReturn:
        """Any error ends the transaction."""
        passing = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
        raise (Unreachable if passing else NodemendError)(f"PostgreSQL: {' '.join(str(error).split())}") from None

    def run(self, sql: str, parameters: Sequence[object] = ()) -> Result:
        """Run a statement in PostgreSQL's own spelling."""
        self.statements += 1
        try:
            return Result(self, self.raw.execute(sql, parameters or None))
        except psycopg.Error as error:
            self.fail(error)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> Result:
        return self.run(spelling.query(sql), parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            if len(rows := list(rows)) == 1:
                self.execute(sql, rows[0])
            elif rows:
                self.raw.cursor().executemany(spelling.query(sql), rows)
        except psycopg.Error as error:
            self.fail(error)

    @property
    def in_transaction(self) -> bool:
        return self.raw.pgconn.transaction_status != TransactionStatus.IDLE

    def commit(self) -> None:
        self.run("UPDATE data_version SET version = version + 1; COMMIT")

    def rollback(self) -> None:
        self.run("ROLLBACK")

    def close(self) -> None:
        self.raw.close()

    def is_empty(self) -> bool:
        """Whether it holds no cluster."""
        return not self.run("SELECT 1 FROM pg_namespace WHERE nspname = 'nodemend'").fetchone()

    def begin_migration(self) -> None:
        """Begin a transaction that no other of this kind runs beside."""
        self.run(f"BEGIN; SELECT pg_advisory_xact_lock({_MIGRATING})")

    def due_migrations(self, schema: Path = database.SCHEMA) -> list[Path]:
        return database.due_migrations({name for (name,) in self.run("SELECT name FROM migrations")}, schema)

    def migrate(self, schema: Path = database.SCHEMA) -> None:
        """Apply what is new, within `begin_migration`."""
        if self.is_empty():
            self.run(_FOUNDATION.read_text())
        for file in self.due_migrations(schema):
            self.run("INSERT INTO migrations VALUES ($1, $2)", (file.stem, script := file.read_text()))
            self.run(spelling.migration(script))

    def prepare(self, storage: Storage) -> None:
        """Begin a new cluster if there is none, unless a file shows that there was one. Only a leader migrates more."""
        if os.path.exists(path := os.path.join(storage.state_dir, database.FILE_NAME)):
            raise NodemendError(f"{path} holds a cluster; run `nodemend-server move` first (docs/standby.md)")
        if self.is_empty():
            self.begin_migration()
            if self.is_empty():
                require_new_cluster(storage)
                self.migrate()
            self.run("COMMIT")


def require_new_cluster(storage: Storage) -> None:
    """For a database that is empty."""
    if os.path.exists(ids := os.path.join(storage.files_dir, database.IDS_FILE)):
        advice = f"check its name, restore a backup (docs/standby.md), or remove {ids} to begin a new cluster"
        raise NodemendError(f"PostgreSQL's database is empty; {advice}")


def prepared(storage: Storage) -> Connection:
    """A connection to a database that holds a cluster."""
    assert storage.database
    db = Connection(storage.database)
    db.prepare(storage)
    return db


def snapshot(settings: PostgreSQL) -> Connection:
    """A view of one instant."""
    db = Connection(settings)
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    return db
