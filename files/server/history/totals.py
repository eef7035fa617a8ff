"""The cluster in a few figures, for the overview and the metrics."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from ....plugins.module_utils.messages.jobs import LIVE_STATES
from ..cluster import Cluster
from .recorder import Recorder
from .report import availability
from .tallies import ALL, DAY

DAYS = 30


@dataclass
class Totals:
    """The first group is of now, the second of the last `days`."""

    nodes: Counter[str]
    warned: int
    slots: int
    slots_used: int
    jobs: dict[str, int]

    days: int
    availability: float | None
    repaired: int
    restores: int
    saved: float


def totals(cluster: Cluster, now: float) -> Totals:
    recorder, store, first = cluster.part(Recorder), cluster.store, now // DAY - DAYS + 1
    recorder.flush()
    hosts = [host for host in cluster.jobs.scheduler.hosts.values() if host.capacity.scheduler == "builtin"]
    slots = sum(host.capacity.slots for host in hosts)
    sums = store.query("SELECT what, sum(amount) FROM tallies WHERE day >= ? AND sign = ? GROUP BY what", (first, ALL))
    tallies = defaultdict(float, map(tuple, sums))
    return Totals(
        Counter(glance.state for glance in recorder.glances.values()),
        sum(1 for glance in recorder.glances.values() if glance.warnings),
        slots,
        slots - sum(host.free_slots for host in hosts),
        {state: store.query("SELECT count(*) FROM jobs WHERE state = ?", (state,))[0][0] for state in LIVE_STATES},
        DAYS,
        availability(first * DAY, tallies).share,
        store.query("SELECT count(*) FROM repairs WHERE started >= ? AND outcome = 'repaired'", (first * DAY,))[0][0],
        int(tallies["restores"]),
        tallies["saved"],
    )
