"""The gate: turns the outcomes of one check into a fault, and back. Pure."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Optional

from ..messages.health import Fault
from ..units import format_duration
from .base import Check

BOUNCE_WINDOW = 600.0


@dataclass(frozen=True)
class Gate:
    """What the gate remembers of one check."""

    fault: Optional[Fault] = None
    failures: int = 0
    """Since the check last passed often enough in a row."""
    passes: int = 0
    """In a row, up to the number needed."""
    bounces: list[float] = field(default_factory=list)
    """When it lately went from passing to gating."""
    proven: bool = False
    """It has passed since the agent started. Until then one failure gates."""


def on_pass(gate: Gate, check: Check) -> Gate:
    """The gate after a pass or a warning."""
    if gate.passes >= check.passes and gate.proven and (gate.fault is None or gate.fault.held):
        return gate
    passes = min(gate.passes + 1, check.passes)
    if passes < check.passes:
        return replace(gate, passes=passes, proven=True)
    fault = gate.fault if gate.fault and gate.fault.held else None
    return replace(gate, fault=fault, failures=0, passes=passes, proven=True)


def on_fail(gate: Gate, check: Check, fault: Fault, now: float) -> Gate:
    """The gate after a failure, which `fault` describes."""
    failures = min(gate.failures + 1, check.failures)
    if failures < check.failures and gate.proven and not gate.fault and not fault.held:
        return replace(gate, failures=failures, passes=0)
    bounces = gate.bounces
    # A disk that users fill again and again is not failing.
    counts = not fault.users_doing
    if counts and (gate.passes or not gate.fault):
        bounces = [*(moment for moment in bounces if 0 <= now - moment < BOUNCE_WINDOW), now][-check.bounces :]
    if counts and len(bounces) >= check.bounces:
        note = f"held, because it keeps bouncing: {len(bounces)} times in {format_duration(BOUNCE_WINDOW)}"
        fault = replace(fault, message=f"{fault.message} ({note})", held=True)
    elif gate.fault and gate.fault.held and not fault.held:
        fault = gate.fault
    return replace(gate, fault=fault, failures=failures, passes=0, bounces=bounces)


def on_clear(gate: Gate, check: Check) -> Gate:
    """The gate after an operator's `clear`: the hold and the history go, and the next pass lifts the fault."""
    fault = replace(gate.fault, held=False) if gate.fault else None
    return replace(gate, fault=fault, failures=0, passes=check.passes - 1, bounces=[])
