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


KINDS = ("storm", "fence", "breaker", "held", "observed", "absent", "storage", "runner", "paused", "certificate")
_OBSTACLES = {"breaker": "its repairs are paused while so many have it", "observed": "observe mode repairs nothing"}


@dataclass
class Attention:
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
        found = [*self._silence(), *self._repairs()]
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
            if kind := self.obstacle(incident):
                stuck[kind, incident.fault.name].append(incident)
        for (kind, name), alike in sorted(stuck.items(), key=lambda item: -len(item[1])):
            first, nodes = min(alike, key=lambda each: each.opened), sorted(each.node for each in alike)
            why = _OBSTACLES.get(kind, first.held)
            where, whose = (counted(len(nodes), "node"), f"{first.node}: ") if len(nodes) > 1 else (first.node, "")
            title = f"{where} stopped reporting" if name == DOWN else f"{name} on {where}"
            detail = sentence(why) if name == DOWN else f"{whose}{first.fault.message}; {why}"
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

    def obstacle(self, incident: Incident) -> str:
        """The kind of concern that the incident is, if no repair of it will come by itself."""
        status = self.nodes.hosts[incident.node].record.status
        if incident.held:
            return "held"
        if self.remediation.policy.observe or (status and status.observing):
            return "observed"
        tripped = incident.fault.name in self.remediation.brakes.tripped
        return "breaker" if tripped and not incident.released else ""
