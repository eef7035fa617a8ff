"""Runs the server."""

import asyncio
import ctypes
import gc
import logging
import resource
import signal
import sqlite3
from contextlib import ExitStack, closing

import uvloop
from aiohttp import web
from aiohttp.http import HttpProcessingError

from ...plugins.module_utils.errors import NodemendError
from ..common.daemon import claim_directory, notify_ready
from .api import application
from .app import TICK, App
from .clock import SystemClock
from .config import Config
from .listener import listening
from .store import database
from .store.room import Room, RoomElsewhere
from .store.store import Store, fail_stop

log = logging.getLogger(__name__)

_M_MMAP_THRESHOLD = -3


def serve(config: Config) -> None:
    """Return after SIGTERM."""
    claim_directory(config.state_dir)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Each connection has a buffer of 256 KiB and touches a page of it. Left to itself, glibc raises this threshold,
    # and then serves those buffers from pages that are already in use.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 << 10)
    logging.getLogger("aiohttp.server").addFilter(_worth_logging)
    # The loop calls what is still planned as it ends, so the database must outlast it.
    with ExitStack() as afterwards:
        uvloop.run(_serve(config, afterwards))


def _worth_logging(record: logging.LogRecord) -> bool:
    """Anyone can send a malformed request, and must not fill the journal by it."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def _serve(config: Config, afterwards: ExitStack) -> None:
    tls, system, leadership = config.tls(), SystemClock(), None
    if config.database:
        from .leadership import Leadership

        leadership = Leadership(config)
        room: Room = RoomElsewhere(config.state_dir)
        db = await leadership.win(tls)
    else:
        room, db = Room(config.state_dir), database.connect(config.state_dir)
    store = Store(afterwards.enter_context(closing(db)), room, system.later)
    try:
        app = App(config, store, system)
    except sqlite3.DatabaseError as error:
        fail_stop(NodemendError(f"the database is damaged ({error}); restore a backup (docs/upgrades.md)"))
    background = asyncio.create_task(_run_for_ever(app))
    # A poll that is cut off must end at once, so that a dead agent is given no job.
    routes = application(app.routes, app.authenticator.identify, store)
    if leadership:
        leadership.begin(app, routes)
    runner = web.AppRunner(routes, access_log=None, handler_cancellation=True, keepalive_timeout=15, shutdown_timeout=2)
    await runner.setup()
    assert runner.server
    # Full collections over thousands of connections and jobs would stall the loop.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with listening(config.address, config.port, tls, runner.server):
        log.info("listening on %s:%d", config.address, config.port)
        notify_ready()
        await stop.wait()
    await hang_up(runner.server)
    await runner.cleanup()
    tasks = {background, *asyncio.all_tasks()} - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    app.recorder.flush()
    store.commit()


async def _run_for_ever(app: App) -> None:
    async def tick() -> None:
        was_full = False
        while True:
            if not (trouble := app.store.room.trouble):
                if was_full:
                    # For all that waits on the nodes' word, this is a start.
                    app.clock.started = app.clock.now()
                app.tick()
            elif not was_full:
                log.error("%s", trouble)
            was_full = bool(trouble)
            await asyncio.sleep(TICK)

    try:
        await asyncio.gather(tick(), app.retention.run(), app.sender.run())
    except Exception as error:
        fail_stop(error)


async def hang_up(server: web.Server) -> None:
    """Requests in progress get a moment to end, and then polls are cut off.

    A short `shutdown_timeout` would do the same, but aiohttp logs an error if a request ends just as that runs out.
    """
    server.pre_shutdown()
    await asyncio.sleep(0.1)
    for connection in server.connections:
        if connection.transport:
            connection.transport.abort()
