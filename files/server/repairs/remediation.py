"""Follows the nodes' faults, asks the policy, and carries its decisions out.

Nothing is queued: a repair is decided at the moment that the runner asks for one, from the node as it is then.
"""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from ....plugins.module_utils.messages.health import Fault
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_duration
from ...common.ladders import DOWN, POWER, Policy, Rung
from ...common.messages.repairs import RepairOrder, RepairResult
from ..cluster import Cluster
from ..nodes import Node
from ..signals import Listeners, Waiters
from .brakes import Brakes
from .logbook import Logbook
from .policy import Decision, Incident, NodeView, Outcome, Repair, decide

HOLD = "repairs"
RUNNER_PATIENCE = 60.0
_INCIDENTS_PER_SECOND = 2000
_SILENCE = Fault(DOWN, DOWN, "it has stopped reporting")


class Remediation:
    """The server's side of repairs."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy
        self._began = self._runner_seen = time.time()
        self.logbook = Logbook(cluster.store, self._began)
        self.brakes = Brakes(cluster, policy)
        self.due = Waiters()
        self.on_clear: Listeners[[Node, str]] = Listeners()
        """A playbook that lifts a held fault has succeeded."""
        self.poll: object = None
        """The runner's latest request, the only one that may be given work."""
        self.runner_missed = False
        self._next_review = self._next_expiry = 0.0
        self._held = {node.name for node in cluster.nodes if HOLD in node.record.holds}
        for name in self.logbook.incidents.keys() - cluster.nodes.hosts.keys():
            self._forget(name)
        for node in cluster.nodes:
            self._follow(node)
        cluster.nodes.on_change.add(self._follow)
        cluster.nodes.on_removed.add(lambda node: self._forget(node.name))
        cluster.on_tick.add(self._tick)

    def describe(self, incident: Incident) -> dict[str, Any]:
        """An open incident, with what happens next and why."""
        return {
            "node": incident.node,
            "fault": incident.fault.name,
            "cause": incident.fault.message,
            "since": incident.opened,
            "tries": incident.tries,
            "held": bool(incident.held),
            "status": self._decide(incident, time.time()).reason,
        }

    def incidents(self) -> list[dict[str, Any]]:
        """All that are open."""
        return list(map(self.describe, self.logbook.all_incidents()))

    def retry(self, node: Node) -> bool:
        """Start the node's ladders again from their first step. False if it has no fault."""
        incidents = list(self.logbook.incidents.get(node.name, {}).values())
        for old in incidents:
            self.logbook.save_incident(Incident(old.node, old.fault, old.opened, released=time.time()))
        return bool(incidents)

    def take_back(self, known: set[int]) -> None:
        """Undo the repairs that never reached the runner."""
        for repair in self._running():
            if repair.id not in known:
                self.logbook.strike(repair)
                if incident := self.logbook.incident_of(repair):
                    incident.tries = max(incident.tries - 1, 0)
                    self.logbook.save_incident(incident)
                self._follow_name(repair.node)

    def dispatch(self) -> list[RepairOrder]:
        """Start what is due, as far as there is room."""
        now = self._runner_seen = time.time()
        self.runner_missed = False
        incidents = self.logbook.all_incidents()
        self._weigh(incidents, now)
        room, orders = self._room(), list[RepairOrder]()
        for incident in sorted(incidents, key=lambda each: each.opened):
            if len(orders) >= room:
                break
            decision = self._decide(incident, now)
            if decision.action == "run" and (rung := decision.rung):
                repair = self._record(incident, rung, now, "running")
                incident.tries += 1
                self.logbook.save_incident(incident)
                self._event("repair_started", repair, f"{rung.playbook} is repairing {repair.fault}")
                self._hold(incident.node, "")
                orders.append(
                    RepairOrder(repair.id, repair.node, rung.ladder, rung.index, rung.playbook, incident.fault)
                )
        return orders

    def finish(self, result: RepairResult) -> None:
        """Take in how a playbook ended. A repeat changes nothing, nor does a result that was given up on."""
        repair = self.logbook.open.get(result.id)
        if repair is None or repair.outcome != "running":
            return
        now = time.time()
        repair.ended, repair.deadline, repair.detail = now, now + repair.verify, printable(result.detail)
        repair.outcome = "verifying" if result.status == "ok" else result.status
        node, incident = self._cluster.nodes.hosts.get(repair.node), self.logbook.incident_of(repair)
        if incident:
            incident.not_before = now + repair.cooldown
            self.logbook.save_incident(incident)
        if result.status != "ok":
            self._event("repair_failed", repair, f"{repair.playbook} for {repair.fault}: {repair.detail}")
        elif node:
            self._succeeded(repair, node, incident)
        self.logbook.save(repair, result.output)
        self._follow_name(repair.node)
        self._next_review = 0

    def _succeeded(self, repair: Repair, node: Node, incident: Incident | None) -> None:
        # The node has been held since the order went out, so no job can have started there after the power went.
        if repair.playbook in POWER and node.record.silent:
            self._cluster.nodes.fence(node, "its BMC read back that the power was off")
        if repair.playbook == "fence":
            repair.outcome = "fenced"
        elif repair.playbook == "collect_diagnostics":
            repair.outcome = "collected"
        if repair.clears and incident and incident.fault.held:
            self.on_clear(node, repair.fault)

    def _follow_name(self, name: str) -> None:
        if node := self._cluster.nodes.hosts.get(name):
            self._follow(node)

    def _follow(self, node: Node) -> None:
        """Open an incident for each new fault, and close those whose check passes."""
        record, status = node.record, node.record.status
        if not node.compute or status is None:
            self._forget(node.name)
            return
        faults = {fault.name: fault for fault in map(_plain, status.health.faults) if fault.kind != DOWN}
        # An agent that was stopped on purpose is no dead node.
        if record.silent and not record.agent_away:
            faults[DOWN] = _SILENCE
        known = self.logbook.incidents.get(node.name, {})
        for name, fault in faults.items():
            if name not in known:
                self.logbook.save_incident(Incident(node.name, fault, time.time()))
            elif known[name].fault != fault:
                known[name].fault = fault
                self.logbook.save_incident(known[name])
        if _reporting(node) and status.health.swept:
            gone = [incident for name, incident in known.items() if name not in faults]
            for incident in gone:
                self._close(incident)
            # Last, because a change of the hold brings us here again.
            if gone and node.name in self._held:
                self._hold(node.name, "")

    def _close(self, incident: Incident) -> None:
        repairs = [
            each for each in self.logbook.recent[incident.node] if each.open and each.fault == incident.fault.name
        ]
        if any(repair.outcome == "running" for repair in repairs):
            return
        self.logbook.close_incident(incident)
        lasted = format_duration(time.time() - incident.opened)
        for repair in repairs:
            self._conclude(repair, "repaired")
            self._event("repaired", repair, f"{repair.playbook} repaired {repair.fault}, {lasted} after it was seen")

    def _forget(self, name: str) -> None:
        for incident in list(self.logbook.incidents.get(name, {}).values()):
            self.logbook.close_incident(incident)

    def _tick(self) -> None:
        now = time.time()
        if now >= self._next_expiry:
            self._next_expiry = now + 3600
            self.logbook.expire(now, self._cluster.config.keep_events)
        if now >= self._next_review:
            incidents = self.logbook.all_incidents()
            self._next_review = now + len(incidents) / _INCIDENTS_PER_SECOND
            self._time_out(now)
            self._weigh(incidents, now)
            self._review(incidents, now)

    def _weigh(self, incidents: list[Incident], now: float) -> None:
        # When a crowd recovers, its last nodes are usually about to follow.
        for incident in self.brakes.weigh(incidents, now):
            incident.not_before = max(incident.not_before, now + self._policy.cooldown)
            self.logbook.save_incident(incident)

    def _time_out(self, now: float) -> None:
        # After a restart, the runner and the nodes first get time to say what happened meanwhile.
        for repair in [each for each in self.logbook.open.values() if now >= each.deadline]:
            if repair.outcome == "running":
                if now >= max(repair.deadline, self._began) + RUNNER_PATIENCE:
                    self.finish(RepairResult(repair.id, "interrupted", "the runner did not say how it ended"))
            elif now >= self._began + repair.verify and not self._recovering(self.logbook.incident_of(repair)):
                self._conclude(repair, "ineffective")
                self._event("repair_failed", repair, f"{repair.playbook} succeeded, but {repair.fault} is still there")

    def _review(self, incidents: list[Incident], now: float) -> None:
        draining, due = {}, False
        for incident in incidents:
            decision = self._decide(incident, now)
            if decision.action == "hold":
                incident.held = decision.reason
                self.logbook.save_incident(incident)
                message = f"{incident.fault.name}: {incident.fault.message}; held for a person: {decision.reason}"
                self._cluster.events.add("held", message, node=incident.node)
            elif decision.action == "observe" and decision.rung:
                incident.observed = True
                self.logbook.save_incident(incident)
                repair = self._record(incident, decision.rung, now, "observed")
                self._event("repair_observed", repair, f"{repair.playbook} would be run for {repair.fault}")
            elif decision.action == "drain":
                draining[incident.node] = decision.reason
            due |= decision.action == "run"
        for name in self._held | draining.keys():
            self._hold(name, draining.get(name, ""))
        if due and self._room():
            self.due.wake(None)
            if now - self._runner_seen > RUNNER_PATIENCE and not self.runner_missed:
                self.runner_missed = True
                self._cluster.events.add("alert", "repairs are due, but nodemend-runner is not asking for them")

    def _decide(self, incident: Incident, now: float) -> Decision:
        node = self._cluster.nodes.hosts[incident.node]
        status = node.record.status
        assert status
        view = NodeView(
            up=_reporting(node),
            swept=status.health.swept,
            drained=node.record.drain is not None,
            observing=status.observing,
            jobs=len(self._cluster.jobs.on(node)) + len(status.foreign_jobs),
            repairs=self.logbook.recent[node.name],
            recovering=self._recovering(incident),
        )
        pause = self.brakes.why(incident)
        if incident.fault.kind == DOWN and not pause:
            if node.record.agent_away or not node.record.silent:
                pause = "the node has been heard from"
            elif now - self._began < self._policy.down_delay:
                pause = "the server has just started, and the node may yet report"
        return decide(self._policy, incident, view, now, pause, storm=bool(self._cluster.liveness.storm))

    def _recovering(self, incident: Incident | None) -> bool:
        """Its check passes, and the fault only awaits more passes or the test job."""
        if incident is None or incident.fault.held:
            return False
        node = self._cluster.nodes.hosts[incident.node]
        results = node.record.status.health.results if node.record.status and _reporting(node) else []
        return any(each.name == incident.fault.name and each.status in ("pass", "warn") for each in results)

    def _hold(self, name: str, reason: str) -> None:
        """Keep jobs off a node for `reason`, or while it is under repair."""
        for repair in self.logbook.recent[name]:
            if repair.outcome == "running" or (repair.open and repair.disruptive):
                reason = f"under repair by {repair.playbook}"
        (self._held.add if reason else self._held.discard)(name)
        if node := self._cluster.nodes.hosts.get(name):
            self._cluster.nodes.hold(node, HOLD, reason or None)

    def _running(self) -> list[Repair]:
        return [repair for repair in self.logbook.open.values() if repair.outcome == "running"]

    def _room(self) -> int:
        return max(self._policy.concurrency - len(self._running()), 0)

    def _record(self, incident: Incident, rung: Rung, now: float, outcome: Outcome) -> Repair:
        fault = incident.fault
        repair = Repair(
            0, incident.node, fault.name, fault.message, rung.playbook, rung.disruptive, now, now + rung.timeout
        )
        repair.verify, repair.cooldown, repair.clears, repair.outcome = rung.verify, rung.cooldown, rung.clears, outcome
        self.logbook.add(repair)
        return repair

    def _conclude(self, repair: Repair, outcome: Outcome) -> None:
        repair.outcome = outcome
        self.logbook.save(repair)

    def _event(self, kind: str, repair: Repair, message: str) -> None:
        self._cluster.events.add(kind, f"repair {repair.id}: {message}", node=repair.node)


def _plain(fault: Fault) -> Fault:
    """A file's name need not be text, and the database takes only text."""
    return replace(fault, name=printable(fault.name), message=printable(fault.message))


def _reporting(node: Node) -> bool:
    """What this run of the server has heard from the node is current."""
    return bool(node.session) and not node.record.silent and not node.record.agent_away
