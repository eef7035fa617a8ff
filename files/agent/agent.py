"""Builds and joins the agent's parts."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Iterable
from typing import Any, Callable

from ...plugins.module_utils import processes
from ...plugins.module_utils.checks.catalog import parse_checks
from ...plugins.module_utils.checks.host import JobView
from ...plugins.module_utils.checks.monitor import Monitor
from ...plugins.module_utils.messages.health import Health
from ...plugins.module_utils.messages.jobs import JobSpec
from ...plugins.module_utils.recovery.leftovers import Places
from ..common.messages.agent import NodeStatus, Orders
from . import machine
from .attempts import Attempt, Attempts
from .config import Config
from .failure_cause import FailureTriage
from .link import LOCAL_JOBS
from .local import LocalServer
from .orders import Notices
from .spawner import Spawner
from .spool import Spool, new_event
from .uplink import Uplink

log = logging.getLogger(__name__)


class Agent:
    """The node daemon, as its services see it. Any thread may call it. Callbacks must not block."""

    def __init__(self, config: Config, places: Places, spawner: Spawner | None) -> None:
        self.config, self.places = config, places
        self.local = LocalServer()
        self.attempts = Attempts(config.state_dir, places, spawner, self.why_not, self._hear)
        self.monitor: Monitor | None = None
        """Only compute nodes have one."""
        self.notices = Notices()
        self.on_notices: list[Callable[[Notices], None]] = []
        """Called when the server's notices have changed."""
        self.on_health: list[Callable[[], None]] = []
        self.on_attempt: list[Callable[[Attempt], None]] = []
        """Called when an attempt is given to the node, and when it has ended."""
        self.failure_checks: list[Callable[[], str | None]] = []
        """Asked in turn after a job has failed. These may block. An answer says what is wrong with the node."""
        self.foreign_jobs: list[str] = []
        self._capacity = machine.capacity(config)
        self._pauses: dict[str, str] = {}
        self._extras: dict[str, Any] = {}
        self._survivors: set[tuple[int, int]] = set()
        self._spool = Spool(config.state_dir)
        self._uplink = Uplink(config, self.attempts, self._spool, self._status, self._obey)
        self._triage = FailureTriage(self.failure_checks, self._uplink.nudge)
        if "compute" in config.duties:
            self.monitor = Monitor(
                parse_checks(config.checks),
                name=config.name,
                state_dir=config.state_dir,
                scratch_dir=config.scratch_dir,
                checks_dir=config.checks_dir,
                interval=config.sweep_interval,
                jobs=self._job_view,
                on_change=self._health_changed,
            )

    def start(self) -> None:
        """Begin to check, poll and answer. Services have been started."""
        if self.monitor:
            self.monitor.start()
        if self.config.socket:
            self.local.listen(self.config.socket)
            self.run(self.local.serve)
        for work in (self.attempts.watch, self._triage.run, self._uplink.report_for_ever, self._uplink.poll_for_ever):
            self.run(work)

    def stop(self) -> None:
        """Tell the server that the agent stops. Jobs go on."""
        self._uplink.leave()
        if self.monitor:
            self.monitor.stop()

    def run(self, work: Callable[[], None]) -> None:
        """Start a thread that the agent cannot do without: if it fails, the agent exits and is started afresh."""

        def guarded() -> None:
            try:
                work()
            except Exception:
                log.exception("the agent failed")
                os._exit(1)

        threading.Thread(target=guarded, name=work.__name__, daemon=True).start()

    def event(self, kind: str, message: str, job: int | None = None) -> None:
        """Log something that happened, and tell the server once."""
        log.info("%s", message, extra={"fields": {"event": kind, "job": job}})
        self._spool.add(new_event(kind, message, job))
        self._uplink.nudge()

    def pause(self, service: str, reason: str | None) -> None:
        """Ask for no jobs while a service has a reason."""
        self._pauses = {key: why for key, why in {**self._pauses, service: reason}.items() if why}
        self._uplink.status_changed()

    def set_extra(self, service: str, value: object) -> None:
        """Put plain data in the node's status."""
        if self._extras.get(service) != value:
            self._extras[service] = value
            self._uplink.status_changed()

    def set_foreign_jobs(self, jobs: list[str]) -> None:
        """Say which of Slurm's jobs run here."""
        if self.foreign_jobs != jobs:
            self.foreign_jobs = jobs
            self._uplink.status_changed()

    def note_survivors(self, identities: Iterable[tuple[int, int]]) -> None:
        """Gate the node while these processes, each a PID and a start time, outlive SIGKILL."""
        self._survivors.update(identities)

    def health(self) -> Health:
        """The checks' present verdict."""
        return self.monitor.health() if self.monitor else Health(swept=True)

    def why_not(self, spec: JobSpec) -> str | None:
        """Why the job must not start here now."""
        if self.monitor is None or self.config.observe:
            return None
        health = self.monitor.health()
        if not health.swept:
            return "its first sweep of checks has not ended"
        if health.faults:
            return f"{health.faults[0].name}: {health.faults[0].message}"
        return self.monitor.before_job(spec)

    def _status(self) -> NodeStatus:
        pause = "; ".join(self._pauses.values())
        status = NodeStatus(
            self._capacity, self.health(), self.config.observe, pause, self.foreign_jobs, dict(self._extras)
        )
        if self.monitor and self.config.stateless:
            # Read after the faults and sent with them, so the server can give back each gate that it knows.
            status.extras["kept"] = self.monitor.lasting_files()
        return status

    def _job_view(self) -> JobView:
        for identity in list(self._survivors):
            process = processes.read(identity[0])
            if process is None or process.dead or process.identity != identity:
                self._survivors.discard(identity)
        return JobView(
            self.attempts.live().union(self.foreign_jobs),
            tuple(pid for pid, _ in list(self._survivors)),
            self.places.cgroup,
        )

    def _health_changed(self) -> None:
        self._uplink.status_changed()
        _tell(self.on_health)

    def _obey(self, orders: Orders, notices: Notices) -> None:
        for order in orders.attempts:
            given = order.assignment is not None
            attempt = self.attempts.obey(order)
            if given:
                _tell(self.on_attempt, attempt)
        for attempt in self.attempts.all():
            if attempt.name in orders.superseded:
                self.attempts.stop(attempt)
        if notices != self.notices:
            self.notices = notices
            _tell(self.on_notices, notices)

    def _hear(self, attempt: Attempt) -> None:
        assert attempt.state
        status = attempt.state.status
        self.note_survivors(attempt.state.survivors)
        if attempt.ended:
            users = attempt.job < LOCAL_JOBS
            # A job that filled the disk says nothing about the node by failing.
            fillers = [job for fault in self.health().faults for job in fault.jobs]
            own_fault = attempt.aborted or attempt.state.aborted or str(attempt.job) in fillers
            failed = status.outcome == "exited" and status.exit_code != 0 and not own_fault
            if self.monitor and users and attempt.supervised:
                self.monitor.after_job(failed)
            if users and failed and not self.config.observe:
                self._triage.add(attempt)
            else:
                attempt.settled.set()
            _tell(self.on_attempt, attempt)
        self._uplink.nudge()


def _tell(callbacks: list[Any], *arguments: object) -> None:
    for callback in callbacks:
        try:
            callback(*arguments)
        except Exception:
            log.exception("a service failed")
