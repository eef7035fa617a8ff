"""The options that describe a job, on the command line and in `#SBATCH` lines alike."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Mapping
from typing import Any

from ...plugins.module_utils.errors import NodemendError
from ..common.arguments import checked
from ..common.slurm import hostlist, values
from . import slurm_variables, spellings

_PLAIN = (
    *("name", "output", "error", "stdin", "open_mode", "nodelist", "exclude", "retries", "requeue", "scratch"),
    *("exclusive", "exclusive_user", "overcommit", "min_slots", "cores_per_gpu", "begin", "deadline", "mail_to"),
    *("memory", "memory_per_core", "memory_per_gpu"),
)
_RIVALS = (
    ("memory", "memory_per_core", "memory_per_gpu"),
    ("priority", "nice"),
    ("nodelist", "required_nodes"),
    ("exclusive", "exclusive_user"),
)
_GPU_OPTIONS = ("gpus", "total_gpus", "gpus_per_task")


def add_job_options(parser: argparse.ArgumentParser) -> None:
    """Add the options. Each is None unless given, so that the command line can be laid over a script's lines."""
    count, size, gpus = map(checked, (spellings.count, spellings.memory, spellings.gpus))
    add = parser.add_argument_group("resources").add_argument
    add("-N", "--nodes", type=checked(values.node_range), metavar="N", help="how many nodes")
    add("--tasks-per-node", "--ntasks-per-node", type=count, metavar="N", help="tasks, such as MPI ranks, on each node")
    add("-n", "--tasks", "--ntasks", type=count, metavar="N", help="tasks in all")
    add("-c", "--cores-per-task", "--cpus-per-task", type=count, metavar="N", help="slots for each task")
    add("--mem", "--memory", dest="memory", type=size, metavar="SIZE", help="memory on each node, like 8G")
    add("--mem-per-cpu", dest="memory_per_core", type=size, metavar="SIZE", help="memory for each slot")
    add("-G", "--gpus", dest="total_gpus", type=gpus, metavar="N", help="GPUs in all")
    add("--gpus-per-node", dest="gpus", type=gpus, metavar="N", help="GPUs on each node")
    add("--gpus-per-task", type=gpus, metavar="N", help="GPUs for each task")
    add("--gres", dest="gpus", type=checked(spellings.gres), metavar="gpu:N", help="the same as --gpus-per-node")
    add("--ntasks-per-gpu", dest="tasks_per_gpu", type=count, metavar="N", help="tasks for each GPU")
    add("--cpus-per-gpu", dest="cores_per_gpu", type=count, metavar="N", help="slots for each GPU")
    add("--mem-per-gpu", dest="memory_per_gpu", type=size, metavar="SIZE", help="memory for each GPU")
    add("--mincpus", dest="min_slots", type=count, metavar="N", help="at least so many slots on each node")
    add("-O", "--overcommit", action="store_true", default=None, help="a node's tasks share the slots of one")
    add("--scratch", "--tmp", type=size, metavar="SIZE", help="free scratch space on each node")
    add("--exclusive", action="store_true", default=None, help="share no node with another job")
    add("--exclusive-user", action="store_true", default=None, help="share no node with another user")
    add("-w", "--nodelist", metavar="NODES", help="choose only among these nodes, like n[1-4]")
    add("-x", "--exclude", metavar="NODES", help="never these nodes")
    add(
        "-C",
        "--label",
        "--constraint",
        dest="labels",
        type=checked(spellings.constraint),
        action="append",
        metavar="LABEL",
        help="only nodes with these labels, like big&ib or a|b",
    )
    add("-p", "--queue", "--partition", metavar="NAME", help="a queue that the site has named, or any of a,b")
    add = parser.add_argument_group("time and order").add_argument
    add(
        "-t",
        "--time",
        type=checked(spellings.time_limit),
        help="time limit, like 90s, 2h or 1-12:00:00; a bare number is minutes",
    )
    add(
        "--signal",
        type=checked(spellings.warning),
        metavar="SIG@SECONDS",
        help="a warning before the limit, like USR1@120",
    )
    date = checked(spellings.start_time)
    add("-b", "--begin", type=date, metavar="TIME", help="start no sooner, like now+2hours, 20:00 or 2027-03-05T08:00")
    add("--deadline", type=date, metavar="TIME", help="cancel it when it can no longer end by then")
    add("--priority", type=int, metavar="N", help="higher goes first among your own jobs (default 0)")
    add("--nice", type=int, nargs="?", const=100, metavar="N", help="the same as a priority of -N")
    add("--retries", type=int, metavar="N", help="tries after a failure of its own; a node's fault costs none")
    add("--requeue", action=argparse.BooleanOptionalAction, help="start again after a node's fault (the default)")
    add(
        "-a",
        "--array",
        type=checked(spellings.array),
        metavar="RANGE",
        help="one task per index, like 1-100 or 1-100%%8",
    )
    add(
        "-d",
        "--dependency",
        dest="dependencies",
        type=checked(spellings.dependencies),
        metavar="WHEN:ID",
        help="wait for other jobs, like afterok:17, afterok:17_3 or singleton",
    )
    add = parser.add_argument_group("names, files and mail").add_argument
    add("-J", "--name", "--job-name", help="shown in listings")
    add("-o", "--output", metavar="FILE", help="write output here (%%j is the id), not to the server")
    add("-e", "--error", metavar="FILE", help="write errors apart from the output")
    add("--stdin", metavar="FILE", help="read standard input from here")
    add("--open-mode", choices=("append", "truncate"), help="what each attempt does with output that is there")
    add("-D", "--chdir", metavar="DIR", help="start here, not in the current directory")
    add("--export", metavar="VARIABLES", help="ALL (the default), NONE, or NAME[=VALUE],...")
    add(
        "--mail",
        "--mail-type",
        type=checked(spellings.mail),
        action="extend",
        metavar="WHEN",
        help="begin, end, fail, recovery, checkpoint_failed, time_limit_80 or all",
    )
    add("--mail-to", "--mail-user", metavar="ADDRESS", help="where mail goes")


