"""Waiting jobs, kept so that a long queue costs the scheduler no more than a short one."""

import itertools
import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from operator import attrgetter

from .resources import Need

_BLOCK = 256
DAY = 86400
_ORDER, _LAST = attrgetter("order"), attrgetter("last")
Order = tuple[float, int, int]


@dataclass(eq=False, slots=True)
class Want:
    """A job that is free to start."""

    job: int
    user: str
    need: Need
    priority: int = 0
    time_limit: float = math.inf
    veto: Callable[[str], str | None] | None = None
    """Why a node will not do for this job in particular."""
    veto_kind: Hashable = None
    """Equal for jobs whose vetoes are."""
    rank: int = 0
    order: Order = field(init=False)
    kind: Hashable = field(init=False)
    """Names its lane. Time limits within a factor of two count as alike."""

    def __post_init__(self) -> None:
        self.order = -self.rank, -self.priority, self.job
        self.kind = self.user, self.need.shape, self.veto_kind, math.frexp(min(self.time_limit, 1e99))[1]

    @property
    def reach(self) -> float:
        """How long before a maintenance window it must start. One with no time limit waits only in the last day."""
        return self.time_limit if self.time_limit < math.inf else DAY


@dataclass(slots=True)
class _Block:
    wants: list[Want]
    last: Order
    """No want in it is later, and none in the next block is as early."""
    least_memory: float = 0
    """No want in it asks for less."""


@dataclass(eq=False)
class Lane:
    """One user's jobs that are alike but for their memory, in the order in which they are served."""

    kind: Hashable
    _blocks: list[_Block] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def add(self, want: Want) -> None:
        blocks = self._blocks
        if blocks and want.order <= blocks[-1].last:
            block = blocks[place := bisect_left(blocks, want.order, key=_LAST)]
            insort(block.wants, want, key=_ORDER)
            if len(block.wants) > 2 * _BLOCK:
                halves = block.wants[:_BLOCK], block.wants[_BLOCK:]
                blocks[place : place + 1] = (_Block(half, half[-1].order) for half in halves)
        elif blocks and len((block := blocks[-1]).wants) < _BLOCK:
            block.wants.append(want)
            block.last = want.order
        else:
            blocks.append(block := _Block([want], want.order))
        block.least_memory = min(block.least_memory, want.need.memory)

    def remove(self, want: Want) -> None:
        block = self._blocks[place := bisect_left(self._blocks, want.order, key=_LAST)]
        block.wants.remove(want)
        if not block.wants:
            del self._blocks[place]

    def shorter(self, than: Want, room: float) -> Want | None:
        """The next after `than` that needs no more than `room` seconds, if it is near."""
        for block in self._blocks[(place := bisect_right(self._blocks, than.order, key=_LAST)) : place + 2]:
            for want in block.wants[bisect_right(block.wants, than.order, key=_ORDER) :]:
                if want.reach <= room:
                    return want
        return None

    def first(self, after: Order = (-math.inf, 0, 0), memory: float = math.inf) -> Want | None:
        """The next that asks for at most that much memory."""
        for block in itertools.islice(self._blocks, bisect_right(self._blocks, after, key=_LAST), None):
            if block.least_memory <= memory:
                for want in itertools.islice(block.wants, bisect_right(block.wants, after, key=_ORDER), None):
                    if want.need.memory <= memory:
                        return want
                block.least_memory = min(want.need.memory for want in block.wants)
        return None
