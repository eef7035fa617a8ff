"""Debian's PostgreSQL as an unprivileged process on loopback, with TLS and a password, from a directory of its own."""

import atexit
import contextlib
import functools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils import processes

EVERYWHERE = False
"""Whether servers that name no database get one here. `pytest --database=postgresql` sets it."""


class PostgreSQL:
    def __init__(self, *, durable=True):
        from tests.integration.loopback import free_port, write_certificate

        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
        self.root, self.port, self._durable = Path(tempfile.mkdtemp(prefix="postgresql-")), free_port(), durable
        write_certificate(self.root)
        (self.root / "key.pem").chmod(0o600)
        (self.root / "password").write_text(secrets.token_hex() + "\n")
        self._as = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        for path in (self.root, *self.root.iterdir()) if self._as else ():
            os.chown(path, 65534, 65534)
        options = ["--username=admin", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-sync"]
        command = [self._programs / "initdb", *options, "--locale=C.UTF-8", "data"]
        subprocess.run(command, cwd=self.root, stdout=subprocess.DEVNULL, check=True, **self._as)
        self.start()
        self.sql(f"CREATE ROLE nodemend LOGIN PASSWORD '{(self.root / 'password').read_text().strip()}'")

    def start(self):
        import psycopg

        from tests.waiting import wait_for

        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": "", "ssl": "on"}
        settings |= {"ssl_cert_file": self.root / "ca.pem", "ssl_key_file": self.root / "key.pem"}
        settings |= {"fsync": self._durable, "full_page_writes": self._durable}
        command = [self._programs / "postgres", "-D", "data", *(f"--{key}={value}" for key, value in settings.items())]
        with open(self.root / "log", "ab") as log:
            self._process = subprocess.Popen(command, cwd=self.root, stdout=log, stderr=log, **self._as)

        def answers():
            try:
                return self.sql("SELECT 1")
            except psycopg.OperationalError as error:
                raise AssertionError(error) from None

        wait_for(answers, "PostgreSQL to start")

    def stop(self):
        """As in a crash: it recovers from its log at the next start."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait(30)

    @contextlib.contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        children = processes.below(processes.scan(), [self._process.pid])
        try:
            for child in children:
                processes.send(child, signal.SIGSTOP)
            yield
        finally:
            for child in children:
                processes.send(child, signal.SIGCONT)
            self._process.send_signal(signal.SIGCONT)

    def close(self):
        self.stop()
        shutil.rmtree(self.root)

    def sql(self, statement, database="postgres"):
        """As the administrator."""
        import psycopg

        login = {"user": "admin", "password": (self.root / "password").read_text().strip(), "dbname": database}
        with psycopg.connect(host="127.0.0.1", port=self.port, autocommit=True, **login) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        """The server's `database` settings for an empty one. Its owner has no other privilege."""
        self.sql(f"CREATE DATABASE {(name := f'test_{secrets.token_hex(6)}')} OWNER nodemend")
        url = f"postgresql://nodemend@127.0.0.1:{self.port}/{name}"
        return {"url": url, "password_file": str(self.root / "password"), "ca": str(self.root / "ca.pem")}


@functools.cache
def shared():
    """One for all tests of this process that do it no harm."""
    atexit.register((server := PostgreSQL(durable=False)).close)
    return server


def default_settings():
    """What to lay under a server's config."""
    return {"database": shared().new_database(), "url": "https://127.0.0.1"} if EVERYWHERE else {}