def overlay(script: argparse.Namespace, command_line: argparse.Namespace) -> argparse.Namespace:
    """Merge the options. The command line wins, also where it says the same thing with another option."""
    given = {name: value for name, value in vars(command_line).items() if value is not None}
    outdated = {name for rivals in (*_RIVALS, _GPU_OPTIONS) if given.keys() & rivals for name in rivals}
    kept = {name: value for name, value in vars(script).items() if name not in outdated and value is not None}
    echoed = {**kept.get("echoed", {}), **given.get("echoed", {})}
    return argparse.Namespace(**{**vars(command_line), **kept, **given, "echoed": echoed})


def to_spec(options: argparse.Namespace, environment: Mapping[str, str], *, for_slurm: bool = False) -> dict[str, Any]:
    """The fields of a JobSpec that the options set."""
    for rivals in _RIVALS:
        if sum(getattr(options, name, None) is not None for name in rivals) > 1:
            raise NodemendError(f"two options set the job's {rivals[0]}; keep one")
    spec = {name: getattr(options, name) for name in _PLAIN}
    spec.update(_resources(options), **_places(options), **(options.signal or {}), **(options.dependencies or {}))
    spec.update(time_limit=options.time or None, priority=options.priority or -(options.nice or 0))
    spec["mail"] = sorted(set(options.mail)) if options.mail and "none" not in options.mail else None
    if options.array:
        spec["array"], spec["array_limit"] = options.array
    exports, here = options.export or "ALL", _current_directory(environment)
    spec["environment"] = _exported(exports, environment)
    spec["directory"] = os.path.abspath(options.chdir) if options.chdir else here
    if for_slurm:
        propagate = getattr(options, "propagate", None)
        spec.update(for_slurm=True, open_mode=options.open_mode or "truncate", lower_limits=propagate is not None)
        spec["limits"] = values.limits("ALL") if propagate is None else propagate
        # Slurm also asks a login for `ALL,NAME=VALUE`, but the submitter's variables cover nearly all of that.
        partial = not {"ALL", "NIL"}.intersection(values.exports(exports.upper()))
        spec["login_environment"] = partial or getattr(options, "get_user_env", False)
        own = {name: value for name, value in environment.items() if name.startswith("SLURM_")}
        spec["environment"] = {**own, **spec["environment"]}
    spec["slurm_variables"] = slurm_variables.of_request(options, spec, here)
    return {name: value for name, value in spec.items() if value is not None}


