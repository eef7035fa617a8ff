"""The options that describe a job, on the command line and in `#SBATCH` lines alike."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Mapping
from typing import Any

from ...plugins.module_utils.errors import NodemendError
from ..common.arguments import checked
from . import spellings

_PLAIN = (
    *("name", "output", "error", "nodelist", "exclude", "queue", "retries", "requeue", "exclusive", "scratch"),
    *("dependencies", "mail", "mail_to"),
)
_RIVALS = (("memory", "memory_per_core"), ("gpus", "total_gpus", "gpus_per_task"), ("priority", "nice"))


def add_job_options(parser: argparse.ArgumentParser) -> None:
    """Add the options. Each is None unless given, so that the command line can be laid over a script's lines."""
    count, size, gpus = map(checked, (spellings.count, spellings.memory, spellings.gpus))
    add = parser.add_argument_group("resources").add_argument
    add("-N", "--nodes", type=checked(spellings.node_count), metavar="N", help="how many nodes")
    add("--tasks-per-node", "--ntasks-per-node", type=count, metavar="N", help="tasks, such as MPI ranks, on each node")
    add("-n", "--tasks", "--ntasks", type=count, metavar="N", help="tasks in all")
    add("-c", "--cores-per-task", "--cpus-per-task", type=count, metavar="N", help="slots for each task")
    add("--mem", "--memory", dest="memory", type=size, metavar="SIZE", help="memory on each node, like 8G")
    add("--mem-per-cpu", dest="memory_per_core", type=size, metavar="SIZE", help="memory for each slot")
    add("-G", "--gpus", dest="total_gpus", type=gpus, metavar="N", help="GPUs in all")
    add("--gpus-per-node", dest="gpus", type=gpus, metavar="N", help="GPUs on each node")
    add("--gpus-per-task", type=gpus, metavar="N", help="GPUs for each task")
    add("--gres", dest="gpus", type=checked(spellings.gres), metavar="gpu:N", help="the same as --gpus-per-node")
    add("--scratch", "--tmp", type=size, metavar="SIZE", help="free scratch space on each node")
    add("--exclusive", action="store_true", default=None, help="share no node with another job")
    add("-w", "--nodelist", metavar="NODES", help="choose only among these nodes, like n[1-4]")
    add("-x", "--exclude", metavar="NODES", help="never these nodes")
    add(
        "-C",
        "--label",
        "--constraint",
        dest="labels",
        type=checked(spellings.labels),
        action="extend",
        metavar="LABEL",
        help="only nodes with this label",
    )
    add("-p", "--queue", "--partition", metavar="NAME", help="a queue that the site has named")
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
        help="wait for other jobs, like afterok:17",
    )
    add = parser.add_argument_group("names, files and mail").add_argument
    add("-J", "--name", "--job-name", help="shown in listings")
    add("-o", "--output", metavar="FILE", help="write output here (%%j is the id), not to the server")
    add("-e", "--error", metavar="FILE", help="write errors apart from the output")
    add("-D", "--chdir", metavar="DIR", help="start here, not in the current directory")
    add("--export", metavar="VARIABLES", help="ALL (the default), NONE, or NAME[=VALUE],...")
    add(
        "--mail",
        "--mail-type",
        type=checked(spellings.mail),
        metavar="WHEN",
        help="begin, end, fail, recovery, checkpoint_failed or all",
    )
    add("--mail-to", "--mail-user", metavar="ADDRESS", help="where mail goes")


def overlay(script: argparse.Namespace, command_line: argparse.Namespace) -> argparse.Namespace:
    """Merge the options. The command line wins, also where it says the same thing with another option."""
    given = {name: value for name, value in vars(command_line).items() if value is not None}
    outdated = {name for rivals in _RIVALS if given.keys() & rivals for name in rivals}
    kept = {name: value for name, value in vars(script).items() if name not in outdated and value is not None}
    return argparse.Namespace(**{**vars(command_line), **kept, **given})


def to_spec(options: argparse.Namespace, environment: Mapping[str, str]) -> dict[str, Any]:
    """The fields of a JobSpec that the options set."""
    for rivals in _RIVALS:
        if sum(getattr(options, name) is not None for name in rivals) > 1:
            raise NodemendError(f"two options set the job's {rivals[0]}; keep one")
    spec = {name: getattr(options, name) for name in _PLAIN}
    spec.update(_resources(options), **(options.signal or {}))
    spec.update(time_limit=options.time or None, priority=options.priority or -(options.nice or 0))
    if options.array:
        spec["array"], spec["array_limit"] = options.array
    spec["environment"] = _exported(options.export or "ALL", environment)
    spec["directory"] = os.path.abspath(options.chdir) if options.chdir else _current_directory(environment)
    return {name: value for name, value in spec.items() if value is not None}


def _resources(options: argparse.Namespace) -> dict[str, Any]:
    tasks, nodes, per_node, cores = options.tasks, options.nodes, options.tasks_per_node, options.cores_per_task or 1
    spread = bool(tasks and not nodes and not per_node and not options.total_gpus and not options.gpus_per_task)
    nodes = nodes or (math.ceil(tasks / per_node) if tasks and per_node else 1)
    if tasks and per_node and tasks > nodes * per_node:
        raise NodemendError(f"{tasks} tasks do not fit on {nodes} nodes at {per_node} on each")
    per_node = math.ceil(tasks / nodes) if tasks else per_node or 1
    kind, gpus = options.gpus or options.total_gpus or options.gpus_per_task or (None, 0)
    gpus = math.ceil(gpus / nodes) if options.total_gpus else gpus * per_node if options.gpus_per_task else gpus
    return {
        "nodes": nodes,
        "tasks": tasks,
        "tasks_per_node": per_node,
        "cores_per_task": cores,
        "spread": spread,
        "memory": options.memory,
        "memory_per_core": options.memory_per_core,
        "gpus": gpus,
        "labels": (options.labels or []) + ([kind] if kind else []),
    }


def _exported(wanted: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that go with the job. The token that signs this request in is never one."""
    chosen: dict[str, str] = {}
    for name, equals, value in (item.partition("=") for item in wanted.split(",")):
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
