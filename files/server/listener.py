"""Accepts connections, a limited number of TLS handshakes at a time.

After a restart every agent calls at once. Thousands of handshakes side by side end no sooner, and the memory that they
take is never given back.
"""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine

AT_ONCE = 250
PATIENCE = 0.5
"""A handshake that takes longer goes on, but no longer counts: idle callers must not shut the others out."""

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def listening(
    address: str, port: int, tls: ssl.SSLContext, protocol: Callable[[], asyncio.Protocol]
) -> AsyncIterator[None]:
    """Serve on each of the address's sockets, for the block."""
    loop, turns, tasks = asyncio.get_running_loop(), asyncio.Semaphore(AT_ONCE), set[asyncio.Task[None]]()

    def start(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        tasks.add(task := loop.create_task(work))
        task.add_done_callback(tasks.discard)
        return task

    async def shake_hands(connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            await loop.connect_accepted_socket(protocol, connection, ssl=tls)

    async def take_turn(connection: socket.socket) -> None:
        await asyncio.wait([start(shake_hands(connection))], timeout=PATIENCE)
        turns.release()

    async def accept_for_ever(listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError as error:
                log.warning("cannot accept a connection: %s", error)
                await asyncio.sleep(1)
            else:
                await turns.acquire()
                start(take_turn(connection))

    found = socket.getaddrinfo(address or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    with contextlib.ExitStack() as sockets:
        for family, _, _, _, place in set(found):
            listener = sockets.enter_context(socket.create_server(place, family=family, backlog=4096))
            listener.setblocking(False)
            start(accept_for_ever(listener))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
