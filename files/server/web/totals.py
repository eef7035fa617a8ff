"""The cluster in a few figures, for the overview and the metrics."""

from collections import Counter
from dataclasses import dataclass

from ....plugins.module_utils.messages.jobs import LIVE_STATES
from ..history.recorder import Recorder
from ..history.report import availability
from ..history.tallies import DAY
from ..jobs.archive import Archive
from ..jobs.scheduler import Scheduler
from ..repairs.logbook import Logbook

DAYS = 30


@dataclass
class Totals:
    """The first group is of now, the second of the last `days`."""

    nodes: Counter[str]
    warned: int
    unknown: int
    unheard: int
    """Of those that count as ready."""
    slots: int
    slots_used: int
    jobs: dict[str, int]

    days: int
    availability: float | None
    repaired: int
    restores: int
    saved: float


def totals(recorder: Recorder, scheduler: Scheduler, archive: Archive, logbook: Logbook, now: float) -> Totals:
    first = int(now // DAY) - DAYS + 1
    recorder.flush()
    hosts = [host for host in scheduler.hosts.values() if host.capacity.scheduler == "builtin"]
    slots = sum(host.capacity.slots for host in hosts)
    tallies = recorder.tallies.since(first)
    return Totals(
        Counter(glance.state for glance in recorder.glances.values()),
        sum(1 for glance in recorder.glances.values() if glance.warnings or glance.unknown),
        sum(1 for glance in recorder.glances.values() if glance.unknown and glance.state != "drained"),
        sum(1 for glance in recorder.glances.values() if glance.shown == "unheard"),
        slots,
        slots - sum(host.free_slots for host in hosts),
        {state: archive.count(state) for state in LIVE_STATES},
        DAYS,
        availability(first * DAY, tallies).share,
        logbook.repaired_since(first * DAY),
        int(tallies["restores"]),
        tallies["saved"],
    )
