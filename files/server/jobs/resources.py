"""What a job needs, what a node has, and how it is shared out."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ....plugins.module_utils.units import format_size
from ...common.messages.agent import Capacity
from ..nodes.records import natural_order


@dataclass(frozen=True)
class Need:
    """Slots, memory and GPUs count per node."""

    nodes: int = 1
    slots: int = 1
    memory: int = 0
    gpus: int = 0
    exclusive: bool = False
    labels: frozenset[str] = frozenset()
    only: frozenset[str] | None = None
    never: frozenset[str] = frozenset()
    shared_storage: bool = True

    @functools.cached_property
    def shape(self) -> Need:
        """All of it but the memory."""
        return replace(self, memory=0)

    def __str__(self) -> str:
        parts = ["all slots" if self.exclusive else f"{self.slots} slot{'s' * (self.slots > 1)}"]
        parts += [f"{format_size(self.memory)} of memory"] if self.memory else []
        parts += [f"{self.gpus} GPU{'s' * (self.gpus > 1)}"] if self.gpus else []
        return " and ".join(parts) + (f" on each of {self.nodes} nodes" if self.nodes > 1 else "")


@dataclass
class Share:
    """The part of a node that one job holds, and when its time limit ends."""

    slots: list[int]
    gpus: list[int]
    memory: int
    ends: float = math.inf


@dataclass(eq=False)
class Host:
    """A node as the scheduler sees it."""

    name: str
    capacity: Capacity
    usable: bool = False
    """By its record, it may take jobs."""
    listening: bool = True
    """Its agent is asking for work."""
    closes: float = math.inf
    """When its next maintenance window begins."""
    closes_for: str = ""
    shares: dict[int, Share] = field(default_factory=dict)
    known_room: dict[tuple[int, ...], float] = field(default_factory=dict)
    """What `room_at` has worked out. The scheduler clears it at each change."""
    _slots: set[int] = field(default_factory=set)
    _gpus: set[int] = field(default_factory=set)
    _memory: int = 0

    @property
    def free_slots(self) -> int:
        """Negative if the node has shrunk under its jobs."""
        return self.capacity.slots - len(self._slots)

    @property
    def free_memory(self) -> int:
        return max(self.capacity.memory - self._memory, 0)

    @functools.cached_property
    def order(self) -> str:
        return natural_order(self.name)

    def could_hold(self, need: Need) -> bool:
        """Whether its part of the job would fit here if the node were idle and well."""
        has = self.capacity
        return (
            need.slots <= has.slots
            and need.memory <= has.memory
            and need.gpus <= has.gpus
            and has.scheduler == "builtin"
            and (has.shared_storage or not need.shared_storage)
            and (need.only is None or self.name in need.only)
            and self.name not in need.never
            and need.labels.issubset(has.labels)
        )

    def has_room(self, need: Need, without: Collection[int] = ()) -> bool:
        """Whether enough is free, or would be if the jobs in `without` had gone."""
        slots, gpus, memory = self.free_slots, self.capacity.gpus - len(self._gpus), self.capacity.memory - self._memory
        for job in without:
            if share := self.shares.get(job):
                slots, gpus, memory = slots + len(share.slots), gpus + len(share.gpus), memory + share.memory
        return self._slots_for(need) <= slots and need.gpus <= max(gpus, 0) and need.memory <= max(memory, 0)

    def room_at(self, need: Need, now: float) -> float:
        """When there is room at the latest, by the time limits of the jobs here."""
        if (key := (need.slots, need.gpus, need.memory, need.exclusive)) not in self.known_room:
            gone: list[int] = []
            latest = -math.inf
            for job, share in sorted(self.shares.items(), key=lambda item: item[1].ends):
                if self.has_room(need, gone):
                    break
                gone.append(job)
                latest = share.ends
            self.known_room[key] = latest
        return max(now, self.known_room[key])

    def carve(self, need: Need, ends: float) -> Share:
        """The lowest free slots and GPUs."""
        return Share(_lowest(self._slots_for(need), self._slots), _lowest(need.gpus, self._gpus), need.memory, ends)

    def take(self, job: int, share: Share) -> None:
        """The job holds the share from now on."""
        self.shares[job] = share
        self._slots.update(share.slots)
        self._gpus.update(share.gpus)
        self._memory += share.memory

    def give_back(self, job: int) -> None:
        """The job holds nothing here any more."""
        if share := self.shares.pop(job, None):
            self._slots.difference_update(share.slots)
            self._gpus.difference_update(share.gpus)
            self._memory -= share.memory

    def _slots_for(self, need: Need) -> int:
        return self.capacity.slots if need.exclusive else need.slots


def _lowest(count: int, taken: set[int]) -> list[int]:
    return list(itertools.islice(itertools.filterfalse(taken.__contains__, itertools.count()), count))
