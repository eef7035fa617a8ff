"""Whether the jobs that a job waits for have done what it asks. Pure."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

from ....plugins.module_utils.messages.jobs import LIVE_STATES, Condition


def weigh(condition: Condition, states: Collection[str]) -> Literal["met", "open", "never"]:
    """`states` are those found among the awaited job, or the tasks of the awaited array."""
    if condition == "after":
        return "open" if "pending" in states else "met"
    failed = any(state not in (*LIVE_STATES, "completed") for state in states)
    if condition == "afterok" and failed:
        return "never"
    if any(state in LIVE_STATES for state in states):
        return "open"
    return "never" if condition == "afternotok" and not failed else "met"
