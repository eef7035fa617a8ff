"""Opens, migrates and backs up the SQLite database."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from ....plugins.module_utils.durable import sync
from ....plugins.module_utils.errors import NodemendError
from .store import Store

SCHEMA = Path(__file__).parent / "schema"
FILE_NAME = "nodemend.db"
IDS_FILE = "job-ids"
"""Beside the database, and untouched by a restore: no job of this server has had a higher id."""
_RESTORE = "restore a backup (docs/upgrades.md)"


def connect(state_dir: str, schema: Path = SCHEMA) -> sqlite3.Connection:
    """The database at the current schema. Transactions are explicit."""
    path = Path(state_dir, FILE_NAME)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        if not path.exists():
            _create(path)
        db = _open(path)
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        # The pages that every commit changes are then copied from the log a quarter as often.
        db.execute("PRAGMA wal_autocheckpoint = 4000")
        # Debian's default would write all that is deleted again, as zeros, which a full disk has no room for.
        db.execute("PRAGMA secure_delete = FAST")
        _migrate(db, schema)
        if db.execute("SELECT 1 FROM settings WHERE key = 'backup'").fetchone():
            _check(db)
    except sqlite3.Error as error:
        raise NodemendError(f"cannot open {path}: {error}; {_RESTORE}") from None
    return db


def read_only(state_dir: str) -> closing[sqlite3.Connection]:
    """A view of one instant, for a long read in a thread."""
    db = _open(Path(state_dir, FILE_NAME), "ro")
    db.execute("BEGIN")
    return closing(db)


def refuse_moved(state_dir: str) -> None:
    path = Path(state_dir, FILE_NAME)
    if os.path.exists(f"{path}.moved") and not path.exists():
        raise NodemendError(f"the cluster was moved from {path} into PostgreSQL; set nodemend_database again")


def _create(path: Path) -> None:
    """It appears with its first table, so an empty file is never a new cluster."""
    refuse_moved(str(path.parent))
    if (ids := path.with_name(IDS_FILE)).exists():
        raise NodemendError(f"{path} is missing; {_RESTORE}, or remove {ids} to begin a new cluster")
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        with closing(sqlite3.connect(draft.name)) as db:
            db.execute("CREATE TABLE migrations (name TEXT PRIMARY KEY)")
        os.link(draft.name, path)


def _open(path: Path, mode: str = "rw") -> sqlite3.Connection:
    # SQLite would delete the log of an empty file, which may be all that is left of the data.
    if path.exists() and not path.stat().st_size:
        raise sqlite3.DatabaseError("the file is empty")
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, isolation_level=None, timeout=30)


def due_migrations(applied: set[str], schema: Path = SCHEMA) -> list[Path]:
    """The files that are still to be applied, in order."""
    known = sorted(schema.glob("*.sql"))
    if unknown := applied - {file.stem for file in known}:
        raise NodemendError(
            f"a newer release wrote the database (migration {min(unknown)}); run that, or restore a backup"
        )
    return [file for file in known if file.stem not in applied]


def _migrate(db: sqlite3.Connection, schema: Path) -> None:
    """Apply each `NNN_name.sql` that is new, whole or not at all. The schema version is their count."""
    applied = {row["name"] for row in db.execute("SELECT name FROM migrations")}
    for version, file in enumerate(due_migrations(applied, schema), len(applied) + 1):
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
    """Write a checked, consistent copy, also of a database that is in use. It is not migrated first."""
    source = Path(state_dir, FILE_NAME).absolute()

    def fill(copy: sqlite3.Connection) -> None:
        with closing(_open(source)) as db:
            db.backup(copy)

    write_backup(str(source), fill, destination)


def write_backup(source: str, fill: Callable[[sqlite3.Connection], None], destination: str) -> None:
    """A backup is a SQLite file, whichever database `fill` reads."""
    draft = Path(f"{destination}.new")
    if os.path.lexists(destination):
        raise NodemendError(f"{destination} exists; choose another name")
    if not draft.parent.is_dir():
        raise NodemendError(f"there is no directory {draft.parent}")
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(draft)) as copy:
            fill(copy)
            _check(copy)
            with copy:
                copy.execute("REPLACE INTO settings VALUES ('backup', ?)", (time.time(),))
                # For the first release, to which an upgrade's backup may go back.
                copy.execute("UPDATE settings SET value = value + 1000000 WHERE key = 'next_job'")
    except sqlite3.Error as error:
        draft.unlink()
        raise NodemendError(f"cannot back up {source}: {error}") from None
    draft.rename(destination)
    sync(draft.absolute().parent)


def _check(db: sqlite3.Connection) -> None:
    """Read every page, which takes too long for each start."""
    if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(f"it is damaged ({' '.join(verdict.split())})")


def take_backup_mark(store: Store) -> float | None:
    """The date of the backup that this database is, if it has not been served since."""
    if row := store.one("SELECT value FROM settings WHERE key = 'backup'"):
        store.execute("DELETE FROM settings")
    return float(row["value"]) if row else None


def skip_row_ids(store: Store, count: int) -> None:
    """Repairs, tokens and events are known outside by their ids too."""
    store.execute("UPDATE sqlite_sequence SET seq = seq + ?", (count,))
