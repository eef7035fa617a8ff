"""Refuses at once a job that could never run, and works out what the others need."""

import dataclasses
import functools
import math
from bisect import bisect_left
from collections.abc import Collection, Iterator

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.ranges import MAX_NODES, expand
from ....plugins.module_utils.records import suggest
from ....plugins.module_utils.units import format_duration, format_size
from ..access.credentials import Caller
from ..config import Config, Queue
from ..store.store import amended
from .resources import Host, Need, Pool

MAX_STRING, MAX_STRINGS = 128 << 10, 6 << 20
"""What Linux passes to a program: in one argument or variable, and in all."""
_NO_QUEUE = Queue()
_shared_need = functools.lru_cache(32)(Need)
"""Jobs that need the same get one object, which is quick to compare and knows its shape."""


def text_size(spec: JobSpec) -> int:
    """About how many bytes a spec takes, without its array and dependencies, which no node is sent."""
    texts = [spec.script or "", spec.nodelist, spec.exclude, *spec.command, *spec.labels, *spec.limits]
    texts += [word for words in (*spec.slurm_variables.items(), *spec.label_choices) for word in words]
    return len("".join((*texts, *spec.environment, *spec.environment.values())))


def vet(spec: JobSpec, caller: Caller, config: Config) -> None:
    """Check the spec by itself, and fill in its queue, rank, time limit and name."""
    if not spec.command and spec.script is None:
        raise Refused(400, "the job has neither a command nor a script")
    texts = [
        spec.directory,
        spec.output or "",
        spec.error or "",
        spec.stdin or "",
        *spec.slurm_variables,
        *spec.slurm_variables.values(),
        *spec.command,
        *spec.environment,
        *spec.environment.values(),
    ]
    names = [*spec.environment, *spec.slurm_variables]
    if "\0" in "".join(texts) or "" in names or "=" in "".join(names):
        raise Refused(400, "a path, argument or variable holds a NUL, or a variable's name is empty or holds '='")
    if max(map(len, texts)) >= MAX_STRING or sum(map(len, texts)) > MAX_STRINGS:
        limits = f"{format_size(MAX_STRING)} each and {format_size(MAX_STRINGS)} in all"
        raise Refused(400, f"no program can start with such arguments and variables: Linux takes {limits}")
    if len(set(spec.array)) < len(spec.array) or not all(0 <= index < 2**31 for index in spec.array):
        raise Refused(400, "array indexes must differ, and lie between 0 and 2147483647")
    if spec.tasks and not spec.nodes <= spec.tasks <= spec.nodes * spec.tasks_per_node:
        raise Refused(400, f"{spec.tasks} tasks do not fill {spec.nodes} nodes at up to {spec.tasks_per_node} on each")
    if spec.priority > config.max_user_priority and not caller.operator:
        raise Refused(403, f"only operators may ask for a priority above {config.max_user_priority}")
    _choose_queues(spec, caller, config)
    spec.name = spec.name or (spec.command[0].rpartition("/")[2][:256] if spec.script is None else "script")


def _choose_queues(spec: JobSpec, caller: Caller, config: Config) -> None:
    """Keep those of the queues that take the job. If none does, refuse it as the first would."""
    default = next((name for name, queue in config.queues.items() if queue.default), "")
    taking, refusals = {}, []
    for name in spec.queues or [spec.queue or default]:
        if name not in config.queues and (name or spec.queues):
            hint = suggest(name, config.queues) if config.queues else "this cluster has no named queues"
            raise Refused(400, f"there is no queue {name[:80]!r}; {hint}")
        queue = config.queues.get(name, _NO_QUEUE)
        if queue.users and caller.name not in queue.users and not caller.operator:
            refusals.append(Refused(403, f"queue {name} is not open to {caller.name}"))
        elif queue.max_time and (spec.time_limit or 0) > queue.max_time:
            refusals.append(Refused(400, f"queue {name} allows at most {format_duration(queue.max_time)}"))
        else:
            taking[name] = queue
    if not taking:
        raise refusals[0]
    spec.queue, spec.queues = (None, list(taking)) if len(taking) > 1 else (next(iter(taking)) or None, [])
    spec.rank = min(queue.priority for queue in taking.values()) + spec.priority * caller.operator
    if not spec.time_limit and all(queue.max_time for queue in taking.values()):
        spec.time_limit = max(queue.max_time or 0 for queue in taking.values())


