"""Follows the nodes' faults, asks the policy, and carries its decisions out.

Nothing is queued: a repair is decided at the moment that the runner asks for one, from the node as it is then.
"""

from collections.abc import MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any

from ....plugins.module_utils.messages.health import Fault
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_duration
from ...common.ladders import DOWN, MEND_NOTHING, POWER, Policy, Rung
from ...common.messages.repairs import RepairOrder, RepairResult
from ..clock import Clock
from ..events.log import Events
from ..jobs.attempts import Attempts
from ..jobs.table import Jobs
from ..nodes.clearing import Clearing
from ..nodes.records import Node
from ..nodes.storm import Storm
from ..nodes.table import Nodes
from ..store.sql import indexable
from ..waiters import Waiters
from .brakes import Brakes
from .logbook import Logbook
from .policy import IN_A_STORM, Decision, Incident, NodeView, Outcome, Repair, decide, unrepairable

HOLD = "repairs"
RUNNER_PATIENCE = 60.0
_INCIDENTS_PER_SECOND = 2000
_SILENCE = Fault(DOWN, DOWN, "it has stopped reporting")


@dataclass
class Remediation:
    policy: Policy
    clock: Clock
    events: Events
    nodes: Nodes
    storm: Storm
    clearing: Clearing
    jobs: Jobs
    attempts: Attempts
    logbook: Logbook
    brakes: Brakes
    runner: MutableMapping[str, str]
    """The one that has the repairs that are running. No other gets any until they have ended or their time is up."""
    due: Waiters = field(default_factory=Waiters)
    runner_missed: bool = False
    _runner_seen: float = 0
    _next_review: float = 0
    _held: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for name in self.logbook.incidents.keys() - self.nodes.hosts.keys():
            self._forget(name)

    def describe(self, incident: Incident) -> dict[str, Any]:
        """An open incident, with what happens next and why. `retry` says whether a retry would start a playbook."""
        now, (obstacle, why) = self.clock.now(), self.obstacle(incident)
        afresh = Incident(incident.node, incident.fault, opened=0, released=now)
        return {
            "node": incident.node,
            "fault": incident.fault.name,
            "cause": incident.fault.message,
            "since": self.clock.date(incident.opened),
            "tries": incident.tries,
            "held": bool(incident.held),
            "status": why if obstacle in ("unrepairable", "runner") else self._decide(incident, now).reason,
            "obstacle": obstacle or None,
            "retry": obstacle in ("held", "breaker") and self._would_mend(afresh, now),
        }

    def obstacle(self, incident: Incident) -> tuple[str, str]:
        """The kind of thing that keeps every repair of the incident from coming by itself, and what it is."""
        node, name = self.nodes.hosts[incident.node], incident.fault.name
        ladder = self.policy.ladder_for(name, incident.fault.kind)
        if incident.held:
            return "held", incident.held
        if self.policy.observe or (node.record.status and node.record.status.observing):
            return "observed", "observe mode repairs nothing"
        if self._recovering(incident) or (name == DOWN and not node.lost):
            return "", ""
        if why := unrepairable(ladder):
            return "unrepairable", why
        if any(each.open and each.fault == name for each in self.logbook.recent[node.name].values()):
            return "", ""
        if node.drained:
            return "drained", "a drained node is not repaired"
        if name in self.brakes.tripped and not incident.released:
            return "breaker", "its repairs are paused while so many have it"
        if self.brakes.paused:
            return "paused", f"repairs are paused by {self.brakes.paused}"
        if self.storm.members and self._decide(replace(incident, opened=0), self.clock.now()).reason == IN_A_STORM:
            return "storm", IN_A_STORM
        if name != DOWN and not _reporting(node):
            return "absent", "its node is not reporting"
        return ("runner", "nodemend-runner is not asking for repairs") if self.runner_missed else ("", "")

    def _would_mend(self, incident: Incident, now: float) -> bool:
        ladder = self.policy.ladder_for(incident.fault.name, incident.fault.kind)
        return not unrepairable(ladder) and self._decide(incident, now).action in ("run", "drain")

    def incidents(self) -> list[dict[str, Any]]:
        """All that are open."""
        return list(map(self.describe, self.logbook.all_incidents()))

    def retry(self, node: Node) -> bool:
        """Start the node's ladders again from their first step. False if it has no fault."""
        incidents = list(self.logbook.incidents.get(node.name, {}).values())
        for old in incidents:
            self.logbook.save_incident(Incident(old.node, old.fault, old.opened, released=self.clock.now()))
        return bool(incidents)

    def take_back(self, known: set[int], runner: str) -> None:
        """Undo the repairs that never reached the runner."""
        for repair in self._running() if self._may_repair(runner) else ():
            if repair.id not in known:
                self.logbook.strike(repair)
                if incident := self.logbook.incident_of(repair):
                    self.logbook.save_incident(incident, tries=max(incident.tries - 1, 0))
                self._follow_name(repair.node)

    def dispatch(self, runner: str) -> list[RepairOrder]:
        """Start what is due, as far as there is room."""
        now = self._runner_seen = self.clock.now()
        self.runner_missed = False
        self._weigh(now)
        room, orders = self._room() if self._may_repair(runner) else 0, list[RepairOrder]()
        for incident in self.logbook.all_incidents():
            if len(orders) >= room:
                break
            decision = self._decide(incident, now)
            if decision.action == "run" and (rung := decision.rung):
                self.runner[""] = runner
                repair = self._record(incident, rung, now, "running")
                self.logbook.save_incident(incident, tries=incident.tries + 1)
                self._event("repair_started", repair, f"{rung.playbook} has started for {repair.fault}")
                self._hold(incident.node, "")
                orders.append(
                    RepairOrder(repair.id, repair.node, rung.ladder, rung.index, rung.playbook, incident.fault)
                )
        return orders

    def confirm(self, number: int, runner: str, seconds: float) -> bool:
        """Whether the repair is still the runner's to begin. If so, its node is held for that long from now."""
        repair = self.logbook.open.get(number)
        if repair is None or repair.outcome != "running" or not self._may_repair(runner):
            return False
        self.logbook.update(repair, deadline=max(repair.deadline, self.clock.now() + seconds))
        return True

    def _may_repair(self, runner: str) -> bool:
        return self.runner.get("", runner) == runner or not self._running()

    def finish(self, result: RepairResult) -> None:
        """Take in how a playbook ended. A repeat changes nothing, nor does a result that was given up on."""
        repair = self.logbook.open.get(result.id)
        if repair is None or repair.outcome != "running":
            return
        now, playbook, detail = self.clock.now(), repair.playbook, printable(result.detail)
        outcome = MEND_NOTHING.get(playbook, "verifying") if result.status == "ok" else result.status
        self.logbook.update(
            repair, outcome=outcome, ended=self.clock.date(), deadline=now + repair.verify, detail=detail
        )
        self.logbook.keep_output(repair, result.output)
        node, incident = self.nodes.hosts.get(repair.node), self.logbook.incident_of(repair)
        if incident:
            self.logbook.save_incident(incident, not_before=now + repair.cooldown)
        if result.status != "ok":
            self._event("repair_failed", repair, f"{playbook} for {repair.fault}: {detail}")
        elif node:
            # The node has been held since the order went out, so no job can have started there after the power went.
            if playbook in POWER and node.record.silent:
                self.attempts.fence(node, "its BMC read back that the power was off")
            if repair.clears and incident and incident.fault.held:
                self.clearing.clear(node, repair.fault)
        self._follow_name(repair.node)
        self._next_review = 0

    def _follow_name(self, name: str) -> None:
        if node := self.nodes.hosts.get(name):
            self.nodes.touch(node)

    def follow(self, node: Node) -> None:
        """Open an incident for each new fault, and close those whose check passes."""
        if HOLD in node.record.holds:
            self._held.add(node.name)
        if not node.compute or (status := node.record.status) is None:
            self._forget(node.name)
            return
        found = map(_plain, status.health.faults)
        faults = {fault.name: fault for fault in found if fault.kind != DOWN and not fault.jobs}
        if node.lost:
            faults[DOWN] = _SILENCE
        known = self.logbook.incidents.get(node.name, {})
        for name, fault in faults.items():
            if name not in known:
                self.logbook.save_incident(Incident(node.name, fault, self.clock.now()))
            elif known[name].fault != fault:
                self.logbook.save_incident(known[name], fault=fault)
        if _reporting(node) and status.health.swept:
            gone = [incident for name, incident in known.items() if name not in faults]
            for incident in gone:
                self._close(incident)
            if gone and node.name in self._held:
                self._hold(node.name, "")

    def _close(self, incident: Incident) -> None:
        repairs = [
            each
            for each in self.logbook.recent[incident.node].values()
            if each.open and each.fault == incident.fault.name
        ]
        if any(repair.outcome == "running" for repair in repairs):
            return
        self.logbook.close_incident(incident)
        lasted = format_duration(self.clock.now() - incident.opened)
        for repair in repairs:
            self.logbook.update(repair, outcome="repaired")
            self._event("repaired", repair, f"{repair.playbook} repaired {repair.fault}, {lasted} after it was seen")

    def _forget(self, name: str) -> None:
        for incident in list(self.logbook.incidents.get(name, {}).values()):
            self.logbook.close_incident(incident)

    def tick(self) -> None:
        if (now := self.clock.now()) >= self._next_review:
            self._time_out(now)
            self._weigh(now)
            self._review(incidents := self.logbook.all_incidents(), now)
            self._next_review = now + len(incidents) / _INCIDENTS_PER_SECOND

    def _weigh(self, now: float) -> None:
        # When a crowd recovers, its last nodes are usually about to follow.
        for incident in self.brakes.weigh(self.logbook.all_incidents(), now):
            self.logbook.save_incident(incident, not_before=max(incident.not_before, now + self.policy.cooldown))

    def _time_out(self, now: float) -> None:
        # After a restart, the runner and the nodes first get time to say what happened meanwhile.
        for repair in [each for each in self.logbook.open.values() if now >= each.deadline]:
            if repair.outcome == "running":
                if now >= max(repair.deadline, self.clock.started) + RUNNER_PATIENCE:
                    self.finish(RepairResult(repair.id, "interrupted", "the runner did not say how it ended"))
            elif now >= self.clock.started + repair.verify and not self._recovering(self.logbook.incident_of(repair)):
                self.logbook.update(repair, outcome="ineffective")
                self._event("repair_failed", repair, f"{repair.playbook} succeeded, but {repair.fault} is still there")

    def _review(self, incidents: list[Incident], now: float) -> None:
        draining, due = {}, False
        for incident in incidents:
            decision = self._decide(incident, now)
            if decision.action == "hold":
                self.logbook.save_incident(incident, held=decision.reason)
                message = f"{incident.fault.name}: {incident.fault.message}; held for a person: {decision.reason}"
                self.events.add("held", message, node=incident.node)
            elif decision.action == "observe" and decision.rung:
                self.logbook.save_incident(incident, observed=True)
                repair = self._record(incident, decision.rung, now, "observed")
                self._event("repair_observed", repair, f"{repair.playbook} would be run for {repair.fault}")
            elif decision.action == "drain":
                draining[incident.node] = decision.reason
            due |= decision.action == "run"
        for name in sorted(self._held | draining.keys()):
            self._hold(name, draining.get(name, ""))
        if due and self._room():
            self.due.wake(None)
            if now - max(self._runner_seen, self.clock.started) > RUNNER_PATIENCE and not self.runner_missed:
                self.runner_missed = True
                self.events.add("alert", "repairs are due, but nodemend-runner is not asking for them")

    def _decide(self, incident: Incident, now: float) -> Decision:
        node = self.nodes.hosts[incident.node]
        status = node.record.status
        assert status
        view = NodeView(
            up=_reporting(node),
            swept=status.health.swept,
            drained=node.drained,
            observing=status.observing,
            jobs=len(self.jobs.on(node.name)) + len(status.foreign_jobs),
            repairs=list(self.logbook.recent[node.name].values()),
            recovering=self._recovering(incident),
        )
        pause = self.brakes.why(incident)
        if incident.fault.kind == DOWN and not pause:
            if not node.lost:
                pause = "the node has been heard from"
            elif now - self.clock.started < self.policy.down_delay:
                pause = "the server has just started, and the node may yet report"
        return decide(self.policy, incident, view, now, pause, storm=bool(self.storm.members))

    def _recovering(self, incident: Incident | None) -> bool:
        """Its check passes, and the fault only awaits more passes or the test job."""
        if incident is None or incident.fault.held:
            return False
        node = self.nodes.hosts[incident.node]
        results = node.checks if _reporting(node) else []
        return any(each.name == incident.fault.name and each.status in ("pass", "warn") for each in results)

    def _hold(self, name: str, reason: str) -> None:
        """Keep jobs off a node for `reason`, or while it is under repair."""
        for repair in self.logbook.recent[name].values():
            if repair.outcome == "running" or (repair.open and repair.disruptive):
                reason = f"under repair by {repair.playbook}"
        (self._held.add if reason else self._held.discard)(name)
        if node := self.nodes.hosts.get(name):
            self.nodes.hold(node, HOLD, reason)

    def _running(self) -> list[Repair]:
        return [repair for repair in self.logbook.open.values() if repair.outcome == "running"]

    def _room(self) -> int:
        return max(self.policy.concurrency - len(self._running()), 0)

    def _record(self, incident: Incident, rung: Rung, now: float, outcome: Outcome) -> Repair:
        what = (incident.node, incident.fault.name, incident.fault.message, rung.playbook, rung.disruptive)
        times = (self.clock.date(), now + rung.timeout, rung.verify, rung.cooldown)
        return self.logbook.add(Repair(0, *what, *times, rung.clears, outcome, counted_from=now))

    def _event(self, kind: str, repair: Repair, message: str) -> None:
        self.events.add(kind, f"repair {repair.id}: {message}", node=repair.node)


def _plain(fault: Fault) -> Fault:
    """A file's name need not be text, and the database takes only text."""
    return replace(fault, name=indexable(fault.name), message=printable(fault.message))


def _reporting(node: Node) -> bool:
    """What this run of the server has heard from the node is current."""
    return bool(node.session.id) and not node.record.silent and not node.record.agent_away
