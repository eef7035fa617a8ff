"""Opens, migrates and backs up the SQLite database."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from ...plugins.module_utils.errors import NodemendError

SCHEMA = Path(__file__).parent / "schema"
FILE_NAME = "nodemend.db"
# Job ids given out after a backup was taken must not be given out again by a server that is restored from it.
IDS_SKIPPED_BY_RESTORE = 1_000_000


def connect(state_dir: str, schema: Path = SCHEMA) -> sqlite3.Connection:
    """The database at the current schema. Transactions are explicit."""
    path = Path(state_dir, FILE_NAME)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    try:
        db = sqlite3.connect(path, isolation_level=None, timeout=30)
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        _migrate(db, schema)
    except sqlite3.Error as error:
        raise NodemendError(f"cannot open {path}: {error}") from None
    return db


def _migrate(db: sqlite3.Connection, schema: Path) -> None:
    """Apply each `NNN_name.sql` that is new, whole or not at all. The schema version is their count."""
    known = sorted(schema.glob("*.sql"))
    db.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
    applied = {row["name"] for row in db.execute("SELECT name FROM migrations")}
    if unknown := applied - {file.stem for file in known}:
        raise NodemendError(
            f"a newer release wrote the database (migration {min(unknown)}); run that, or restore a backup"
        )
    for version, file in enumerate((file for file in known if file.stem not in applied), len(applied) + 1):
        try:
            db.executescript(
                f"BEGIN IMMEDIATE; INSERT INTO migrations VALUES ('{file.stem}'); {file.read_text()};"
                f"PRAGMA user_version = {version}; COMMIT"
            )
        except sqlite3.Error:
            db.rollback()
            # Another process may have applied it first.
            if not db.execute("SELECT 1 FROM migrations WHERE name = ?", (file.stem,)).fetchone():
                raise


def back_up(state_dir: str, destination: str) -> None:
    """Write a consistent copy, also of a database that is in use. It is not migrated first."""
    source, draft = Path(state_dir, FILE_NAME).absolute(), Path(f"{destination}.new")
    if os.path.lexists(destination):
        raise NodemendError(f"{destination} exists; choose another name")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", uri=True)) as db,
            closing(sqlite3.connect(draft)) as copy,
        ):
            db.backup(copy)
            with copy:
                copy.execute("UPDATE settings SET value = value + ? WHERE key = 'next_job'", (IDS_SKIPPED_BY_RESTORE,))
    except sqlite3.Error as error:
        draft.unlink()
        raise NodemendError(f"cannot back up {source}: {error}") from None
    draft.rename(destination)
