"""What needs a person now: all that automation has given up on, or may not touch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ....plugins.module_utils.text import printable
from ...common.ladders import DOWN
from ..checkpoints.guardian import CheckpointGuardian
from ..cluster import Cluster
from ..features import certificate
from ..history.recorder import Recorder
from ..repairs.policy import Incident
from ..repairs.remediation import Remediation
from .filters import counted, sentence
from .rendering import address


@dataclass
class Concern:
    """`kind` is one of KINDS. `link` leads to all its nodes."""

    kind: str
    title: str
    detail: str
    nodes: list[str] = field(default_factory=list)
    link: str = ""
    since: float | None = None


KINDS = ("storm", "fence", "breaker", "held", "observed", "absent", "storage", "runner", "paused", "certificate")
_OBSTACLES = {"breaker": "its repairs are paused while so many have it", "observed": "observe mode repairs nothing"}


def concerns(cluster: Cluster, now: float) -> list[Concern]:
    """The most pressing first. Nodes with the same trouble are one concern."""
    found = [*_silence(cluster), *_repairs(cluster)]
    file_server = cluster.part(CheckpointGuardian).file_server
    if file_server.root and file_server.trouble:
        found.append(Concern("storage", "Jobs cannot be checkpointed", sentence(file_server.trouble)))
    if ending := certificate.warning(cluster.part(certificate.Served).expires, now):
        found.append(Concern("certificate", "The certificate needs renewing", sentence(ending)))
    return sorted(found, key=lambda concern: KINDS.index(concern.kind))


def _silence(cluster: Cluster) -> Iterator[Concern]:
    if storm := cluster.liveness.storm:
        detail = "Look for a common cause. Fencing, migration and recovery are paused until enough are back."
        title = f"{counted(len(storm), 'node')} fell silent or sick together"
        yield Concern("storm", title, detail, sorted(storm), address("/nodes", state="troubled"))
    hosts, glances = cluster.nodes.hosts, cluster.part(Recorder).glances
    down = [node for name, node in hosts.items() if name not in glances or glances[name].state == "down"]
    if blocking := [node.name for node in down if node.record.silent and cluster.jobs.on(node) and not storm]:
        detail = "They may still be running there. Bring the node back, or make sure that it is off and fence it."
        yield Concern("fence", "Jobs wait for a silent node", detail, blocking, address("/nodes", state="down"))
    absent: defaultdict[str, list[str]] = defaultdict(list)
    for node in down:
        record = node.record
        if node.compute and not record.drain and (record.status is None or record.agent_away):
            absent[node.reason.partition(";")[0]].append(node.name)
        elif not node.compute and node.state == "down":
            yield Concern("absent", f"The host {node.name} is down", sentence(node.reason))
    for reason, names in absent.items():
        title = f"{counted(len(names), 'node')} without an agent"
        yield Concern("absent", title, sentence(reason), names, address("/nodes", state="down"))


def _repairs(cluster: Cluster) -> Iterator[Concern]:
    stuck: defaultdict[tuple[str, str], list[Incident]] = defaultdict(list)
    for incident in incidents(cluster):
        if kind := obstacle(cluster, incident):
            stuck[kind, incident.fault.name].append(incident)
    for (kind, name), alike in sorted(stuck.items(), key=lambda item: -len(item[1])):
        first, nodes = min(alike, key=lambda each: each.opened), sorted(each.node for each in alike)
        why = _OBSTACLES.get(kind, first.held)
        where, whose = (counted(len(nodes), "node"), f"{first.node}: ") if len(nodes) > 1 else (first.node, "")
        title = f"{where} stopped reporting" if name == DOWN else f"{name} on {where}"
        detail = sentence(why) if name == DOWN else f"{whose}{first.fault.message}; {why}"
        yield Concern(kind, title, detail, nodes, address("/nodes", fault=printable(name)), first.opened)
    remediation = cluster.part(Remediation)
    if remediation.runner_missed:
        yield Concern("runner", "Repairs are due, but none can start", "nodemend-runner is not asking for them.")
    if paused := remediation.brakes.paused:
        yield Concern("paused", "Repairs are paused", f"By {paused}", link="/repairs")


def incidents(cluster: Cluster) -> list[Incident]:
    """The open ones, less those of drained nodes, which a person has in hand."""
    every = cluster.part(Remediation).logbook.all_incidents()
    return [each for each in every if not cluster.nodes.hosts[each.node].record.drain]


def obstacle(cluster: Cluster, incident: Incident) -> str:
    """The kind of concern that the incident is, if no repair of it will come by itself."""
    status = cluster.nodes.hosts[incident.node].record.status
    if incident.held:
        return "held"
    if cluster.config.sections["repairs"].observe or (status and status.observing):
        return "observed"
    tripped = incident.fault.name in cluster.part(Remediation).brakes.tripped
    return "breaker" if tripped and not incident.released else ""
