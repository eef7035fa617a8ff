"""What to tell Slurm, given what it shows of the node and why the node should take no jobs. Pure.

Slurm keeps one reason per node. Ours carry a mark, so the reason itself says whose the drain is, over any restart.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from ....plugins.module_utils.text import printable
from .control import SlurmNode

MARK = "nodemend:"
DOWN_REASON = f"{MARK} silent, so its jobs were requeued"
_REBOOTED = "Node unexpectedly rebooted"
MAX_REASON = 300
_OUT_OF_SERVICE = {"DOWN", "DRAIN", "FAIL", "FUTURE"}
_REBOOTING = {"REBOOT", "REBOOT_REQUESTED", "REBOOT_ISSUED"}


class Step(NamedTuple):
    """What to do in Slurm. `wait` means nothing now, but the node must be looked at again."""

    action: Literal["drain", "resume", "wait", "rest"]
    reason: str = ""


def plan(node: SlurmNode, why: str, our_boot: bool = False) -> Step:
    """The next step. With no `why`, the node is fit for jobs. `our_boot` says that a repair has rebooted it."""
    closed = bool(node.flags & _OUT_OF_SERVICE)
    # A reason can linger after a resume, so it marks as ours only the state that we give with it.
    drained = "DRAIN" in node.flags and node.reason.startswith(MARK)
    down = "DOWN" in node.flags and (node.reason == DOWN_REASON or (our_boot and node.reason == _REBOOTED))
    if closed and not (drained or down):
        # Draining would replace the admin's reason with ours, and we would later lift it.
        return Step("wait" if why else "rest")
    if why:
        # scontrol takes quotes off the ends of a reason.
        reason = f"{MARK} {printable(why)}"[:MAX_REASON].rstrip("\"' ")
        return Step("wait") if "DRAIN" in node.flags and _gist(reason) == _gist(node.reason) else Step("drain", reason)
    if not closed:
        return Step("rest")
    # Resuming would cancel the reboot.
    return Step("wait" if node.flags & _REBOOTING else "resume")


def _gist(reason: str) -> str:
    """The reason without its figures, which move at every sweep and are not worth a call to the controller."""
    return re.sub(r"[\d.\s]+", "", reason)[: MAX_REASON // 2]
