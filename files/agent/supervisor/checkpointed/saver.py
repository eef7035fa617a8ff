"""One node's steps in a checkpoint. Whatever else happens, it does not leave the job frozen."""

from __future__ import annotations

import logging
import mmap
import time
from collections.abc import Callable
from typing import Any

from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.messages.checkpoints import SLOWEST_DUMP, STEPS, Image, RoundOrder, RoundProgress, Step
from .....plugins.module_utils.records import build
from .....plugins.module_utils.units import format_duration
from ...checkpoints.enclosed_job import EnclosedJob
from ...checkpoints.task import Setback
from ..loop import Loop
from .worker import Worker

log = logging.getLogger(__name__)
LEASE = 10.0
"""How long a frozen job waits for a server that has gone quiet."""


class Saver:
    """Follows the server's orders for a round. `progress` is the answer, and `tell` is called when it has changed.

    `give_up` is called, with the reason, when the job's processes can no longer be trusted.
    """

    def __init__(self, job: EnclosedJob, loop: Loop, tell: Callable[[], None], give_up: Callable[[str], None]) -> None:
        self._job, self._tell, self._give_up = job, tell, give_up
        self._worker = Worker(loop, self._failed)
        self._order: RoundOrder | None = None
        self._heard = self._deadline = self._retry_at = self._told = self._held = 0.0
        self._frozen_at: float | None = None
        self._place = ""
        self._copied = memoryview(mmap.mmap(-1, 8)).cast("Q")
        self.progress: RoundProgress | None = None
        self.interrupted_at = float("-inf")
        """When it last killed a dump that took too long, which may have harmed the job."""

    @property
    def frozen(self) -> bool:
        return self._frozen_at is not None

    @property
    def dumping(self) -> bool:
        """The engine may be holding the job's processes half taken apart."""
        return self._worker.doing in ("copy_ahead", "dump")

    def follow(self, order: RoundOrder | None) -> None:
        if order != self._order:
            self._order, self._heard = order, time.monotonic()
            if self.progress and not self._wanted():
                # The job is thawed and the images go, so the round cannot go on if it is ordered again.
                self.progress.error = self.progress.error or "the server withdrew it"
            self._advance()

    def tick(self) -> None:
        now, order, progress = time.monotonic(), self._order, self.progress
        if order and progress and self._wanted():
            # With `hold` the job stays frozen for as long as the images take to store.
            if (self.frozen or self.dumping) and now > self._deadline and not (order.hold and order.step == "store"):
                self._fail(f"it did not end within {format_duration(order.timeout)}")
            elif self.frozen and now > self._heard + LEASE:
                self._fail(f"the server was not heard for {format_duration(LEASE)}")
            elif self._worker.doing == "store" and now > self._told + 0.5:
                progress.copied, self._told = self._copied[0], now
                self._tell()
        self._advance()

    def stop(self) -> None:
        """The job is about to be killed, so it is left as it is."""
        self._worker.cancel()
        self._order, self._retry_at = None, float("inf")

    def _wanted(self) -> bool:
        return bool(
            self._order and self.progress and self.progress.name == self._order.name and not self.progress.error
        )

    def _advance(self) -> None:
        now, order, doing = time.monotonic(), self._order, self._worker.doing
        if not self._wanted():
            # Killing CRIU is the last resort.
            if doing in ("thaw", "discard") or (self.dumping and now < self._deadline) or now < self._retry_at:
                return
            if doing == "dump":
                self._job.engine.interrupt()
            if self.dumping:
                self.interrupted_at = now
            self._worker.cancel()
            if self.frozen:
                self._thaw()
            elif self._place:
                self._discard()
            elif order and not (self.progress and self.progress.name == order.name):
                self.progress = RoundProgress(order.name)
                self._advance()
        elif order and self.progress and not doing and self.progress.done != order.step:
            self._take(STEPS[STEPS.index(self.progress.done) + 1] if self.progress.done else "prepare", order)

    def _take(self, step: Step, order: RoundOrder) -> None:
        job, place = self._job, self._place
        if step == "prepare":
            self._worker.start(step, lambda: job.prepare(order.directory), self._prepared)
        elif step == "freeze":
            self._frozen_at = time.monotonic()
            self._deadline = self._frozen_at + order.timeout
            self._worker.start(step, job.freeze, lambda _: self._done("freeze"))
        elif step == "dump":
            self._worker.start(
                step, lambda: job.dump(place), lambda size: self._done("dump", size=size), self._dump_failed
            )
        elif self.frozen and not order.hold:
            self._thaw()
        else:
            self._copied[0] = 0
            self._worker.start(step, lambda: self._store(place, order), self._stored)

    def _prepared(self, answer: tuple[str, int, bool]) -> None:
        assert self.progress
        self._place, self.progress.size, advised = answer
        self._held = 0.0
        # A job that is to stop gains nothing by a shorter pause.
        if advised and self._order and self._wanted() and not self._order.hold:
            self._deadline = time.monotonic() + self._order.timeout + self.progress.size / SLOWEST_DUMP
            self._tell()
            self._worker.start(
                "copy_ahead", lambda: self._job.copy_ahead(self._place), self._copied_ahead, self._dump_failed
            )
        else:
            self._done("prepare")

    def _copied_ahead(self, held: float) -> None:
        self._held = held
        self._done("prepare")

    def _store(self, place: str, order: RoundOrder) -> Image:
        image = self._job.store(place, order.directory, lambda size: self._copied.__setitem__(0, size), order.base)
        self._job.discard(place)
        return image

    def _stored(self, answer: object) -> None:
        image, self._place = build(Image, answer), ""
        if self.progress and self._frozen_at:
            self.progress.pause = time.monotonic() - self._frozen_at
        self._done("store", image=image, size=image.size, copied=image.size)

    def _thaw(self) -> None:
        def thawed(moment: float) -> None:
            if self.progress and self._frozen_at:
                self.progress.pause = self._held + moment - self._frozen_at
            self._frozen_at = None
            self._advance()

        def thaw() -> float:
            self._job.thaw()
            return time.monotonic()

        self._worker.start("thaw", thaw, thawed)

    def _discard(self) -> None:
        place, self._place = self._place, ""
        self._worker.start("discard", lambda: self._job.discard(place), lambda _: self._advance())

    def _done(self, step: Step, **facts: Any) -> None:
        assert self.progress
        vars(self.progress).update(facts, done=step)
        self._tell()
        self._advance()

    def _dump_failed(self, error: NodemendError) -> None:
        """If CRIU was killed, the processes have run on half taken apart. A script may well hide that one crashed."""
        if isinstance(error, Setback) and error.kind == "interrupted" and self._job.engine.restores_processes:
            self.stop()
            self._give_up(f"its processes may be damaged: {error}")
        else:
            self._failed(error)

    def _failed(self, error: NodemendError) -> None:
        log.warning("a checkpoint failed: %s", error)
        if not self._wanted():
            self._retry_at = time.monotonic() + 1
        self._fail(str(error), transient=isinstance(error, Setback) and error.kind == "transient")
        self._advance()

    def _fail(self, reason: str, transient: bool = False) -> None:
        if self.progress and not self.progress.error:
            self.progress.error, self.progress.transient = reason[:1000], transient
            self._tell()
