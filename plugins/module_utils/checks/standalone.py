"""One sweep outside the agent, for `nodemend check` and the health_info module. It changes nothing."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping

from ..messages.health import Health, Status
from .base import Check
from .host import JobView
from .monitor import Monitor

SEVERITY: tuple[Status, ...] = ("fail", "warn", "unknown", "pass")


def sweep_once(
    checks: Mapping[str, Check],
    *,
    name: str,
    state_dir: str | None = None,
    scratch_dir: str | None = None,
    checks_dir: str | None = None,
) -> Health:
    """Each check runs once. The directories are an agent's, where the host has one."""
    try:
        os.listdir(attempts := f"{state_dir}/attempts")
    except OSError:
        attempts = ""
    changed = threading.Event()
    monitor = Monitor(
        # Without the list of live attempts, every scratch directory would look left over.
        {key: check for key, check in checks.items() if attempts or check.KIND != "leftovers"},
        name=name,
        state_dir=state_dir,
        scratch_dir=scratch_dir,
        checks_dir=checks_dir,
        jobs=lambda: JobView(frozenset(os.listdir(attempts) if attempts else ())),
        on_change=changed.set,
        standalone=True,
    )
    monitor.start()
    try:
        while not (health := monitor.health()).swept:
            changed.wait()
            changed.clear()
    finally:
        monitor.stop()
    return health


def worst(health: Health) -> Status:
    """The status of the whole sweep."""
    return min((result.status for result in health.results), key=SEVERITY.index, default="pass")
