"""Long polls, and what ends them."""

import asyncio
from collections.abc import Hashable


class Waiters:
    """Long polls, by what they wait for."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, set[asyncio.Future[None]]] = {}

    async def wait(self, key: Hashable, seconds: float) -> None:
        """Return at the next `wake(key)`, or after `seconds`."""
        if seconds <= 0:
            return
        loop = asyncio.get_running_loop()
        future: asyncio.Future[None] = loop.create_future()
        futures = self._waiting.setdefault(key, set())
        futures.add(future)
        timer = loop.call_later(seconds, _finish, future)
        try:
            await future
        finally:
            timer.cancel()
            futures.remove(future)
            if not futures:
                del self._waiting[key]

    def wake(self, key: Hashable) -> None:
        """End the waits for `key`."""
        for future in self._waiting.get(key, ()):
            _finish(future)


def _finish(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
