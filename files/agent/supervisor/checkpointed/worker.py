"""Runs blocking steps one at a time, while the supervisor's loop goes on."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .....plugins.module_utils.errors import NodemendError
from ...checkpoints.task import Task, as_error
from ..loop import Loop


class Worker:
    def __init__(self, loop: Loop, on_error: Callable[[NodemendError], None]) -> None:
        self._loop, self._on_error = loop, on_error
        self._task: Task[Any] | None = None
        self.doing = ""

    def start(
        self,
        name: str,
        work: Callable[[], object],
        then: Callable[[Any], None],
        on_error: Callable[[NodemendError], None] | None = None,
    ) -> None:
        """`then` gets the work's result as plain data. `on_error` stands in for the worker's own."""
        assert not self._task
        try:
            task = Task(work)
        except OSError as error:
            self._on_error(as_error(error))
            return

        def ended() -> None:
            self._forget(task)
            try:
                result = task.result()
            except NodemendError as error:
                (on_error or self._on_error)(error)
            else:
                then(result)

        self._task, self.doing = task, name
        self._loop.watch(task.fileno(), ended)

    def cancel(self) -> None:
        if task := self._task:
            self._forget(task)
            task.cancel()

    def _forget(self, task: Task[Any]) -> None:
        self._loop.unwatch(task.fileno())
        self._task, self.doing = None, ""


class Helper:
    """Work that goes on beside the job for as long as that runs. If it fails or is killed, it is begun again."""

    def __init__(self, loop: Loop, work: Callable[[], object]) -> None:
        self._loop, self._work, self._worker = loop, work, Worker(loop, self._failed)
        self._due = 0.0
        loop.on_tick.append(self._tick)
        self._tick()

    def stop(self) -> None:
        self._loop.on_tick.remove(self._tick)
        self._due = float("inf")
        self._worker.cancel()

    def _tick(self) -> None:
        if time.monotonic() >= self._due:
            self._due = float("inf")
            self._worker.start("help", self._work, lambda _: None)

    def _failed(self, _: NodemendError) -> None:
        self._due = time.monotonic() + 1