def shape(spec: JobSpec, config: Config, hosts: Collection[Host]) -> Need:
    """Settle the spec's nodes, GPUs and memory, and return its need."""
    asked = amended(spec)

    def lay_out(nodes: int) -> JobSpec:
        if asked.spread:
            spec.nodes, spec.tasks_per_node = nodes, math.ceil(asked.tasks / nodes) if asked.tasks else 1
            spec.gpus = asked.gpus_per_task * spec.tasks_per_node or math.ceil(asked.total_gpus / nodes) or asked.gpus
        memory = asked.memory or spec.memory_per_core * spec.slots or spec.memory_per_gpu * spec.gpus
        spec.memory = min(memory, 2**53 - 1)
        return spec

    def fewest(slots: int, gpus: int, memory: int) -> int:
        def fits(nodes: int) -> bool:
            return lay_out(nodes).slots <= slots and spec.gpus <= gpus and spec.memory <= memory

        return asked.nodes + bisect_left(range(asked.nodes, most + 1), True, key=fits)

    most = min(asked.tasks or asked.total_gpus, asked.max_nodes or MAX_NODES)
    sizes = {(has.slots, has.gpus, has.memory) for has in (host.capacity for host in hosts)} if asked.spread else ()
    # Nodes of one kind differ by a little in their memory.
    kinds = {(slots, gpus, memory >> 30): memory for slots, gpus, memory in sorted(sizes, reverse=True)}
    counts = {fewest(*kind[:2], memory) for kind, memory in kinds.items()}
    for nodes in sorted(count for count in counts if count <= most) or [asked.nodes]:
        need = need_of(lay_out(nodes), config)
        if count_suitable(need, hosts, need.nodes) == need.nodes:
            break
    if spec.for_slurm and spec.exclusive and spec.memory_per_core and not asked.memory:
        # Slurm counts all the slots that such a job gets.
        offers = (host.capacity for host in hosts if host.could_hold(need))
        spec.memory = min((min(has.slots * spec.memory_per_core, has.memory) for has in offers), default=spec.memory)
        return need_of(spec, config)
    return need


def need_of(spec: JobSpec, config: Config) -> Need:
    """What the spec asks of each node."""
    queue = config.queues.get(spec.queue or "", _NO_QUEUE)
    lists = [frozenset(expand(pattern)) for pattern in (spec.nodelist, queue.nodes) if pattern]
    return _shared_need(
        nodes=spec.nodes,
        slots=spec.slots,
        memory=spec.memory,
        gpus=spec.gpus,
        exclusive=spec.exclusive,
        labels=frozenset(spec.labels + queue.labels),
        only=frozenset.intersection(*lists) if lists else None,
        never=frozenset(expand(spec.exclude) if spec.exclude else ()),
        shared_storage=spec.upload is None,
        label_choices=frozenset(map(frozenset, spec.label_choices)),
        pools=tuple(_pools(spec, config)) if spec.queues or spec.same_choice else (),
        exclusive_user=spec.exclusive_user,
        all_gpus=spec.exclusive and spec.for_slurm,
    )


def _pools(spec: JobSpec, config: Config) -> Iterator[Pool]:
    for name in spec.queues or [""]:
        queue = config.queues.get(name, _NO_QUEUE)
        only = frozenset(expand(queue.nodes)) if queue.nodes else None
        for labels in (spec.same_choice and spec.label_choices) or [[]]:
            yield Pool(name or None, frozenset(labels + queue.labels), only, queue.max_time)


def count_suitable(need: Need, hosts: Collection[Host], enough: int) -> int:
    """How many nodes could hold the job, counting no further than `enough`."""
    return len(need.pick((host for host in hosts if host.could_hold(need)), enough)) if enough else 0


def is_possible(need: Need, scratch: int, hosts: Collection[Host]) -> bool:
    """Whether enough nodes could hold the job. One that has not said how large its disk is may."""
    roomy = [host for host in hosts if scratch <= (host.capacity.scratch or scratch)] if scratch else hosts
    return count_suitable(need, roomy, need.nodes) == need.nodes


def refuse_impossible(need: Need, scratch: int, hosts: Collection[Host], unreported: int) -> None:
    """Nodes that have never reported may turn out to be anything, and an empty cluster may yet grow."""
    wanted = need.nodes - unreported
    if not hosts or wanted <= 0 or is_possible(dataclasses.replace(need, nodes=wanted), scratch, hosts):
        return
    if count_suitable(need, hosts, wanted) >= wanted:
        disk = sorted(host.capacity.scratch for host in hosts if host.could_hold(need) and host.capacity.scratch)
        has = f"the largest that suit it have {', '.join(map(format_size, disk[::-1][: min(wanted, 3)]))}"
        raise Refused(400, f"the job could never start: it needs {format_size(scratch)} of scratch space, and {has}")
    found = count_suitable(need, hosts, wanted)
    problem = f"it needs {need}, and {found} node{'s' * (found != 1)} could give that"
    if need.labels and count_suitable(dataclasses.replace(need, labels=frozenset()), hosts, wanted) >= wanted:
        problem += f" with the label{'s' * (len(need.labels) > 1)} {', '.join(sorted(need.labels))}"
    elif (need.pools or need.label_choices) and count_suitable(_anywhere(need), hosts, wanted) >= wanted:
        problem += " in one of its queues, with one of its choices of labels"
    elif count_suitable(dataclasses.replace(need, shared_storage=False), hosts, wanted) >= wanted:
        problem += " with shared storage; send its files with --input"
    elif not found:
        most = [max(getattr(host.capacity, name) for host in hosts) for name in ("slots", "memory", "gpus")]
        problem += f" (the most on any node: {most[0]} slots, {format_size(most[1])}, {most[2]} GPUs)"
    raise Refused(400, f"the job could never start: {problem}")


def _anywhere(need: Need) -> Need:
    return dataclasses.replace(need, pools=(), label_choices=frozenset())
