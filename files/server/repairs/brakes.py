"""What stops repairs across the cluster: an operator's pause, and the breaker of each fault."""

from collections import defaultdict

from ....plugins.module_utils.ranges import fold
from ...common.ladders import Policy
from ..events.log import Events
from ..nodes.storm import Storm
from ..nodes.table import Nodes
from ..store.store import Store
from .policy import Incident, breaker_open


class Brakes:
    """A crowd of sick nodes is told once, whether the storm or a breaker sees it first."""

    def __init__(self, policy: Policy, store: Store, events: Events, nodes: Nodes, storm: Storm) -> None:
        self._policy, self._events, self._nodes, self._storm = policy, events, nodes, storm
        self._paused, self._tripped = store.saved("repairs_paused", str), store.saved("repairs_tripped", list[str])
        self._storm_seen = store.saved("repairs_storm_seen", bool)

    @property
    def paused(self) -> str:
        """An operator's reason."""
        return self._paused.get("", "")

    @property
    def tripped(self) -> list[str]:
        """The names of the faults whose breaker is open."""
        return self._tripped.get("", [])

    def why(self, incident: Incident) -> str:
        """Why the incident's repairs may not start, if they may not."""
        if self.paused:
            return f"paused by {self.paused}"
        tripped = incident.fault.name in self.tripped and not incident.released
        return "paused: many nodes have this fault" if tripped else ""

    def pause(self, reason: str) -> bool:
        """Set the pause, or with no reason lift it. True if that changed anything."""
        changed, self._paused[""] = self.paused != reason, reason
        return changed

    def weigh(self, incidents: list[Incident], now: float) -> list[Incident]:
        """Trip and reset breakers. Returns the incidents whose breaker has just been reset."""
        storm, seen = set(self._storm.members), self._storm_seen.get("", False)
        crowds: defaultdict[str, list[Incident]] = defaultdict(list)
        for incident in incidents:
            # A rack that an operator drained and switched off says nothing about the other nodes, nor do users' files.
            if not self._nodes.hosts[incident.node].drained and not incident.fault.users_doing:
                crowds[incident.fault.name].append(incident)
        total = sum(1 for _ in self._nodes) if len(incidents) >= self._policy.breaker_nodes else 0
        before = set(self.tripped)
        tripped = {
            name
            for name, crowd in crowds.items()
            if breaker_open(self._policy, name in before, [each.opened for each in crowd], total, now)
        }
        self._tripped[""], self._storm_seen[""] = sorted(tripped), bool(storm)
        for name in sorted(tripped - before):
            nodes = sorted(each.node for each in crowds[name])
            if not (seen and storm.intersection(nodes)):
                cause = crowds[name][0].fault.message
                self._tell(f"{fold(nodes)[:500]} have the same fault, so its repairs are paused. {name}: {cause}")
        if storm and not seen and not any(each.node in storm for name in tripped for each in crowds[name]):
            paused = "fencing, migration, recovery and disruptive repairs are paused"
            self._tell(f"{fold(sorted(storm))[:500]} fell silent or sick together; {paused}")
        for name in sorted(before - tripped):
            self._events.add("repairs_resumed", f"{name} is no longer widespread; its repairs go on")
        return [incident for name in before - tripped for incident in crowds[name]]

    def _tell(self, message: str) -> None:
        self._events.add("repairs_paused", message)
