"""The server's parts, joined."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from aiohttp import web

from .config import Config
from .credentials import Caller, Credentials
from .events import Events
from .liveness import Liveness
from .nodes import Nodes
from .queue.jobs import Jobs
from .signals import Listeners
from .store import Store

T = TypeVar("T")
TICK = 0.5


class Cluster:
    """What features work with. All of it is used from the event loop only."""

    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store
        self.events = Events(store)
        self.credentials = Credentials(store)
        self.nodes = Nodes(store, self.events)
        self.liveness = Liveness(config.heartbeat, self.nodes, self.events, store)
        self.nodes.follow(self.credentials.hosts)
        self.jobs = Jobs(config, store, self.events, self.nodes, self.liveness)
        self.on_tick: Listeners[[]] = Listeners()
        """Twice a second."""
        self.authenticators: list[Callable[[web.Request], Caller | None]] = []
        """Asked about requests that carry no Authorization header."""
        self._parts: dict[type, Any] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.on_tick.add(self.follow_grants)
        self.on_tick.add(self.jobs.tick)

    def attach(self, part: object) -> None:
        """Keep a feature's state, for `part` to find."""
        self._parts[type(part)] = part

    def part(self, kind: type[T]) -> T:
        """The attached object of this class."""
        found: T = self._parts[kind]
        return found

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` in the background until it ends or the server stops."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def follow_grants(self) -> None:
        """Take in what `nodemend-server grant` and `revoke` have written."""
        if self.store.changed_by_others():
            self.reload_hosts()

    def reload_hosts(self) -> None:
        """Take in a change to the credentials."""
        self.credentials.reload()
        self.nodes.follow(self.credentials.hosts)

    async def keep_time(self) -> None:
        """Tick for ever."""
        while True:
            self.liveness.tick(TICK)
            self.on_tick()
            await asyncio.sleep(TICK)
