"""What becomes of a job when an attempt has ended. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass

from ....plugins.module_utils.messages.jobs import JobSpec, JobState
from .records import Ending

MAX_REFUSALS = 3
MAX_SICKENED = 2
"""A job that fails and leaves one node after another sick is more likely the cause than the victim."""
MAX_LOSSES = 10
MAX_AVOID = 300
PROMPT_TRIES, FIRST_PAUSE = 3, 5


@dataclass(frozen=True)
class Verdict:
    """`setback` names the count that goes up; `avoid` is how long the job keeps off the node that ended it."""

    state: JobState
    reason: str
    setback: str | None = None
    avoid: float = 0


def pause(losses: int) -> float:
    """How long to wait after that many losses. The first few are followed at once, so that a rescue is quick."""
    return 0 if losses <= PROMPT_TRIES else min(MAX_AVOID, FIRST_PAUSE << min(losses - PROMPT_TRIES - 1, 10))


def requeue(setbacks: Mapping[str, int]) -> Verdict:
    """For a job that has asked to start again. One that keeps asking waits longer."""
    return Verdict("pending", "it asked to be requeued", "requeued", min(pause(setbacks.get("requeued", 0) + 1), 120))


def judge(spec: JobSpec, ending: Ending, setbacks: Mapping[str, int], suitable_nodes: int) -> Verdict:
    """Only a failure that is the job's own costs it a retry."""
    said = f"{ending.node}: {ending.reason}" if ending.node else ending.reason
    match ending.outcome:
        case "timeout":
            return Verdict("timeout", ending.reason)
        case "suspended":
            return Verdict("suspended", ending.reason)
        case "stopped":
            return Verdict("pending", ending.reason)
        case "declined":
            return Verdict("pending", said, "declined", min(MAX_AVOID, 2 ** min(setbacks.get("declined", 0), 10)))
        case "refused" if setbacks.get("refused", 0) + 1 < min(MAX_REFUSALS, suitable_nodes - spec.nodes + 1):
            return Verdict("pending", said, "refused", 10)
        case "refused":
            return Verdict("failed", said)
        case "lost" if not spec.requeue:
            return Verdict("failed", f"{said}; it asked not to be started again")
        case "lost" if ending.exit_code is None:
            if spec.checkpoint or setbacks.get("lost", 0) < MAX_LOSSES:
                return Verdict("pending", said, "lost", 0 if spec.checkpoint else pause(setbacks.get("lost", 0) + 1))
            return Verdict("failed", f"{said}; it has lost its node {MAX_LOSSES + 1} times")
        case "lost" if setbacks.get("sickened", 0) < MAX_SICKENED:
            return Verdict("pending", said, "sickened", 1)
    if ending.exit_code == 0:
        return Verdict("completed", "")
    reason = ending.reason or f"it exited with status {ending.exit_code}"
    if setbacks.get("failed", 0) < spec.retries:
        return Verdict("pending", reason, "failed", 1)
    return Verdict("failed", reason)
