"""Metrics for Prometheus. They name no user and no job."""

import asyncio
import resource
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from ....plugins.module_utils.messages.jobs import LIVE_STATES, JobState
from ..api import Call, route
from ..clock import Clock
from ..events.log import COUNTED, Events
from ..history.checkpoint_log import CheckpointLog
from ..history.recorder import Recorder
from ..jobs.archive import Archive
from ..jobs.outcomes import Outcomes
from ..jobs.scheduler import Scheduler
from ..nodes.records import State
from ..repairs.logbook import Logbook
from .attention import KINDS, Attention
from .totals import totals

_GAUGES = {
    "load": ("node_load1", "The node's load average over one minute."),
    "memory": ("node_memory_used_ratio", "The share of the node's memory that is not available."),
    "temperature": ("node_temperature_celsius", "The node's hottest sensor."),
    "fan": ("node_fan_rpm", "The node's slowest fan."),
    "power": ("node_power_watts", "The power that the node draws."),
}


@dataclass
class _One:
    """A collector of a single family."""

    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


@dataclass
class MetricRoutes:
    """Counters run from the server's start. Each begins at zero, or Prometheus would miss its first increase."""

    clock: Clock
    events: Events
    archive: Archive
    scheduler: Scheduler
    outcomes: Outcomes
    logbook: Logbook
    recorder: Recorder
    checkpoints: CheckpointLog
    attention: Attention

    @route("GET", "/metrics", "user")
    async def metrics(self, call: Call) -> web.Response:
        """Get the metrics in Prometheus's text format."""
        texts = [generate_latest(_One(family)) for family in self._of_cluster()]
        for family in self._of_nodes():
            texts.append(generate_latest(_One(family)))
            # Heartbeats get their turn between families of 10,000 lines.
            await asyncio.sleep(0)
        return web.Response(body=b"".join(texts), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    def _of_cluster(self) -> Iterator[Metric]:
        total = totals(self.recorder, self.scheduler, self.archive, self.logbook, self.clock.date())
        needs = Counter(concern.kind for concern in self.attention.concerns())
        ends = [state for state in get_args(JobState) if state not in LIVE_STATES]
        for name, text, label, words, counts in (
            ("nodes", "Compute nodes.", "state", get_args(State), total.nodes),
            ("jobs", "Jobs that have not ended.", "state", LIVE_STATES, total.jobs),
            ("jobs_ended_total", "Jobs that have ended.", "state", ends, self.outcomes.counts),
            ("concerns", "Things that need a person, as on the overview.", "kind", KINDS, needs),
            ("events_total", "Events of repairs and recovery.", "kind", COUNTED, self.events.counts),
        ):
            yield _family(name, text, [label], (([word], counts[word]) for word in words))
        checkpoints, usage = self.checkpoints, resource.getrusage(resource.RUSAGE_SELF)
        for name, text, value in (
            ("slots", "Slots of the built-in queue's nodes.", total.slots),
            ("slots_used", "Slots that jobs hold.", total.slots_used),
            ("faults_total", "Faults that have begun.", self.recorder.faults_begun),
            ("repairs_open", "Repairs that are running or awaiting their check.", len(self.logbook.open)),
            ("checkpoints_total", "Checkpoints taken.", checkpoints.taken),
            ("saved_core_seconds_total", "Compute time that restored jobs did not have to repeat.", checkpoints.saved),
            (
                "certificate_expiry_timestamp_seconds",
                "When the server's certificate ends.",
                self.attention.certificate_ends,
            ),
            ("server_start_time_seconds", "When the server started.", self.clock.date(self.clock.started)),
            ("server_cpu_seconds_total", "Processor time that the server has used.", usage.ru_utime + usage.ru_stime),
            ("server_peak_memory_bytes", "The most memory that the server has held.", usage.ru_maxrss * 1024),
        ):
            yield _family(name, text, [], [([], value)])

    def _of_nodes(self) -> Iterator[Metric]:
        nodes = list(self.recorder.glances.items())
        states = (([node, glance.state], 1) for node, glance in nodes)
        yield _family("node_state", "1 for the state that the node is in.", ["node", "state"], states)
        faults = (([node, fault], 1) for node, glance in nodes for fault in glance.faults)
        yield _family("node_fault", "1 for each fault that the node has.", ["node", "fault"], faults)
        warnings = (([node, check], 1) for node, glance in nodes for check in set(glance.warnings))
        yield _family("node_warning", "1 for each check that warns.", ["node", "check"], warnings)
        for gauge, (name, text) in _GAUGES.items():
            values = ((node, getattr(glance.gauges, gauge)) for node, glance in nodes)
            yield _family(
                name, text, ["node"], (([node], round(value, 4)) for node, value in values if value is not None)
            )


def _family(name: str, text: str, labels: list[str], samples: Iterable[tuple[Sequence[str], float]]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"nodemend_{name}", text, labels=labels)
    for words, value in samples:
        family.add_metric(words, value)
    return family
