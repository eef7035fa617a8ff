"""What a command line of `srun` and the job's variables ask for."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Callable, TypeVar

from .....plugins.module_utils.errors import NodemendError
from ....common.slurm import hostlist, options, values
from .allocation import Host
from .layout import Room, Wish

T = TypeVar("T")
OWN_RULES = "NODEMEND_OWN_SRUN"
"""Set in a job that was not written for Slurm. What its `srun` line leaves open then follows from the line alone."""
ASKED_GPUS = "NODEMEND_GPUS_PER_NODE"
_GPU_OPTIONS = ("gres", "gpus-per-node", "gpus", "gpus-per-task", "ntasks-per-gpu")


class StepOptions:
    """`typed` are those of the command line, and `all` also those of the environment. A flag's value is empty."""

    def __init__(self, words: Sequence[str], environment: Mapping[str, str]) -> None:
        given, self.command = options.split(words, options.SRUN)
        self.environment = environment
        self.typed = _by_name(given)
        inherited = _by_name(options.from_environment(environment, options.SRUN))
        if environment.get("SRUN_CPUS_PER_TASK"):
            inherited["cpus-per-task"] = environment["SRUN_CPUS_PER_TASK"]
        if environment.get("SRUN_EXPORT_ENV"):
            inherited["export"] = environment["SRUN_EXPORT_ENV"]
        if inherited.get("distribution") == "plane":
            inherited["distribution"] = f"plane={environment.get('SLURM_DIST_PLANESIZE', 1)}"
        if OWN_RULES in environment and self.typed.keys() & {"nodes", "nodelist", "ntasks-per-node"}:
            inherited.pop("ntasks", None)
        if OWN_RULES in environment and "ntasks" in self.typed:
            inherited.pop("ntasks-per-node", None)
        if self.typed.keys() & {"gpus-per-task", "ntasks-per-gpu"}:
            inherited.pop("gpu-bind", None)
        self.all = {**inherited, **self.typed}
        if ":" in self.command:
            raise NodemendError("a lone : starts a heterogeneous step, which is not supported; use --multi-prog")
        if self.all.get("jobid", job := environment.get("SLURM_JOB_ID")) != job:
            raise NodemendError(f"--jobid: a step can be started only in this job, {job}")

    def get(self, name: str, parse: Callable[[str], T], default: T) -> T:
        try:
            return parse(self.all[name]) if name in self.all else default
        except NodemendError as error:
            raise NodemendError(f"--{name}: {error}") from None

    def number(self, name: str, bare: int = 1) -> int:
        """The value of an option that may be 0, or `bare` if it was given without one."""
        return self.get(name, lambda text: 0 if text == "0" else values.count(text) if text else bare, 0)

    @property
    def exact(self) -> bool:
        """Whether the step is told of only as many CPUs as its tasks need."""
        return not self.all.keys().isdisjoint(("exact", "exclusive", "cpus-per-task"))

    @property
    def handles_gpus(self) -> bool:
        asked = not self.all.keys().isdisjoint((*_GPU_OPTIONS, "gpu-bind"))
        by_default = ASKED_GPUS in self.environment and OWN_RULES not in self.environment
        return bool(self.environment.get("NODEMEND_GPUS")) and (asked or by_default)

    def binding(self) -> str:
        """How the tasks of a node share its GPUs."""
        if "gpu-bind" in self.all:
            return self.all["gpu-bind"].removeprefix("gres/gpu:")
        if each := self._gpus("gpus-per-task"):
            return f"per_task:{each}"
        return f"single:{sharers}" if (sharers := self.number("ntasks-per-gpu")) else ""

    def rooms(self, hosts: Sequence[Host]) -> list[Room]:
        """What the job has on each node."""
        cpus = hostlist.expand_counts(self.environment.get("SLURM_JOB_CPUS_PER_NODE", ""))
        gpus = range(len(re.findall(r"\d+", self.environment.get("NODEMEND_GPUS", ""))))
        return [Room(range(count), gpus) for count in (cpus if len(cpus) == len(hosts) else (h.tasks for h in hosts))]

    def wish(self, hosts: Sequence[Host], warn: Callable[[str], None]) -> Wish:
        rooms, cpus = self.rooms(hosts), self.get("cpus-per-task", values.count, 1)
        eligible, required = self._nodes([host.name for host in hosts])
        least, most = self.get("nodes", values.node_range, (1, len(hosts)))
        least = least if "nodes" in self.typed else 1
        if OWN_RULES in self.environment and required and "nodes" not in self.typed:
            most = len(required)
        nodes = max(least, min(most, len(eligible)))
        tasks = self._tasks(nodes, sum(len(rooms[node].cpus) // cpus for node in eligible[:nodes]))
        if tasks < least:
            warn(f"can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}")
        if (nodes := min(nodes, tasks)) > len(eligible):
            raise NodemendError(f"{nodes} nodes were asked for, and the step can have {len(eligible)}")
        if (per_node := self.get("ntasks-per-node", values.count, tasks)) * nodes < tasks:
            warn(f"ignoring --ntasks-per-node={per_node}, which does not match {tasks} tasks on {nodes} nodes")
            per_node = tasks
        if len(required) > nodes:
            eligible, required = required, []
        # Slurm's steps without --exact take turns on a node. Ours do only where the job has more slots than tasks.
        spare = str(sum(len(room.cpus) for room in rooms)) != self.environment.get("SLURM_NTASKS")
        in_a_row = self.get("distribution", values.distribution, 0)
        wish = Wish(
            tasks,
            nodes,
            eligible,
            required,
            per_node,
            cpus,
            "overcommit" in self.all,
            spare and not self.exact,
            in_a_row,
        )
        return self._with_gpus(wish)

    def _gpus(self, name: str) -> int:
        return self.get(name, lambda text: (values.gres if name == "gres" else values.gpus)(text)[1], 0)

    def _listed(self, name: str) -> list[str]:
        text = self.all.get(name, "")
        return hostlist.read(os.path.abspath(text) if text and name == "nodefile" else text)

    def _nodes(self, names: list[str]) -> tuple[list[int], list[int]]:
        """Those that the step may use, and those that it must."""
        places = {name: place for place, name in enumerate(names)}
        listed = self._listed("nodelist") or self._listed("nodefile")
        if unknown := [name for name in listed if name not in places]:
            raise NodemendError(f"{unknown[0]} is not one of this job's nodes")
        excluded = set(self._listed("exclude"))
        eligible = [place for place, name in enumerate(names) if name not in excluded][self.number("relative") :]
        if not eligible or not set(eligible).issuperset(required := sorted({places[name] for name in listed})):
            raise NodemendError("--exclude or --relative leaves out a node that the step needs")
        return eligible, required

    def _tasks(self, nodes: int, fitting: int) -> int:
        typed, per_node = self.typed, self.get("ntasks-per-node", values.count, 0)
        if per_node and "ntasks" not in typed and ("nodes" in typed or "ntasks" not in self.all):
            return nodes * per_node
        if "ntasks" in self.all:
            return self.get("ntasks", values.count, 1)
        if sharers := self.number("ntasks-per-gpu"):
            return sharers * nodes * (self._gpus_per_node(nodes) or self._jobs_gpus() or 1)
        if implied := values.implied_tasks(typed):
            return nodes * implied
        return max(fitting, nodes) if "cpus-per-task" in self.all else nodes

    def _gpus_per_node(self, nodes: int) -> int:
        if "gpus" in self.typed:
            return -(-self._gpus("gpus") // nodes)
        return self._gpus("gpus-per-node") or self._gpus("gres")

    def _jobs_gpus(self) -> int:
        return values.count(self.environment[ASKED_GPUS]) if ASKED_GPUS in self.environment else 0

    def _with_gpus(self, wish: Wish) -> Wish:
        named = not self.all.keys().isdisjoint(_GPU_OPTIONS)
        return wish._replace(
            gpus_per_node=self._gpus_per_node(wish.nodes) if named else self._jobs_gpus() * self.handles_gpus,
            gpus_per_task=self._gpus("gpus-per-task"),
            tasks_per_gpu=self.number("ntasks-per-gpu"),
            cpus_per_gpu=self.number("cpus-per-gpu"),
            whole_nodes=wish.whole_nodes and "cpus-per-gpu" not in self.all,
        )

    def commands(self, tasks: int) -> list[list[str]]:
        """Each task's command."""
        if not self.command:
            raise NodemendError("no command was given")
        return _programs(self.command, tasks) if "multi-prog" in self.all else [self.command] * tasks


def _by_name(given: list[options.Given]) -> dict[str, str]:
    named: dict[str, str] = {}
    for option, value in given:
        name = "gpu-bind" if option.name == "tres-bind" else option.name
        named.update(values.per_task(value or "") if name == "tres-per-task" else {name: value or ""})
    return named


def _programs(command: list[str], tasks: int) -> list[list[str]]:
    """Reads the file of `--multi-prog`, whose lines are like `0-3,5 ./worker %t %o`."""
    path, *more = command
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = file.read().replace("\\\n", " ").split("\n")
    found: dict[int, list[str]] = {}
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith("#") or not line.strip():
            continue
        ranks: Sequence[int] = ()
        with contextlib.suppress(ValueError, NodemendError):
            spans, *words = shlex.split(line)
            ranks = (words and (range(tasks) if spans == "*" else list(map(int, hostlist.expand(f"[{spans}]"))))) or ()
        if not ranks or max(ranks) >= tasks:
            raise NodemendError(
                f"{path}, line {number}: expected ranks below {tasks}, such as 0-3,5 or *, and a program"
            )
        for offset, rank in enumerate(ranks):
            found.setdefault(rank, [word.replace("%t", str(rank)).replace("%o", str(offset)) for word in words] + more)
    if missing := set(range(tasks)) - found.keys():
        raise NodemendError(f"{path} names no program for task {min(missing)}")
    return [found[rank] for rank in range(tasks)]
