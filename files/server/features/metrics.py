"""Metrics for Prometheus. They name no user and no job."""

from __future__ import annotations

import asyncio
import resource
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from aiohttp import web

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
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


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


@route("GET", "/metrics", "user")
async def metrics(call: Call) -> web.Response:
    """Get the metrics in Prometheus's text format."""
    families = list(_of_cluster(call.cluster))
    for family in _of_nodes(call.cluster):
        families.append(family)
        # Heartbeats get their turn between families of 10,000 lines.
        await asyncio.sleep(0)
    body = "".join(families).encode(errors="replace")
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


def _of_cluster(cluster: Cluster) -> Iterator[str]:
    now, counters, recorder = time.time(), cluster.part(Counters), cluster.part(Recorder)
    total, needs = totals(cluster, now), Counter(concern.kind for concern in concerns(cluster, now))
    ends = [state for state in get_args(JobState) if state not in LIVE_STATES]
    usage = resource.getrusage(resource.RUSAGE_SELF)
    yield _family("nodes", "Compute nodes.", _by("state", get_args(State), total.nodes))
    yield _family("jobs", "Jobs that have not ended.", _by("state", LIVE_STATES, Counter(total.jobs)))
    yield _family("jobs_ended_total", "Jobs that have ended.", _by("state", ends, counters.ended))
    yield _family("concerns", "Things that need a person, as on the overview.", _by("kind", KINDS, needs))
    yield _family("events_total", "Events of repairs and recovery.", _by("kind", _EVENTS, counters.events))
    for name, text, value in (
        ("slots", "Slots of the built-in queue's nodes.", total.slots),
        ("slots_used", "Slots that jobs hold.", total.slots_used),
        ("faults_total", "Faults that have begun.", recorder.faults_begun),
        (
            "repairs_open",
            "Repairs that are running or awaiting their check.",
            len(cluster.part(Remediation).logbook.open),
        ),
        ("checkpoints_total", "Checkpoints taken.", recorder.checkpoints.taken),
        (
            "saved_core_seconds_total",
            "Compute time that restored jobs did not have to repeat.",
            recorder.checkpoints.saved,
        ),
        ("certificate_expiry_timestamp_seconds", "When the server's certificate ends.", cluster.part(Served).expires),
        ("server_start_time_seconds", "When the server started.", counters.started),
        ("server_cpu_seconds_total", "Processor time that the server has used.", usage.ru_utime + usage.ru_stime),
        ("server_peak_memory_bytes", "The most memory that the server has held.", usage.ru_maxrss * 1024),
    ):
        yield _family(name, text, [("", value)])


def _of_nodes(cluster: Cluster) -> Iterator[str]:
    # A node's name holds nothing that needs escaping.
    nodes = [(f'node="{name}"', glance) for name, glance in cluster.part(Recorder).glances.items()]
    states = ((f'{node},state="{glance.state}"', 1) for node, glance in nodes)
    yield _family("node_state", "1 for the state that the node is in.", states)
    faults = ((f"{node},{_label('fault', name)}", 1) for node, glance in nodes for name in glance.faults)
    yield _family("node_fault", "1 for each fault that the node has.", faults)
    warnings = ((f"{node},{_label('check', name)}", 1) for node, glance in nodes for name in set(glance.warnings))
    yield _family("node_warning", "1 for each check that warns.", warnings)
    for gauge, (name, text) in _GAUGES.items():
        values = ((node, getattr(glance.gauges, gauge)) for node, glance in nodes)
        yield _family(name, text, ((node, f"{value:.6g}") for node, value in values if value is not None))


def _family(name: str, text: str, samples: Iterable[tuple[str, object]]) -> str:
    name, kind = f"nodemend_{name}", "counter" if name.endswith("_total") else "gauge"
    lines = [f"{name}{{{labels}}} {value}\n" if labels else f"{name} {value}\n" for labels, value in samples]
    return f"# HELP {name} {text}\n# TYPE {name} {kind}\n{''.join(lines)}"


def _by(label: str, words: Iterable[str], counts: Counter[str]) -> list[tuple[str, int]]:
    return [(_label(label, word), counts[word]) for word in words]


def _label(name: str, value: str) -> str:
    return f'{name}="{value.translate(_ESCAPES)}"'
