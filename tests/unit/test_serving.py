"""How the server lets go of its connections when it stops."""

import asyncio
import time

import uvloop
from aiohttp import web
from ansible_collections.nodemend.hpc.files.server.serving import hang_up


async def stop_with_a_request_and_a_poll():
    """Returns their answers. The loop stalls, so that the request and the moment that it was given end together."""
    loop, arrived, stopping = asyncio.get_running_loop(), asyncio.Queue(), asyncio.Event()

    async def answer(request):
        arrived.put_nowait(request)
        await stopping.wait()
        await asyncio.sleep(float(request.match_info["seconds"]))
        return web.Response()

    application = web.Application()
    application.router.add_get("/{seconds}", answer)
    runner = web.AppRunner(application, handler_cancellation=True)
    await runner.setup()
    async with await loop.create_server(runner.server, "127.0.0.1", 0) as listener:
        connections = [await asyncio.open_connection(*listener.sockets[0].getsockname()) for _ in range(2)]
        for (_, writer), seconds in zip(connections, (b"0.05", b"600"), strict=True):
            writer.write(b"GET /%s HTTP/1.1\r\nHost: head\r\n\r\n" % seconds)
            await arrived.get()
        stopping.set()
        loop.call_later(0.02, time.sleep, 0.2)
        await hang_up(runner.server)
        answers = [await reader.readline() for reader, _ in connections]
        await runner.cleanup()
        for _, writer in connections:
            writer.close()
    return answers


def test_a_request_is_answered_and_a_poll_is_cut_off_with_no_error_logged(caplog):
    assert uvloop.run(stop_with_a_request_and_a_poll()) == [b"HTTP/1.1 200 OK\r\n", b""]
    assert caplog.text == ""
