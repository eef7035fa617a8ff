"""When an attempt's nodes may take their next step, and when a checkpoint counts. Pure.

All nodes freeze before any dumps. The snapshot is taken while they dump, and they are told to go on only after it.
A node that has thawed by itself answers with an error from then on, so a checkpoint in which every node has stored
its image is one in which every node was still frozen after the snapshot.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ....plugins.module_utils.messages.checkpoints import (
    SLOWEST_DUMP,
    STAGES,
    Image,
    Progress,
    RoundOrder,
    RoundProgress,
    Stage,
    Step,
)
from ....plugins.module_utils.units import format_duration


def stage_of(nodes: Sequence[Progress], *, volume_ready: bool, limit_settled: bool) -> Stage:
    """What all nodes should do now. `limit_settled` says that no checkpoint is owed at the time limit."""
    if not volume_ready:
        return "wait"
    done = min((node.done for node in nodes), key=STAGES.index)
    over = nodes[0].exit_code is not None or (nodes[0].at_limit and limit_settled)
    if done == "deliver" or (done == "run" and not over):
        return done
    return STAGES[STAGES.index(done) + 1]


@dataclass(frozen=True)
class Round:
    """One try at a checkpoint. Until the file server has reserved its directory, `step` is None."""

    name: str
    patience: float
    """How long a step may go without any progress."""
    deadline: float
    signal_wait: float = 0
    step: Step | None = None
    reserved: bool = False
    snapshotted: bool = False
    copied: int = 0
    began: float = 0
    beat: int = 0
    leaving: str = ""
    """Why the attempt ends with this checkpoint."""
    at_limit: bool = False
    disturbed: bool = False
    """The server was stalled or away meanwhile, so a failure says nothing about the job."""

    @property
    def order(self) -> RoundOrder | None:
        hold = bool(self.leaving or self.at_limit)
        return self.step and RoundOrder(self.name, self.step, self.name, self.patience, hold, self.beat)


@dataclass(frozen=True)
class Failed:
    reason: str
    transient: bool = False


@dataclass(frozen=True)
class Taken:
    images: list[Image]
    pause: float


def advance(now: Round, answers: Mapping[str, RoundProgress | None], time: float) -> Round | Failed | Taken:
    """The round after hearing each node's latest answer, by node name and in the order of their ranks."""
    ours = {node: answer for node, answer in answers.items() if answer and answer.name == now.name}
    for node, answer in ours.items():
        if answer.error:
            return Failed(f"{node}: {answer.error}", answer.transient)
    awaited = [node for node in answers if now.step and (node not in ours or ours[node].done != now.step)]
    if not now.reserved or (now.step == "dump" and not now.snapshotted):
        awaited.append("the file server")
    copying = max((answer.size for answer in ours.values()), default=0) / SLOWEST_DUMP
    if awaited:
        copied = sum(answer.copied for answer in ours.values())
        if copied > now.copied:
            return replace(now, copied=copied, deadline=time + now.patience)
        # A node tells the size before it copies memory ahead of the pause.
        extra = copying if now.step == "prepare" else 0
        if time > now.deadline + extra:
            waited = format_duration(now.patience + extra)
            return Failed(f"{', '.join(awaited[:5])} did not finish the step {now.step or 'reserve'} within {waited}")
        return now
    match now.step:
        case None:
            return replace(now, step="prepare", deadline=time + now.patience + now.signal_wait)
        case "prepare":
            patience = now.patience + copying
            return replace(now, step="freeze", patience=patience, deadline=time + patience)
        case "freeze":
            return replace(now, step="dump")
        case "dump":
            return replace(now, step="store", deadline=time + now.patience)
    images = [answer.image for answer in ours.values() if answer.image]
    if len(images) < len(answers):
        return Failed("a node stored no image")
    return Taken(images, max(answer.pause for answer in ours.values()))