def _resources(options: argparse.Namespace) -> dict[str, Any]:
    """The job's shape on the fewest nodes that it may have. With `spread`, the server may take more."""
    each, total, per_task = ((getattr(options, name) or (None, 0))[1] for name in _GPU_OPTIONS)
    tasks, per_node, sharers = options.tasks, options.tasks_per_node, options.tasks_per_gpu
    if sharers and (per_task or per_node or not (tasks or total or each)):
        raise NodemendError("--ntasks-per-gpu needs --ntasks or GPUs, and no --gpus-per-task or --ntasks-per-node")
    if total and not tasks and not per_node:
        tasks = total * sharers if sharers else total // per_task if per_task else None
    if options.nodes and not (tasks or per_node or sharers):
        tasks = options.nodes[0] * getattr(options, "implied_tasks", 0) or None
    if sharers and not (total or each):
        total = math.ceil(tasks / sharers)
    per_node = per_node or (each * sharers if sharers else None)
    listed = len(getattr(options, "required_nodes", None) or ())
    nodes, most = options.nodes or (min(listed, tasks or listed) or 1, listed or None)
    if listed and nodes > listed:
        raise NodemendError(f"{nodes} nodes are more than the {listed} that --nodelist names; name them all")
    least = max(math.ceil(tasks / per_node) if tasks and per_node else 1, math.ceil(total / each) if each else 1)
    if most and least > most:
        asked = f"{tasks} tasks" if tasks and per_node and tasks > most * per_node else f"{total} GPUs"
        raise NodemendError(f"{asked} do not fit on {most} nodes at {per_node if 'tasks' in asked else each} on each")
    # As in Slurm, a job has no more nodes than tasks.
    nodes = min(max(nodes, least), tasks or math.inf)
    spread = bool((tasks or total) and not per_node and nodes != most)
    per_node = math.ceil(tasks / nodes) if tasks else per_node or 1
    return {
        "nodes": nodes,
        "max_nodes": most if spread else None,
        "tasks": tasks,
        "tasks_per_node": per_node,
        "cores_per_task": options.cores_per_task or 1,
        "spread": spread,
        "gpus": each or per_task * per_node or math.ceil(total / nodes),
        "total_gpus": total if spread and not each else None,
        "gpus_per_task": per_task if spread and not each else None,
    }


def _places(options: argparse.Namespace) -> dict[str, Any]:
    """Which nodes and queues will do."""
    kinds = [kind for kind, _ in filter(None, (getattr(options, name) for name in _GPU_OPTIONS)) if kind]
    plain = [label for choices, _ in options.labels or () if len(choices) == 1 for label in choices[0]]
    places: dict[str, Any] = {"labels": plain + kinds}
    for choices, same in (each for each in options.labels or () if len(each[0]) > 1):
        if "label_choices" in places:
            raise NodemendError("two constraints have alternatives; write them as one, like (a|b)&(c|d)")
        places.update(label_choices=choices, same_choice=same)
    if listed := getattr(options, "required_nodes", None):
        places["nodelist"] = hostlist.fold(listed)
    queues = options.queue.split(",") if options.queue else []
    return {**places, "queues": queues} if len(queues) > 1 else {**places, "queue": options.queue or None}


def _exported(wanted: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that go with the job. The token that signs this request in is never one."""
    chosen: dict[str, str] = {}
    for name, equals, value in (item.partition("=") for item in values.exports(wanted)):
        if equals:
            chosen[name] = value
        elif name.upper() == "ALL":
            chosen = {**{key: item for key, item in environment.items() if key and key != "NODEMEND_TOKEN"}, **chosen}
        elif name in environment:
            chosen[name] = environment[name]
    return chosen


def _current_directory(environment: Mapping[str, str]) -> str:
    """The current directory as the user names it: links may lead to a mount point that only this host has."""
    named = environment.get("PWD", "")
    try:
        return named if os.path.isabs(named) and os.path.isdir(named) and os.path.samefile(named, ".") else os.getcwd()
    except FileNotFoundError:
        raise NodemendError("the current directory has been removed; change to another") from None
