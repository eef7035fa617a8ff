"""Metrics for Prometheus. They name no user and no job."""

from __future__ import annotations

import asyncio
import resource
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from ....plugins.module_utils.messages.jobs import LIVE_STATES, JobState
from ..api import Call, route
from ..cluster import Cluster
from ..history.recorder import Recorder
from ..history.totals import totals
from ..nodes import State
from ..repairs.remediation import Remediation
from ..web.attention import KINDS, concerns
from .certificate import Served

_GAUGES = {
    "load": ("node_load1", "The node's load average over one minute."),
    "memory": ("node_memory_used_ratio", "The share of the node's memory that is not available."),
    "temperature": ("node_temperature_celsius", "The node's hottest sensor."),
    "fan": ("node_fan_rpm", "The node's slowest fan."),
    "power": ("node_power_watts", "The power that the node draws."),
}
_EVENTS = ("repair_started", "repaired", "repair_failed", "held", "job_requeued", "job_restored", "checkpoint_failed")


@dataclass
class Counters:
    """Since the server started. Each begins at zero, or Prometheus would miss its first increase."""

    started: float = field(default_factory=time.time)
    ended: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)


def setup(cluster: Cluster) -> None:
    counters = Counters()
    cluster.attach(counters)
    cluster.jobs.on_end.add(lambda job: counters.ended.update([job.record.state]))
    cluster.events.on_event.add(lambda event: event.kind in _EVENTS and counters.events.update([event.kind]))


@dataclass
class _One:
    """A collector of a single family."""

    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


@route("GET", "/metrics", "user")
async def metrics(call: Call) -> web.Response:
    """Get the metrics in Prometheus's text format."""
    texts = [generate_latest(_One(family)) for family in _of_cluster(call.cluster)]
    for family in _of_nodes(call.cluster):
        texts.append(generate_latest(_One(family)))
        # Heartbeats get their turn between families of 10,000 lines.
        await asyncio.sleep(0)
    return web.Response(body=b"".join(texts), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _of_cluster(cluster: Cluster) -> Iterator[Metric]:
    now, counters, recorder = time.time(), cluster.part(Counters), cluster.part(Recorder)
    total, needs = totals(cluster, now), Counter(concern.kind for concern in concerns(cluster, now))
    ends = [state for state in get_args(JobState) if state not in LIVE_STATES]
    for name, text, label, words, counts in (
        ("nodes", "Compute nodes.", "state", get_args(State), total.nodes),
        ("jobs", "Jobs that have not ended.", "state", LIVE_STATES, total.jobs),
        ("jobs_ended_total", "Jobs that have ended.", "state", ends, counters.ended),
        ("concerns", "Things that need a person, as on the overview.", "kind", KINDS, needs),
        ("events_total", "Events of repairs and recovery.", "kind", _EVENTS, counters.events),
    ):
        yield _family(name, text, [label], (([word], counts[word]) for word in words))
    repairs, checkpoints = cluster.part(Remediation).logbook, recorder.checkpoints
    usage = resource.getrusage(resource.RUSAGE_SELF)
    for name, text, value in (
        ("slots", "Slots of the built-in queue's nodes.", total.slots),
        ("slots_used", "Slots that jobs hold.", total.slots_used),
        ("faults_total", "Faults that have begun.", recorder.faults_begun),
        ("repairs_open", "Repairs that are running or awaiting their check.", len(repairs.open)),
        ("checkpoints_total", "Checkpoints taken.", checkpoints.taken),
        ("saved_core_seconds_total", "Compute time that restored jobs did not have to repeat.", checkpoints.saved),
        ("certificate_expiry_timestamp_seconds", "When the server's certificate ends.", cluster.part(Served).expires),
        ("server_start_time_seconds", "When the server started.", counters.started),
        ("server_cpu_seconds_total", "Processor time that the server has used.", usage.ru_utime + usage.ru_stime),
        ("server_peak_memory_bytes", "The most memory that the server has held.", usage.ru_maxrss * 1024),
    ):
        yield _family(name, text, [], [([], value)])


def _of_nodes(cluster: Cluster) -> Iterator[Metric]:
    nodes = list(cluster.part(Recorder).glances.items())
    states = (([node, glance.state], 1) for node, glance in nodes)
    yield _family("node_state", "1 for the state that the node is in.", ["node", "state"], states)
    faults = (([node, fault], 1) for node, glance in nodes for fault in glance.faults)
    yield _family("node_fault", "1 for each fault that the node has.", ["node", "fault"], faults)
    warnings = (([node, check], 1) for node, glance in nodes for check in set(glance.warnings))
    yield _family("node_warning", "1 for each check that warns.", ["node", "check"], warnings)
    for gauge, (name, text) in _GAUGES.items():
        values = ((node, getattr(glance.gauges, gauge)) for node, glance in nodes)
        yield _family(name, text, ["node"], (([node], round(value, 4)) for node, value in values if value is not None))


def _family(name: str, text: str, labels: list[str], samples: Iterable[tuple[Sequence[str], float]]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"nodemend_{name}", text, labels=labels)
    for words, value in samples:
        family.add_metric(words, value)
    return family
