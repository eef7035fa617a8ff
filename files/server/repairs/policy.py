"""The decisions of remediation, as pure functions of the records, the node and the time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from ....plugins.module_utils.messages.health import Fault
from ....plugins.module_utils.units import format_duration
from ...common.ladders import DOWN, MEND_NOTHING, POWER, Policy, Rung

DAY = 86400.0
IN_A_STORM = "paused: many nodes fell silent or sick together"
Outcome = Literal[
    "running",
    "verifying",
    "repaired",
    "fenced",
    "collected",
    "ineffective",
    "failed",
    "timeout",
    "interrupted",
    "observed",
]


@dataclass(frozen=True)
class Incident:
    """One fault on one node, from its first report until its check passes."""

    node: str
    fault: Fault
    opened: float
    tries: int = 0
    not_before: float = 0.0
    held: str = ""
    """Why it is left to a person."""
    observed: bool = False
    released: float = 0.0
    """When an operator said to try again. That outranks the breaker, and the limits count from then."""


@dataclass(frozen=True)
class Repair:
    """One run of a playbook. `deadline` ends the wait for the playbook, and then the wait for the check.

    `started` and `ended` are dates. The limits go by `counted_from`, on the steady clock.
    """

    id: int
    node: str
    fault: str
    cause: str
    playbook: str
    disruptive: bool
    started: float
    deadline: float
    verify: float = 0.0
    cooldown: float = 0.0
    clears: bool = False
    outcome: Outcome = "running"
    ended: float | None = None
    """When the playbook ended."""
    detail: str = ""
    counted_from: float = 0.0

    @property
    def open(self) -> bool:
        return self.outcome in ("running", "verifying")


@dataclass(frozen=True)
class NodeView:
    """What the policy knows of a node. `repairs` are those of the last day."""

    up: bool = True
    swept: bool = True
    drained: bool = False
    observing: bool = False
    jobs: int = 0
    repairs: Sequence[Repair] = ()
    recovering: bool = False
    """The check behind the incident passes again."""


@dataclass(frozen=True)
class Decision:
    """`rung` comes with `run` and `observe`, and with `drain`, which holds the node until its jobs have ended."""

    action: Literal["wait", "drain", "run", "observe", "hold"]
    reason: str
    rung: Rung | None = None


def decide(
    policy: Policy, incident: Incident, node: NodeView, now: float, pause: str = "", storm: bool = False
) -> Decision:
    """What to do about one incident now.

    `pause` says why no repair of this fault may start anywhere. In a storm only gentle repairs go on.
    """
    down = incident.fault.kind == DOWN
    if incident.held:
        return Decision("wait", f"held for a person: {incident.held}")
    if reason := _obstacle(incident, node, pause):
        return Decision("wait", reason)
    ladder = policy.ladder_for(incident.fault.name, incident.fault.kind)
    # The first wait lets a fault that is hitting many nodes trip the breaker, and a passing one pass.
    delay = policy.down_delay if down else policy.delay if ladder else policy.verify
    if now < incident.opened + delay:
        return Decision("wait", "waiting to see whether it lasts")
    rung = _rung_after(ladder, incident.tries)
    if policy.observe or node.observing:
        return Decision("observe" if rung and not incident.observed else "wait", "observe mode: nothing is run", rung)
    if storm and (rung is None or rung.disruptive or down):
        return Decision("wait", IN_A_STORM)
    if rung is None:
        return Decision("hold", unrepairable(ladder) or f"{', '.join(_mending(ladder))} did not help")
    if now < incident.not_before:
        return Decision(
            "wait", f"cooling down; {rung.playbook} is next in {format_duration(incident.not_before - now)}"
        )
    if reason := _over_limit(policy, rung, node.repairs, since=max(now - DAY, incident.released)):
        return Decision("hold", reason)
    if rung.disruptive and node.jobs and not (down and rung.playbook in POWER):
        return Decision("drain", f"{rung.playbook} waits for {node.jobs} running job(s) to end", rung)
    return Decision("run", f"{rung.playbook} is due", rung)


def unrepairable(ladder: list[Rung]) -> str:
    """Why the ladder will not lift its fault, if none of its steps is meant to."""
    if _mending(ladder):
        return ""
    only = ", ".join(dict.fromkeys(rung.playbook for rung in ladder))
    return f"the policy has no repair for it{f', only {only}' if only else ''}"


def _mending(ladder: list[Rung]) -> list[str]:
    return list(dict.fromkeys(rung.playbook for rung in ladder if rung.playbook not in MEND_NOTHING))


def breaker_open(policy: Policy, was_open: bool, opened: Collection[float], nodes: int, now: float) -> bool:
    """Whether one fault, which began at these times, is on too many nodes to be their own.

    It trips on faults that came together, and stays tripped until enough of them have gone.
    """
    count = len(opened) if was_open else sum(now - time <= policy.breaker_window for time in opened)
    return count >= max(policy.breaker_nodes, policy.breaker_share * nodes)


def _obstacle(incident: Incident, node: NodeView, pause: str) -> str:
    for repair in node.repairs:
        if repair.outcome == "running":
            return f"{repair.playbook} is running"
        if repair.open and (repair.disruptive or repair.fault == incident.fault.name):
            return f"waiting for the check to pass after {repair.playbook}"
    if node.drained:
        return "an operator has drained the node, or it is in a maintenance window"
    if pause:
        return pause
    if incident.fault.kind == DOWN:
        return "the node is reporting again" if node.up else ""
    if not (node.up and node.swept):
        return "waiting for the node to report"
    return "its check passes again" if node.recovering else ""


def _rung_after(ladder: list[Rung], tries: int) -> Rung | None:
    for rung in ladder:
        if tries < rung.attempts:
            return rung
        tries -= rung.attempts
    return None


def _over_limit(policy: Policy, rung: Rung, repairs: Sequence[Repair], since: float) -> str:
    recent = [repair for repair in repairs if repair.counted_from > since and repair.outcome != "observed"]
    if len(recent) >= policy.daily_limit:
        return f"the node has had {len(recent)} repairs in a day"
    disruptive = sum(repair.disruptive for repair in recent)
    if rung.disruptive and disruptive >= policy.daily_disruptive_limit:
        return f"the node has had {disruptive} disruptive repairs in a day"
    return ""
