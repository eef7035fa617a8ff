"""What needs a person now: all that automation has given up on, or may not touch."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ....plugins.module_utils.text import printable
from ...common.ladders import DOWN
from ..access import certificate
from ..checkpoints import room
from ..checkpoints.file_server import FileServer
from ..clock import Clock
from ..config import Heartbeat
from ..history.recorder import Recorder
from ..jobs.table import Jobs
from ..nodes.storm import Storm
from ..nodes.table import Nodes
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


_OF_FAULTS = ("breaker", "held", "unrepairable", "observed")
KINDS = ("storm", "fence", *_OF_FAULTS, "absent", "unknown", "storage", "runner", "paused", "certificate")


@dataclass
class Attention:
    heartbeat: Heartbeat
    certificate_ends: float
    clock: Clock
    nodes: Nodes
    storm: Storm
    jobs: Jobs
    file_server: FileServer
    remediation: Remediation
    recorder: Recorder

    def concerns(self) -> list[Concern]:
        """The most pressing first. Nodes with the same trouble are one concern."""
        found = [*self._silence(), *self._repairs(), *self._unknown()]
        if self.file_server.root and self.file_server.trouble:
            found.append(Concern("storage", "Jobs cannot be checkpointed", sentence(self.file_server.trouble)))
        if filling := room.warning(self.file_server.space):
            found.append(Concern("storage", "The job storage is filling up", sentence(filling)))
        if ending := certificate.warning(self.certificate_ends, self.clock.date()):
            found.append(Concern("certificate", "The certificate needs renewing", sentence(ending)))
        return sorted(found, key=lambda concern: KINDS.index(concern.kind))

    def _silence(self) -> Iterator[Concern]:
        if storm := self.storm.members:
            detail = "Look for a common cause. Fencing, migration and recovery are paused until enough are back."
            title = f"{counted(len(storm), 'node')} fell silent or sick together"
            yield Concern("storm", title, detail, sorted(storm), address("/nodes", state="troubled"))
        hosts, glances = self.nodes.hosts, self.recorder.glances
        down = [node for name, node in hosts.items() if name not in glances or glances[name].state == "down"]
        if blocking := [node.name for node in down if node.record.silent and self.jobs.on(node.name) and not storm]:
            detail = "They may still be running there. Bring the node back, or make sure that it is off and fence it."
            yield Concern("fence", "Jobs wait for a silent node", detail, blocking, address("/nodes", state="down"))
        absent: defaultdict[str, list[str]] = defaultdict(list)
        for node in down:
            record = node.record
            if node.compute and not node.drained and (record.status is None or record.agent_away):
                absent[node.reason.partition(";")[0]].append(node.name)
            elif not node.compute and node.state == "down":
                yield Concern("absent", f"The host {node.name} is down", sentence(node.reason))
        for reason, names in absent.items():
            title = f"{counted(len(names), 'node')} without an agent"
            yield Concern("absent", title, sentence(reason), names, address("/nodes", state="down"))

    def _repairs(self) -> Iterator[Concern]:
        stuck: defaultdict[tuple[str, str], list[Incident]] = defaultdict(list)
        for incident in self.incidents():
            if (kind := self.remediation.obstacle(incident)[0]) in _OF_FAULTS:
                stuck[kind, incident.fault.name].append(incident)
        for (kind, name), alike in sorted(stuck.items(), key=lambda item: -len(item[1])):
            first, nodes = min(alike, key=lambda each: each.opened), sorted(each.node for each in alike)
            why = self.remediation.obstacle(first)[1]
            where, whose = (counted(len(nodes), "node"), f"{first.node}: ") if len(nodes) > 1 else (first.node, "")
            title = f"{where} stopped reporting" if name == DOWN else f"{name} on {where}"
            detail = sentence(why) if name == DOWN else f"{whose}{_short(first.fault.message)}; {why}"
            yield Concern(
                kind, title, detail, nodes, address("/nodes", fault=printable(name)), self.clock.date(first.opened)
            )
        if self.remediation.runner_missed:
            yield Concern("runner", "Repairs are due, but none can start", "nodemend-runner is not asking for them.")
        if paused := self.remediation.brakes.paused:
            yield Concern("paused", "Repairs are paused", f"By {paused}", link="/repairs")

    def incidents(self) -> list[Incident]:
        """The open ones, less those of drained nodes, which a person has in hand."""
        every = self.remediation.logbook.all_incidents()
        return [each for each in every if not self.nodes.hosts[each.node].drained]

    def _unknown(self) -> Iterator[Concern]:
        """Checks that have had no result for twice as long as a node may be silent."""
        before = self.clock.now() - 2 * (self.heartbeat.interval + self.heartbeat.grace)
        blind: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for name, glance in self.recorder.glances.items():
            for check, since in glance.unknown.items():
                if since < before and glance.state != "drained":
                    blind[check][name] = since
        for check, nodes in blind.items():
            first, names = min(nodes, key=nodes.__getitem__), sorted(nodes)
            said = next((each.message for each in self.nodes.hosts[first].checks if printable(each.name) == check), "")
            where, whose = (counted(len(names), "node"), f"{first}: ") if len(names) > 1 else (first, "")
            detail = f"{whose}{_short(said)}; a fault that this check would find goes unseen"
            link, since = address("/nodes", state="warning"), self.clock.date(nodes[first])
            yield Concern("unknown", f"{check} has no result on {where}", detail, names, link, since)


def _short(message: str) -> str:
    """So that what follows it is still read."""
    return message if len(message) <= 200 else f"{message[:200]}…"
