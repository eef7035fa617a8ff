"""What stops repairs across the cluster: an operator's pause, and the breaker of each fault."""

from __future__ import annotations

from collections import defaultdict

from ....plugins.module_utils.ranges import fold
from ...common.ladders import Policy
from ..cluster import Cluster
from .policy import Incident, breaker_open


class Brakes:
    """A crowd of sick nodes is told once, whether the storm or a breaker sees it first."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy
        self.paused: str = cluster.store.setting("repairs_paused", "")
        """An operator's reason."""
        self.tripped: set[str] = set(cluster.store.setting("repairs_tripped", []))
        """Names of faults."""
        self._storm_seen: bool = cluster.store.setting("repairs_storm_seen", False)

    def why(self, incident: Incident) -> str:
        """Why the incident's repairs may not start, if they may not."""
        if self.paused:
            return f"paused by {self.paused}"
        tripped = incident.fault.name in self.tripped and not incident.released
        return "paused: many nodes have this fault" if tripped else ""

    def pause(self, reason: str) -> bool:
        """Set the pause, or with no reason lift it. True if that changed anything."""
        changed, self.paused = self.paused != reason, reason
        self._cluster.store.set_setting("repairs_paused", reason)
        return changed

    def weigh(self, incidents: list[Incident], now: float) -> list[Incident]:
        """Trip and reset breakers. Returns the incidents whose breaker has just been reset."""
        cluster, storm = self._cluster, self._cluster.liveness.storm
        crowds: defaultdict[str, list[Incident]] = defaultdict(list)
        for incident in incidents:
            # A rack that an operator drained and switched off says nothing about the other nodes.
            if not cluster.nodes.hosts[incident.node].record.drain:
                crowds[incident.fault.name].append(incident)
        total = sum(1 for _ in cluster.nodes) if len(incidents) >= self._policy.breaker_nodes else 0
        before = self.tripped
        self.tripped = {
            name
            for name, crowd in crowds.items()
            if breaker_open(self._policy, name in before, [each.opened for each in crowd], total, now)
        }
        for name in sorted(self.tripped - before):
            nodes = sorted(each.node for each in crowds[name])
            if not (self._storm_seen and storm.intersection(nodes)):
                cause = crowds[name][0].fault.message
                self._tell(f"{fold(nodes)[:500]} have the same fault, so its repairs are paused. {name}: {cause}")
        if bool(storm) != self._storm_seen:
            self._storm_seen = bool(storm)
            cluster.store.set_setting("repairs_storm_seen", self._storm_seen)
            if storm and not any(each.node in storm for name in self.tripped for each in crowds[name]):
                paused = "fencing, migration, recovery and disruptive repairs are paused"
                self._tell(f"{fold(sorted(storm))[:500]} fell silent or sick together; {paused}")
        for name in sorted(before - self.tripped):
            cluster.events.add("repairs_resumed", f"{name} is no longer widespread; its repairs go on")
        if before != self.tripped:
            cluster.store.set_setting("repairs_tripped", sorted(self.tripped))
        return [incident for name in before - self.tripped for incident in crowds[name]]

    def _tell(self, message: str) -> None:
        self._cluster.events.add("repairs_paused", message)
