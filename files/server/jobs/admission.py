"""Refuses at once a job that could never run, and works out what the others need."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.ranges import expand
from ....plugins.module_utils.records import suggest
from ....plugins.module_utils.units import format_duration, format_size
from ..access.credentials import Caller
from ..config import Config, Queue
from .resources import Host, Need

MAX_STRING, MAX_STRINGS = 128 << 10, 6 << 20
"""What Linux passes to a program: in one argument or variable, and in all."""
_shared_need = functools.lru_cache(32)(Need)
"""Jobs that need the same get one object, which is quick to compare and knows its shape."""


def text_size(spec: JobSpec) -> int:
    """About how many bytes a spec takes."""
    texts = (spec.script or "", spec.nodelist, spec.exclude, *spec.command, *spec.labels)
    return len("".join((*texts, *spec.environment, *spec.environment.values()))) + 40 * len(spec.dependencies)


def vet(spec: JobSpec, caller: Caller, config: Config) -> None:
    """Check the spec by itself, and fill in its queue, rank, time limit and name."""
    if not spec.command and spec.script is None:
        raise Refused(400, "the job has neither a command nor a script")
    texts = [
        spec.directory,
        spec.output or "",
        spec.error or "",
        *spec.command,
        *spec.environment,
        *spec.environment.values(),
    ]
    if "\0" in "".join(texts) or "" in spec.environment or "=" in "".join(spec.environment):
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
    spec.queue = spec.queue or next((name for name, queue in config.queues.items() if queue.default), None)
    if spec.queue and spec.queue not in config.queues:
        hint = suggest(spec.queue, config.queues) if config.queues else "this cluster has no named queues"
        raise Refused(400, f"there is no queue {spec.queue!r}; {hint}")
    queue = config.queues.get(spec.queue or "", Queue())
    if queue.users and caller.name not in queue.users and not caller.operator:
        raise Refused(403, f"queue {spec.queue} is not open to {caller.name}")
    spec.rank = queue.priority + spec.priority * caller.operator
    if most := queue.max_time:
        if (spec.time_limit or 0) > most:
            raise Refused(400, f"queue {spec.queue} allows at most {format_duration(most)}")
        spec.time_limit = spec.time_limit or most
    spec.name = spec.name or (spec.command[0].rpartition("/")[2][:256] if spec.script is None else "script")


def shape(spec: JobSpec, config: Config, hosts: Collection[Host]) -> Need:
    """Settle the spec's nodes and memory, and return its need."""
    tasks, memory = spec.tasks or 1, spec.memory
    sizes = {min(tasks, host.capacity.slots // spec.cores_per_task) for host in hosts} - {0} if spec.spread else ()
    for most in sorted(sizes, reverse=True) or [0]:
        if most:
            spec.nodes = math.ceil(tasks / most)
            spec.tasks_per_node = math.ceil(tasks / spec.nodes)
        spec.memory = memory or min(spec.memory_per_core * spec.tasks_per_node * spec.cores_per_task, 2**53 - 1)
        need = need_of(spec, config)
        if count_suitable(need, hosts, need.nodes) == need.nodes:
            break
    return need


def need_of(spec: JobSpec, config: Config) -> Need:
    """What the spec asks of each node."""
    queue = config.queues.get(spec.queue or "", Queue())
    lists = [frozenset(expand(pattern)) for pattern in (spec.nodelist, queue.nodes) if pattern]
    return _shared_need(
        nodes=spec.nodes,
        slots=spec.tasks_per_node * spec.cores_per_task,
        memory=spec.memory,
        gpus=spec.gpus,
        exclusive=spec.exclusive,
        labels=frozenset(spec.labels + queue.labels),
        only=frozenset.intersection(*lists) if lists else None,
        never=frozenset(expand(spec.exclude) if spec.exclude else ()),
        shared_storage=spec.upload is None,
    )


def count_suitable(need: Need, hosts: Collection[Host], enough: int) -> int:
    """How many nodes could hold the job, counting no further than `enough`."""
    return sum(1 for _ in itertools.islice((host for host in hosts if host.could_hold(need)), enough))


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
    elif count_suitable(dataclasses.replace(need, shared_storage=False), hosts, wanted) >= wanted:
        problem += " with shared storage; send its files with --input"
    elif not found:
        most = [max(getattr(host.capacity, name) for host in hosts) for name in ("slots", "memory", "gpus")]
        problem += f" (the most on any node: {most[0]} slots, {format_size(most[1])}, {most[2]} GPUs)"
    raise Refused(400, f"the job could never start: {problem}")
