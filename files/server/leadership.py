"""With PostgreSQL: waits as a standby, takes over, and steps down.

Memory runs ahead of the database, so a leader in any doubt begins again as a new process. Its next turn as leader is
then a restart like any other, after which nobody is blamed for what it has not had time to hear.
"""

import asyncio
import contextlib
import logging
import math
import os
import sqlite3
import ssl
import sys
import threading
import time
from typing import NoReturn

from aiohttp import web
from aiohttp.typedefs import Handler

from ...plugins.module_utils.errors import NodemendError, Unreachable
from ...plugins.module_utils.servers import EPOCH
from ..common.daemon import notify_ready
from .app import App
from .config import Config
from .listener import listening
from .store import lease
from .store.lease import LeaderConnection
from .store.postgresql import Connection
from .store.store import fail_stop

log = logging.getLogger(__name__)
LOOK_EVERY = 0.25
LONGEST_LOOK = 30
LONGEST_START = 600
"""To migrate, and again to read the database."""


def step_down(why: object) -> NoReturn:
    """Run the program afresh, under the same process id. All its connections close."""
    log.warning("%s; starting again as a standby", why)
    os.execv(sys.executable, sys.orig_argv)


class Leadership:
    """One process's way from standby to leader."""

    def __init__(self, config: Config) -> None:
        assert config.database
        self._config, self._settings = config, config.database
        self._db: LeaderConnection | None = None
        self._leader: str | None = None
        self._deadline: float | None = math.inf
        """When this process counts as stuck. For a leader that is the end of its lease."""
        threading.Thread(target=self._watch, daemon=True).start()

    async def win(self, tls: ssl.SSLContext) -> sqlite3.Connection:
        """Point callers to the leader, until this server has the lease."""
        runner = web.ServerRunner(web.Server(self._point_onward, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        assert runner.server
        async with listening(self._config.address, self._config.port, tls, runner.server):
            said = ""
            while True:
                try:
                    if db := await asyncio.to_thread(self._look):
                        break
                    news = f"standing by for {self._leader}" if self._leader else said
                    notify_ready()
                except Unreachable as error:
                    # Whoever waits for this start learns of a wrong address or password.
                    if "NOTIFY_SOCKET" in os.environ:
                        raise
                    self._db, self._leader, news = None, None, f"{error}; jobs go on, and the server waits"
                if news != said:
                    log.info("%s", said := news)
                await asyncio.sleep(LOOK_EVERY if self._db else 1)
        for connection in runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await runner.cleanup()
        db.lost = lambda error: step_down(error) if isinstance(error, Unreachable) else fail_stop(error)
        threading.Thread(target=self._renew_while_busy, args=(db,), daemon=True).start()
        return db.as_sqlite()

    def begin(self, app: App, routes: web.Application) -> None:
        """Lead. Each answer carries the epoch, and none leaves once the lease may have run out."""
        db = self._db
        assert db
        epoch = str(db.epoch)

        @web.middleware
        async def only_as_leader(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                response = await handler(request)
            finally:
                if time.monotonic() > db.sure_until:
                    step_down("the lease has run out")
            response.headers[EPOCH] = epoch
            return response

        routes.middlewares.insert(0, only_as_leader)
        app.events.add("leader", f"{self._config.url} leads")
        app.store.commit()
        self._deadline = None

    def _look(self) -> LeaderConnection | None:
        self._deadline = time.monotonic() + LONGEST_LOOK
        if not self._db:
            self._db = LeaderConnection(self._settings)
            self._db.prepare(self._config)
        self._leader = lease.leader(self._db)
        if self._leader is not None:
            return None
        self._deadline = time.monotonic() + LONGEST_START
        if not self._db.take(self._config.url):
            return None
        self._deadline = time.monotonic() + LONGEST_START
        return self._db

    async def _point_onward(self, request: web.BaseRequest) -> web.Response:
        leader = self._leader if self._leader != self._config.url else None
        if leader and "text/html" in request.headers.get("Accept", "") and request.raw_path.startswith("/"):
            return web.Response(status=307, headers={"Location": leader + request.raw_path})
        why = f"{leader} leads" if leader else "no server leads at the moment" if self._db else "PostgreSQL is away"
        return web.json_response({"error": f"{self._config.url} is standing by; {why}"}, status=503)

    def _renew_while_busy(self, db: LeaderConnection) -> None:
        """A start, or one turn that writes many rows, may take longer than a lease. One that hangs gets no help."""
        while True:
            before = db.statements, db.sure_until
            time.sleep(self._settings.lease / 4)
            if self._deadline is not None or (db.statements > before[0] and db.sure_until == before[1]):
                with (
                    contextlib.suppress(NodemendError, OSError),
                    contextlib.closing(Connection(self._settings)) as aside,
                ):
                    db.renew_through(aside)

    def _watch(self) -> None:
        """A call to a database that is away may never return."""
        while True:
            deadline = self._deadline
            if time.monotonic() > (self._db.sure_until if deadline is None and self._db else deadline or 0):
                step_down("the lease has run out" if deadline is None else "PostgreSQL does not answer")
            time.sleep(0.1)
