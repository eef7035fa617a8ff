"""Copies a whole database from SQLite to PostgreSQL, and the other way for a backup."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from ....plugins.module_utils.durable import sync
from ....plugins.module_utils.errors import NodemendError
from ...common.daemon import claim_directory
from . import database, lease, postgresql
from .postgresql import Connection
from .settings import PostgreSQL, Storage


def back_up(settings: PostgreSQL, destination: str) -> None:
    """Write one instant as a SQLite file, with the schema that the database has."""

    def fill(copy: sqlite3.Connection) -> None:
        with closing(postgresql.snapshot(settings)) as db:
            copy.execute("CREATE TABLE migrations (name TEXT PRIMARY KEY)")
            for name, script in db.run('SELECT name, script FROM migrations ORDER BY name COLLATE "C"'):
                copy.executescript(script)
                copy.execute("INSERT INTO migrations VALUES (?)", (name,))
            try:
                for table, columns in _tables(copy).items():
                    copy.execute(f"DELETE FROM {table}")
                    with db.raw.cursor().copy(f"COPY (SELECT {columns} FROM {table}{_order(table)}) TO STDOUT") as rows:
                        rows.set_types(_types(copy, table))
                        places = ", ".join("?" for _ in columns.split(", "))
                        copy.executemany(f"INSERT INTO {table} ({columns}) VALUES ({places})", rows.rows())
            except psycopg.Error as error:
                db.fail(error)
            copy.execute("DELETE FROM sqlite_sequence")
            copy.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", db.run("SELECT * FROM sqlite_sequence"))
            copy.commit()

    database.write_backup("PostgreSQL's database", fill, destination)


def move(storage: Storage, backup: str | None, *, replace: bool) -> None:
    """Fill PostgreSQL in one transaction. The server's own file is then renamed, so that it is never served again."""
    own = Path(storage.state_dir, database.FILE_NAME)
    if not os.path.isfile(backup or own):
        raise NodemendError(f"there is no {backup or own}")
    with ExitStack() as stack:
        stack.callback(os.close, claim_directory(storage.state_dir))
        db = stack.enter_context(closing(_connect(storage)))
        directory = storage.state_dir
        if backup:
            # It may need migrating, and stays as it is.
            directory = stack.enter_context(tempfile.TemporaryDirectory(dir=directory))
            shutil.copyfile(backup, Path(directory, database.FILE_NAME))
        with closing(database.connect(directory)) as source:
            db.begin_migration()
            if not db.is_empty():
                if not replace:
                    raise NodemendError("PostgreSQL's database holds a cluster already; --replace deletes it")
                _drop(db)
            db.migrate()
            try:
                _fill(db, source)
            except psycopg.Error as error:
                db.fail(error)
            except sqlite3.Error as error:
                raise NodemendError(f"cannot read {backup or own}: {error}") from None
        if not backup and storage.shared_dir:
            _share_files(Path(storage.state_dir), Path(storage.shared_dir))
        db.run("COMMIT")
        if not backup:
            own.rename(f"{own}.moved")
            sync(own.parent)


def try_out(storage: Storage) -> None:
    """Raise what would keep a server from starting, but for a SQLite database that is still to be moved."""
    with closing(_connect(storage)) as db:
        if db.is_empty() and not Path(storage.state_dir, database.FILE_NAME).exists():
            postgresql.require_new_cluster(storage)


def erase(storage: Storage) -> None:
    """Delete the cluster from PostgreSQL."""
    with closing(_connect(storage)) as db:
        db.begin_migration()
        if not db.is_empty():
            _drop(db)
        db.run("COMMIT")


def _connect(storage: Storage) -> Connection:
    if not storage.database:
        raise NodemendError("the config names no PostgreSQL database; set nodemend_database")
    db = Connection(storage.database)
    db.run("SET idle_in_transaction_session_timeout = 0")
    return db


def _drop(db: Connection) -> None:
    if not lease.seize(db):
        raise NodemendError(f"the server at {lease.leader(db)} is running; stop all servers first")
    db.run("DROP SCHEMA nodemend CASCADE")


def _fill(db: Connection, source: sqlite3.Connection) -> None:
    for table, columns in _tables(source).items():
        with db.raw.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as rows:
            for row in source.execute(f"SELECT {columns} FROM {table}{_order(table)}"):
                rows.write_row(tuple(row))
    given_out = dict(map(tuple, source.execute("SELECT name, seq FROM sqlite_sequence")))
    for (table,) in db.run("SELECT name FROM sqlite_sequence"):
        highest = f"greatest($1, (SELECT max(id) FROM {table}))"
        db.run(f"UPDATE sqlite_sequence SET seq = {highest} WHERE name = $2", (given_out.get(table) or 1, table))
    for table in _tables(source):
        db.run(f"ANALYZE {table}")


def _share_files(own: Path, shared: Path) -> None:
    (shared / "transfers").mkdir(mode=0o700, exist_ok=True)
    for path in [*own.glob(database.IDS_FILE), *own.glob("transfers/*")]:
        if not (target := shared / path.relative_to(own)).exists() or not target.samefile(path):
            sync(shutil.copy(path, target))
    sync(shared / "transfers")
    sync(shared)


def _tables(db: sqlite3.Connection) -> dict[str, str]:
    """Each with its columns, quoted."""
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'migrations' AND name NOT LIKE 'sqlite%'"
    return {
        table: ", ".join(f'"{column[1]}"' for column in db.execute(f"PRAGMA table_info({table})"))
        for (table,) in db.execute(sql).fetchall()
    }


def _types(db: sqlite3.Connection, table: str) -> list[str]:
    names = {"INTEGER": "int8", "REAL": "float8", "TEXT": "text", "BLOB": "bytea", "BOOLEAN": "bool"}
    return [names[column[2]] for column in db.execute(f"PRAGMA table_info({table})")]


def _order(table: str) -> str:
    """The one table whose order is in no column."""
    return " ORDER BY rowid" * (table == "measurements")
