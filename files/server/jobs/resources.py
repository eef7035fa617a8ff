"""What a job needs, what a node has, and how it is shared out."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from operator import attrgetter

from ....plugins.module_utils.units import format_size
from ...common.messages.agent import Capacity
from ..nodes.records import natural_order


@dataclass(frozen=True)
class Pool:
    """One of a job's alternatives: a queue's nodes, or those with some labels."""

    queue: str | None
    labels: frozenset[str]
    only: frozenset[str] | None
    max_time: float | None = None

    def has(self, host: Host) -> bool:
        return (self.only is None or host.name in self.only) and self.labels.issubset(host.capacity.labels)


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
    label_choices: frozenset[frozenset[str]] = frozenset()
    pools: tuple[Pool, ...] = ()
    """If there are any, all the job's nodes come from one."""
    exclusive_user: bool = False
    all_gpus: bool = False
    """With `exclusive`: it gets the node's GPUs too."""

    def pick(self, hosts: Iterable[Host], count: int = 0) -> list[Host]:
        """The first `count` that can be in the job together, by default enough for it; or the most that can."""
        count = count or self.nodes
        if not self.pools:
            return list(itertools.islice(hosts, count))
        found: dict[Pool, list[Host]] = {pool: [] for pool in self.pools}
        for host in hosts:
            for pool, members in found.items():
                members += [host] * pool.has(host)
                if len(members) == count:
                    return members
        return max(found.values(), key=len)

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
    user: str = ""
    exclusive_user: bool = False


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
    free_slots: int = 0
    """Negative if the node has shrunk under its jobs."""
    free_memory: int = 0
    _slots: set[int] = field(default_factory=set)
    _gpus: set[int] = field(default_factory=set)
    _memory: int = 0
    _kept_for_user: int = 0

    def __post_init__(self) -> None:
        self.resize(self.capacity)

    def resize(self, capacity: Capacity) -> None:
        """The node offers this from now on. What is free is kept counted, since each pass reads it for every host."""
        self.capacity = capacity
        self.free_slots, self.free_memory = capacity.slots - len(self._slots), max(capacity.memory - self._memory, 0)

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
            and (not need.label_choices or any(choice.issubset(has.labels) for choice in need.label_choices))
            and (not need.pools or any(pool.has(self) for pool in need.pools))
        )

    def admits(self, need: Need, user: str, without: Collection[int] = ()) -> bool:
        """Whether neither this job nor one that is here minds the other's user."""
        return not (need.exclusive_user or self._kept_for_user) or not any(
            share.user != user and (need.exclusive_user or share.exclusive_user) and job not in without
            for job, share in self.shares.items()
        )

    def has_room(self, need: Need, without: Collection[int] = ()) -> bool:
        """Whether enough is free, or would be if the jobs in `without` had gone."""
        slots, gpus, memory = self._free()
        for job in without:
            if share := self.shares.get(job):
                slots, gpus, memory = slots + len(share.slots), gpus + len(share.gpus), memory + share.memory
        return self._is_enough(need, slots, gpus, memory)

    def room_at(self, need: Need, now: float) -> float:
        """When there is room at the latest, by the time limits of the jobs here."""
        if (key := (need.slots, need.gpus, need.memory, need.exclusive)) not in self.known_room:
            (slots, gpus, memory), latest = self._free(), -math.inf
            for share in sorted(self.shares.values(), key=attrgetter("ends")):
                if self._is_enough(need, slots, gpus, memory):
                    break
                slots, gpus, memory = slots + len(share.slots), gpus + len(share.gpus), memory + share.memory
                latest = share.ends
            self.known_room[key] = latest
        return max(now, self.known_room[key])

    def carve(self, need: Need, ends: float, user: str) -> Share:
        """The lowest free slots and GPUs."""
        slots = _lowest(self._slots_for(need), self._slots)
        gpus = _lowest(self.capacity.gpus if need.all_gpus else need.gpus, self._gpus)
        return Share(slots, gpus, need.memory, ends, user, need.exclusive_user)

    def take(self, job: int, share: Share) -> None:
        """The job holds the share from now on."""
        self.shares[job] = share
        self._slots.update(share.slots)
        self._gpus.update(share.gpus)
        self._memory += share.memory
        self._kept_for_user += share.exclusive_user
        self.resize(self.capacity)

    def give_back(self, job: int) -> None:
        """The job holds nothing here any more."""
        if share := self.shares.pop(job, None):
            self._slots.difference_update(share.slots)
            self._gpus.difference_update(share.gpus)
            self._memory -= share.memory
            self._kept_for_user -= share.exclusive_user
            self.resize(self.capacity)

    def _free(self) -> tuple[int, int, int]:
        has = self.capacity
        return has.slots - len(self._slots), has.gpus - len(self._gpus), has.memory - self._memory

    def _is_enough(self, need: Need, slots: int, gpus: int, memory: int) -> bool:
        return self._slots_for(need) <= slots and need.gpus <= max(gpus, 0) and need.memory <= max(memory, 0)

    def _slots_for(self, need: Need) -> int:
        return self.capacity.slots if need.exclusive else need.slots


def _lowest(count: int, taken: set[int]) -> list[int]:
    return list(itertools.islice(itertools.filterfalse(taken.__contains__, itertools.count()), count))
