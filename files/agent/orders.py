"""Reads the server's answer to a poll. The server may be newer, so what cannot be read spoils nothing else."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from typing import Any, Optional

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.messages.checkpoints import STAGES, STEPS, Instruction, StorageRequest
from ...plugins.module_utils.records import build
from ..common.messages.agent import AttemptOrder, Orders
from ..common.messages.maintenance import Reservation
from ..common.messages.slurm import Rescue
from ..common.messages.tails import TailRequest

log = logging.getLogger(__name__)


@dataclass
class SlurmNotice:
    """Why the server wants the node drained in Slurm, if it does."""

    closed: str = ""
    reservations: list[Reservation] = field(default_factory=list)
    """Those that the node's maintenance windows need."""
    look_every: float = 600
    """Seconds between two looks for those of admins. It grows with the cluster, to spare the controller."""
    downs: float = 0
    """Changes when a witness has set the node DOWN."""
    expected_boot: str = ""
    """The id of a boot that a repair has caused."""


@dataclass
class Notices:
    """What the server tells the agent's services."""

    clear: dict[str, str] = field(default_factory=dict)
    """The token of each order to clear a fault, by the fault's name."""
    slurm: Optional[SlurmNotice] = None
    slurm_questions: dict[str, int] = field(default_factory=dict)
    """The jobs to ask Slurm about, by the token for each answer."""
    slurm_rescues: dict[str, Rescue] = field(default_factory=dict)
    """By the silent host."""
    storage: dict[str, StorageRequest] = field(default_factory=dict)
    tails: dict[str, TailRequest] = field(default_factory=dict)
    test_jobs: Optional[str] = None
    """The version of the test jobs."""


def read_orders(answer: object) -> tuple[Orders, Notices, dict[tuple[int, int], str]]:
    """The orders that this release understands, the notices, and why each other attempt's order was left out."""
    whole = build(dict[str, Any], answer)
    orders, notices, unknown = build(Orders, {**whole, "attempts": []}, strict=False), Notices(), {}
    for data in build(list[dict[str, Any]], whole.get("attempts", [])):
        job, attempt = build(tuple[int, int], [data.get("job"), data.get("attempt")])
        try:
            orders.attempts.append(_read_order(data))
        except NodemendError as error:
            if data.get("want") == "stop":
                orders.attempts.append(AttemptOrder(job, attempt, "stop"))
            else:
                unknown[job, attempt] = f"the agent is too old for the server's order ({error!s:.200}); upgrade it"
    for name in orders.notices.keys() & vars(notices).keys():
        try:
            setattr(notices, name, getattr(build(Notices, {name: orders.notices[name]}, strict=False), name))
        except NodemendError as error:
            log.warning("ignoring a notice of the server: %s", error)
    return orders, notices, unknown


def _read_order(data: object) -> AttemptOrder:
    order = build(AttemptOrder, data, strict=False)
    instruction = build(Instruction, order.checkpoint, "checkpoint", strict=False)
    step = instruction.round.step if instruction.round else STEPS[0]
    for word, known in ((order.want, ("prepare", "run", "stop")), (instruction.stage, STAGES), (step, STEPS)):
        if word not in known:
            raise NodemendError(f"{word!r} is not known")
    return order
