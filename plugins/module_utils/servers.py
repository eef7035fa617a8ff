"""Finds the leader among several servers. What one client of a process learns, all of them know."""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import math
import queue
import select
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Callable

from .errors import NodemendError, Unreachable

EPOCH = "Nodemend-Epoch"
"""The header of each answer that says under which lease it was given."""
TAKEOVER = 15
"""Who is patient at all waits this much longer."""
_OVERDUE = 2
"""While an answer is this late, the other servers are asked whether they have taken over."""
_LOOK_TIMEOUT, _HEAD_START, _ASK_AGAIN = 10, 0.2, 1.5
Connection = http.client.HTTPSConnection
Connect = Callable[[str, float], Connection]


class Servers:
    """The servers of one cluster, the last known leader first."""

    def __init__(self, urls: Sequence[str]) -> None:
        self.urls, self._epoch = list(urls), 0

    def is_current(self, response: http.client.HTTPResponse) -> bool:
        """False for the answer of a leader whose successor has been heard."""
        if (said := response.getheader(EPOCH)) is None:
            return True
        self._epoch = max(self._epoch, int(said))
        return int(said) == self._epoch

    def find(self, connect: Connect, *, besides: str = "") -> tuple[str, Connection]:
        """The leader, and a connection to it. While one server keeps silent, the others are asked again and again."""
        answers: queue.SimpleQueue[tuple[str, Connection | NodemendError]] = queue.SimpleQueue()
        unasked, errors = [url for url in self.urls if url != besides], dict[str, NodemendError]()
        count, refused = len(unasked), list[str]()

        def ask(url: str) -> None:
            answers.put((url, self._ask(url, connect)))

        while len(errors) < count:
            if unasked:
                threading.Thread(target=ask, args=[unasked.pop(0)], daemon=True).start()
            try:
                url, answer = answers.get(timeout=_HEAD_START if unasked else _ASK_AGAIN)
            except queue.Empty:
                if not unasked:
                    unasked, refused = refused, []
                continue
            if not isinstance(answer, NodemendError):
                self.urls = sorted(self.urls, key=url.__ne__)
                return url, answer
            errors[url] = answer
            refused.append(url)
        passing = any(isinstance(error, Unreachable) for error in errors.values())
        raise (Unreachable if passing else NodemendError)("; ".join(str(errors[url]) for url in sorted(errors)))

    def await_answer(self, url: str, connection: Connection, connect: Connect, held: float) -> None:
        """Return when an answer begins, which may be held back for so long. Raises if another server takes over."""
        began, search = time.monotonic(), None
        channel, timeout = select.poll(), connection.sock.gettimeout() or math.inf
        channel.register(connection.sock, select.POLLIN)

        def look() -> None:
            with contextlib.suppress(NodemendError):
                self.find(connect, besides=url)[1].close()
            time.sleep(_ASK_AGAIN)

        while not channel.poll(250):
            if self.urls[0] != url:
                raise ConnectionError(f"{self.urls[0]} has taken over")
            if (waited := time.monotonic() - began) > timeout:
                raise TimeoutError("timed out")
            if waited > held + _OVERDUE and not (search and search.is_alive()):
                search = threading.Thread(target=look, daemon=True)
                search.start()

    def _ask(self, url: str, connect: Connect) -> Connection | NodemendError:
        """Only the leader asks a stranger to sign in."""
        try:
            connection = connect(url, _LOOK_TIMEOUT)
            connection.request("GET", "/v1/whoami")
            response = connection.getresponse()
            content = response.read()
            if response.status == 401 and self.is_current(response):
                return connection
            connection.close()
            return Unreachable(json.loads(content)["error"] if response.status == 503 else f"{url} leads no more")
        except NodemendError as error:
            return error
        except ssl.SSLCertVerificationError as error:
            return NodemendError(f"{url} is not trusted: {error.verify_message}")
        except (OSError, ValueError, http.client.HTTPException) as error:
            return Unreachable(f"cannot reach the server at {url}: {error}")


@functools.cache
def servers_at(urls: tuple[str, ...]) -> Servers:
    """The one object for these servers in this process."""
    return Servers(urls)
