"""Where the server keeps its state. Only a server with PostgreSQL loads psycopg."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import Duration
from ...common.database_url import vet_database_url
from . import database


@dataclass
class PostgreSQL:
    """A database that several servers can share."""

    url: str
    password_file: str | None = None
    ca: str | None = None
    """The authority of PostgreSQL's certificate. The default is the system's."""
    lease: Duration = 8
    """A leader that has not committed for this long is replaced."""

    def __post_init__(self) -> None:
        vet_database_url(self.url)
        if not 2 <= self.lease <= 3600:
            raise NodemendError("lease must be between 2s and 1h")


@dataclass(kw_only=True)
class Storage:
    """The keys of the config that say so."""

    state_dir: str
    database: PostgreSQL | None = None
    shared_dir: str | None = None
    """A directory that all servers have in common."""

    @property
    def files_dir(self) -> str:
        """The place of remote nodes' files, and of the bound on job ids."""
        return self.shared_dir or self.state_dir

    def connect(self) -> sqlite3.Connection:
        """The database, for a command that runs beside the server."""
        if not self.database:
            return database.connect(self.state_dir)
        from . import postgresql

        return postgresql.prepared(self).as_sqlite()

    def read_only(self) -> closing[sqlite3.Connection]:
        """A view of one instant, for a long read in a thread."""
        if not self.database:
            return database.read_only(self.state_dir)
        from . import postgresql

        return closing(postgresql.snapshot(self.database).as_sqlite())

    def back_up(self, destination: str) -> None:
        """Write a SQLite file, also of a database that is in use."""
        if not self.database:
            return database.back_up(self.state_dir, destination)
        from . import moving

        return moving.back_up(self.database, destination)
