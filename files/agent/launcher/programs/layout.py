"""Where the tasks of a step go, by Slurm's rules. Pure."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....common.slurm.values import Binding


class Room(NamedTuple):
    """Some of the job's slots and GPUs on one node, each counted from 0."""

    cpus: Sequence[int]
    gpus: Sequence[int]


class Wish(NamedTuple):
    """What a step asks for. Nodes go by their place in the job."""

    tasks: int
    nodes: int
    eligible: list[int]
    required: list[int]
    most_per_node: int
    cpus_per_task: int
    overcommit: bool
    whole_nodes: bool
    in_a_row: int
    """How many consecutive tasks go to one node, or 0 for all that it has."""
    gpus_per_node: int = 0
    gpus_per_task: int = 0
    tasks_per_gpu: int = 0
    cpus_per_gpu: int = 0

    def gpus(self, tasks: int) -> int:
        """How many it takes on a node with so many tasks."""
        shared = -(-tasks // self.tasks_per_gpu) if self.tasks_per_gpu else 0
        return self.gpus_per_node or self.gpus_per_task * tasks or shared


class Part(NamedTuple):
    """A step's share of one node."""

    node: int
    ranks: list[int]
    room: Room


def place(wish: Wish, whole: Sequence[Room], free: Mapping[int, Room]) -> list[Part]:
    """The step's parts, in the order of the job's nodes and on the least busy. None if it does not fit in `free`."""
    fitting = {node: count for node in wish.eligible if (count := _capacity(wish, whole[node], free[node]))}
    by_load = sorted(fitting, key=lambda node: len(whole[node].cpus) - len(free[node].cpus))
    for order in (by_load, sorted(by_load, key=fitting.__getitem__, reverse=True)):
        nodes = sorted(list(dict.fromkeys([*wish.required, *order]))[: wish.nodes])
        enough = wish.overcommit or sum(fitting.get(node, 0) for node in nodes) >= wish.tasks
        if enough and len(fitting.keys() & nodes) == wish.nodes:
            counts = _counts(wish, [fitting[node] for node in nodes])
            ranks = _ranks(counts, wish.in_a_row or wish.tasks)
            return [Part(node, each, _take(wish, len(each), free[node])) for node, each in zip(nodes, ranks)]
    return []


def bind(binding: Binding, gpus: Sequence[int], local_id: int) -> list[int]:
    """Which of the step's GPUs on a node one of its tasks sees."""
    if binding.kind == "none" or not gpus:
        return list(gpus)
    number = binding.numbers[local_id % len(binding.numbers)]
    if binding.kind == "single":
        return [gpus[local_id // number % len(gpus)]]
    if binding.kind == "per_task":
        return list(gpus[local_id * number : (local_id + 1) * number] or gpus[:1])
    return [gpu for index, gpu in enumerate(gpus) if number >> index & 1] or list(gpus[:1])


def _capacity(wish: Wish, whole: Room, free: Room) -> int:
    if wish.whole_nodes and len(free.cpus) < len(whole.cpus):
        return 0
    most = min(len(free.cpus) // wish.cpus_per_task or (wish.overcommit and bool(free.cpus)), wish.most_per_node)
    gpus = min(len(free.gpus), len(free.cpus) // wish.cpus_per_gpu) if wish.cpus_per_gpu else len(free.gpus)
    return next((tasks for tasks in range(most, 0, -1) if wish.gpus(tasks) <= gpus), 0)


def _counts(wish: Wish, capacities: list[int]) -> list[int]:
    """One task for each node, then in turns as far as there is room, and the rest in turns."""
    counts, left, turn = [1] * len(capacities), wish.tasks - len(capacities), wish.in_a_row or 1
    for level in range(turn, max(capacities) + turn, turn):
        for node, capacity in enumerate(capacities):
            more = min(min(level, capacity) - counts[node], left)
            counts[node], left = counts[node] + more, left - more
    return [count + left // len(counts) + (node < left % len(counts)) for node, count in enumerate(counts)]


def _ranks(counts: list[int], in_a_row: int) -> list[list[int]]:
    ranks: list[list[int]] = [[] for _ in counts]
    numbers = itertools.count()
    while counts != list(map(len, ranks)):
        for count, own in zip(counts, ranks):
            own += itertools.islice(numbers, min(in_a_row, count - len(own)))
    return ranks


def _take(wish: Wish, tasks: int, free: Room) -> Room:
    cpus = max(tasks * wish.cpus_per_task, wish.gpus(tasks) * wish.cpus_per_gpu)
    return Room(free.cpus if wish.whole_nodes else free.cpus[:cpus], free.gpus[: wish.gpus(tasks)])
