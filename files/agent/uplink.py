"""The agent's two conversations with the server: the poll for orders, and reports."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import logging
import os
import threading
import time
from collections.abc import Iterator
from typing import Callable

from ...plugins.module_utils.client import backoff, server_urls
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.processes import boot_id
from ..common.messages.agent import AttemptStatus, NodeStatus, Orders, Output, Poll, Report
from .attempts import Attempt, Attempts
from .config import Config
from .link import LOCAL_JOBS
from .orders import Notices, read_orders
from .spool import Spool

log = logging.getLogger(__name__)
LEAST_OUTPUT, MOST_OUTPUT = 32 << 10, 1 << 20
REPORT_SECONDS = 0.5
"""A report carries as much output as the link takes in this time, since the next result must wait behind it."""
DROP_UNIT = 128 << 10
INTERVALS_PER_STATUS = 6
LONGEST_PAUSE, LONGEST_PAUSE_WITH_STANDBY = 8, 2


@dataclasses.dataclass
class _Acknowledged:
    """What the server has acknowledged of one attempt."""

    status: AttemptStatus | None = None
    output: int = 0
    events: int = 0
    cut: bool = False
    """The server keeps no more of its output."""


class Uplink:
    """The connection to the server. What the server has not acknowledged is sent again, so nothing is lost."""

    def __init__(
        self,
        config: Config,
        attempts: Attempts,
        spool: Spool,
        status: Callable[[], NodeStatus],
        on_orders: Callable[[Orders, Notices], None],
    ) -> None:
        self._attempts, self._spool, self._status, self._on_orders = attempts, spool, status, on_orders
        self._polls, self._reports = config.client(), config.client()
        self._longest_pause = LONGEST_PAUSE_WITH_STANDBY if server_urls(config.server)[1:] else LONGEST_PAUSE
        self._session, self._sequence, self._boot_id = os.urandom(8).hex(), 0, boot_id()
        self._told: dict[Attempt, _Acknowledged] = {}
        self._news, self._status_due = threading.Event(), threading.Event()
        self._reporting = threading.Lock()
        self._room = LEAST_OUTPUT
        self._interval, self._status_sent, self._trouble = 10.0, 0.0, ""

    def nudge(self) -> None:
        """Report soon: an attempt has news, or there is an event."""
        self._news.set()

    def status_changed(self) -> None:
        """Report soon, with the node's status."""
        self._status_due.set()
        self._news.set()

    def poll_for_ever(self) -> None:
        """Ask for orders and hand them on. This is also the node's heartbeat."""
        version, pauses = "", backoff(self._longest_pause)
        while True:
            known = [attempt.name for attempt in self._attempts.all() if attempt.job < LOCAL_JOBS]
            try:
                # A poll over a link that has dropped must fail well before the server gives the node up.
                answer = self._polls.post(
                    "/v1/agent/poll",
                    Poll(self._session, version, known, self._interval),
                    timeout=self._interval + min(10, self._interval),
                    held=self._interval,
                )
                orders, notices, unknown = read_orders(answer)
                self._interval = orders.interval
                if orders.needs_status:
                    self._status_due.set()
                    self._report()
                    continue
            except NodemendError as error:
                self._pause(error, pauses)
                continue
            if self._trouble:
                log.info("in touch with the server again")
                self._trouble = ""
                self._news.set()
            version, pauses = orders.version, backoff(min(self._longest_pause, orders.interval))
            self._on_orders(orders, notices)
            for (job, number), why in unknown.items():
                log.warning("attempt %d.%d: %s", job, number, why)
                self._attempts.decline(job, number, why)
            if time.monotonic() - self._status_sent > INTERVALS_PER_STATUS * max(orders.interval, 10):
                self.status_changed()

    def report_for_ever(self) -> None:
        """Report each change at once. Between changes the connection is closed, which spares the server's memory."""
        pauses = backoff(self._longest_pause)
        while True:
            if not self._news.wait(5):
                with self._reporting:
                    self._reports.close()
                self._news.wait()
            self._news.clear()
            try:
                self._report()
                pauses = backoff(self._longest_pause)
            except NodemendError as error:
                self._pause(error, pauses)
                self._news.set()

    def leave(self) -> None:
        """Tell the server, if that is quick, that the silence to come is on purpose."""
        sender = threading.Thread(target=self._report_leaving, daemon=True)
        sender.start()
        sender.join(2)

    def _report_leaving(self) -> None:
        with contextlib.suppress(NodemendError):
            self._report(leaving=True)

    def _pause(self, error: NodemendError, pauses: Iterator[float]) -> None:
        if str(error) != self._trouble:
            self._trouble = str(error)
            log.warning("%s; jobs go on, and reports wait", error)
        time.sleep(next(pauses))

    def _report(self, leaving: bool = False) -> None:
        with self._reporting:
            with_status = self._status_due.is_set() or not self._sequence
            self._status_due.clear()
            spooled = self._spool.events[:500]
            report = Report(self._session, self._sequence + 1, self._boot_id, events=list(spooled), leaving=leaving)
            report.status = self._status() if with_status else None
            told = self._fill(report)
            if not (report.status or report.attempts or report.outputs or report.events or leaving):
                return
            self._sequence += 1
            accepted, began = False, time.monotonic()
            try:
                answer = self._reports.post("/v1/agent/report", report)
                accepted = answer["accepted"]
            finally:
                if not accepted:
                    self._status_due.set()
                self._pace(report, time.monotonic() - began)
            if not accepted:
                self._news.set()
                return
            self._status_sent = time.monotonic() if with_status else self._status_sent
            self._spool.acknowledge(spooled)
            before, self._told = self._told, told
            for attempt, now in told.items():
                now.cut |= attempt.name in answer.get("cut", ())
                if now.status and now.status.phase == "ended":
                    self._attempts.release(attempt)
                elif now.output // DROP_UNIT > before.get(attempt, _Acknowledged()).output // DROP_UNIT:
                    self._attempts.drop_output(attempt, now.output - now.output % DROP_UNIT)
            if report.outputs or self._spool.events:
                self._news.set()

    def _pace(self, report: Report, seconds: float) -> None:
        """Fit the room for output to the link, by how long a report took."""
        sent = sum(len(piece.base64) for piece in report.outputs) * 3 // 4
        if 2 * sent > self._room:
            self._room = max(LEAST_OUTPUT, min(int(sent * REPORT_SECONDS / seconds), 4 * self._room, MOST_OUTPUT))

    def _fill(self, report: Report) -> dict[Attempt, _Acknowledged]:
        """Put the attempts' news in the report. They share the room for output evenly; a result travels light."""
        told = {
            attempt: self._told.get(attempt) or _Acknowledged(output=self._attempts.output_start(attempt))
            for attempt in self._attempts.all()
            if attempt.job < LOCAL_JOBS and attempt.state
        }
        for attempt, known in told.items():
            if known.cut and attempt.state:
                known.output = attempt.state.output_size
                self._attempts.drop_output(attempt, known.output - known.output % DROP_UNIT)
        waiting = {attempt: attempt.state.output_size - told[attempt].output for attempt in told if attempt.state}
        urgent = any(attempt.settled.is_set() and size <= LEAST_OUTPUT for attempt, size in waiting.items())
        room = min(self._room, 2 * LEAST_OUTPUT) if urgent else self._room
        for place, attempt in enumerate(sorted(waiting, key=waiting.__getitem__)):
            share = max(room // (len(waiting) - place), 1)
            room -= max(min(share, waiting[attempt]), 0)
            told[attempt] = self._add(report, attempt, told[attempt], share)
        return told

    def _add(self, report: Report, attempt: Attempt, before: _Acknowledged, room: int) -> _Acknowledged:
        """Put one attempt's news in the report. Its end waits until all its output has gone."""
        settled, state = attempt.settled.is_set(), attempt.state
        assert state
        wanted = min(room, state.output_size - before.output)
        data = self._attempts.output(attempt, before.output, wanted) if wanted > 0 else b""
        if data:
            report.outputs.append(Output(attempt.job, attempt.number, before.output, base64.b64encode(data).decode()))
        sent = state.output_size if len(data) < wanted else before.output + len(data)
        status = state.status
        if status.phase == "ended" and not (settled and sent >= state.output_size):
            status = before.status or AttemptStatus(attempt.job, attempt.number, "running")
        if status != before.status or report.status:
            age = state.ended.age() if state.ended and status.phase == "ended" else None
            report.attempts.append(dataclasses.replace(status, ended_ago=age))
        report.events += state.events[before.events :]
        return _Acknowledged(status, sent, len(state.events), before.cut)
