"""Fetches the node's test jobs and hands in their results, on a thread that may wait for the server."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from ....plugins.module_utils.client import backoff
from ....plugins.module_utils.errors import NodemendError, Refused
from ....plugins.module_utils.records import build
from ...common.messages.probes import Offer, TestResult, TestResults
from ..config import Config
from ..orders import Notices

log = logging.getLogger(__name__)
MAX_UNSENT = 100


class ProbeClient:
    """The server's side of test jobs. The offers stay with the node, so testing goes on while the server is away."""

    def __init__(self, config: Config, on_offers: Callable[[list[Offer]], None]) -> None:
        self._config, self._on_offers = config, on_offers
        self._unsent: deque[TestResult] = deque(maxlen=MAX_UNSENT)
        self._announced: object = None
        self._fetched: object = None
        self._news = threading.Event()

    def hear(self, notices: Notices) -> None:
        """Fetch the test jobs if the server announces other ones."""
        self._announced = notices.test_jobs
        if self._announced != self._fetched:
            self._news.set()

    def send_result(self, result: TestResult) -> None:
        """Queue a result for the server."""
        self._unsent.append(result)
        self._news.set()

    def sync_for_ever(self) -> None:
        """Act on each piece of news."""
        while self._news.wait():
            self._news.clear()
            for pause in backoff(10):
                try:
                    self._sync()
                    break
                except NodemendError:
                    time.sleep(pause)

    def _sync(self) -> None:
        client = self._config.client()
        try:
            if (announced := self._announced) != self._fetched:
                self._on_offers(build(list[Offer], client.get("/v1/agent/test-jobs"), strict=False))
                self._fetched = announced
            if results := list(self._unsent):
                try:
                    client.post("/v1/agent/test-results", TestResults(results))
                except Refused as error:
                    log.warning("the server refused the results of test jobs: %s", error)
                while self._unsent and self._unsent[0] in results:
                    self._unsent.popleft()
        finally:
            client.close()
