"""srun [OPTIONS] COMMAND...: runs tasks on this job's nodes. Steps that run at once share its slots and GPUs."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Callable

from .....plugins.module_utils.errors import NodemendError, explain
from ....common.slurm import filenames, hostlist, options, values
from ....common.slurm.kit_files import KIT, note_failure, own_file
from ....common.slurm.signals import STEP_HELPER
from . import layout, ports, slots, system, wire
from .allocation import Allocation, read_allocation
from .remote import run_on
from .step import Rules, Step, say
from .step_options import OWN_RULES, StepOptions
from .task import Request

_ALWAYS_EXPORTED = ("SLURM", "NODEMEND_", "TMPDIR", "CUDA_", "ROCR_", "OMPI_MCA_", "UCX_TLS", "FI_PROVIDER")
_HOST_FILES = (
    "PRTE_MCA_prte_default_hostfile",
    "OMPI_MCA_orte_default_hostfile",
    "HYDRA_HOST_FILE",
    "I_MPI_HYDRA_HOST_FILE",
)
_UNBOUND = {"OMPI_MCA_hwloc_base_binding_policy": "none", "PRTE_MCA_hwloc_default_binding_policy": "none"}
_IN_ORDER = {"OMPI_MCA_rmaps_base_mapping_policy": "seq", "PRTE_MCA_rmaps_default_mapping_policy": "seq"}
_STREAMS = ("input", "output", "error")
_ECHOED = {
    "cpus-per-task": "CPUS_PER_TASK",
    "gpus": "GPUS",
    "gpus-per-node": "GPUS_PER_NODE",
    "job-name": "JOB_NAME",
    "mpi": "MPI_TYPE",
    "ntasks-per-gpu": "NTASKS_PER_GPU",
    "ntasks-per-node": "NTASKS_PER_NODE",
}


class Launch:
    """A step that has its nodes, and what each of its tasks is to be told."""

    def __init__(self, asked: StepOptions, allocation: Allocation, wish: layout.Wish, parts: list[layout.Part]) -> None:
        self._asked, self._allocation, self._wish, self._parts = asked, allocation, wish, parts
        self._number, self._own = _next_step(), allocation.hosts[allocation.rank]
        self._directory = os.path.abspath(asked.all.get("chdir", "."))
        self._append = asked.all.get("open-mode", "t")[:1].lower() == "a"
        self._patterns = {name: asked.all.get(name) or "all" for name in _STREAMS}
        self._patterns["error"] = asked.all.get("error") or self._patterns["output"]
        self._address = "127.0.0.1" if [part.node for part in parts] == [allocation.rank] else self._own.address
        family = socket.AF_INET6 if ":" in self._address else socket.AF_INET
        stated = os.environ.get(ports.VARIABLE)
        self._ports = ports.parse_ports(stated) if stated else None
        # Where no range is stated, port 0 leaves the choice to the kernel.
        self._listener = ports.listen(family, self._address, self._ports or range(1))
        self._port = self._listener.getsockname()[1]

    def run(self, commands: list[list[str]]) -> int:
        asked, tasks = self._asked, dict(self._tasks(commands))
        limits = asked.number("wait"), asked.get("time", values.whole_minutes, 0.0)
        rules = Rules(self._streams(), bool(asked.number("kill-on-bad-exit")), *limits)
        system.set_limits({"NOFILE": -1})
        step = Step(self._listener, self._allocation.key, [tasks[rank] for rank in range(len(tasks))], rules)
        status, names = step.run(self._starters()), [host.name for host in self._allocation.hosts]
        if len(names) > 1 and (node := step.origin(status)):
            note_failure(status, names.index(node))
        return status

    def _tasks(self, commands: list[list[str]]) -> Iterator[tuple[int, tuple[str, Request]]]:
        asked, rooms = self._asked, self._asked.rooms(self._allocation.hosts)
        shared, binding = self._shared_variables(), values.binding(asked.binding())
        limits = asked.get("propagate", lambda text: values.limits(text or "ALL"), values.limits("ALL"))
        os.umask(umask := os.umask(0))
        untouched = OWN_RULES in asked.environment and not asked.handles_gpus
        find = functools.cache(self._find)
        for node_id, (node, ranks, room) in enumerate(self._parts):
            name = self._allocation.hosts[node].name
            own = {
                "CPUS_ON_NODE": len(room.cpus if asked.exact else rooms[node].cpus),
                **({} if untouched else {"GPUS_ON_NODE": len(room.gpus) or None}),
                "GTIDS": ",".join(map(str, ranks)),
                "NODEID": node_id,
                "TOPOLOGY_ADDR": name,
                "UMASK": f"{umask:04o}",
            }
            for local_id, rank in enumerate(ranks):
                variables = {**shared, **_prefixed({**own, "PROCID": rank, "LOCALID": local_id})}
                files = [self._file(stream, self._names(name, node_id, rank)) for stream in _STREAMS]
                label = f"{rank:>{len(str(self._wish.tasks - 1))}}: " * ("label" in asked.all)
                unbuffered = "unbuffered" in asked.all and not label
                gpus = layout.bind(binding, room.gpus, local_id) if asked.handles_gpus else None
                command = [find(commands[rank][0]), *commands[rank][1:]]
                settings = self._append, label, unbuffered, gpus, umask, limits
                yield rank, (name, Request(command, self._directory, variables, files, *settings))

    def _find(self, program: str) -> str:
        """As in Slurm, one that is not on the PATH may lie in the directory."""
        return ("/" not in program and shutil.which(program)) or os.path.join(self._directory, program)

    def _shared_variables(self) -> dict[str, str | None]:
        asked, wish, environment = self._asked, self._wish, self._asked.environment
        counts = hostlist.fold_counts(len(part.ranks) for part in self._parts)
        few = wish.tasks <= wish.nodes and ("ntasks" in asked.all or "cpus-per-task" not in asked.all)
        described: dict[str, object] = {
            **{name: asked.typed[option] for option, name in _ECHOED.items() if option in asked.typed},
            **dict.fromkeys(("STEP_ID", "STEPID"), self._number),
            **dict.fromkeys(("STEP_TASKS_PER_NODE", "TASKS_PER_NODE"), counts),
            **dict.fromkeys(("LAUNCH_NODE_IPADDR", "SRUN_COMM_HOST"), self._own.address or self._address),
            **dict.fromkeys(("SRUN_COMM_PORT", "STEP_LAUNCHER_PORT"), self._port),
            "STEP_NODELIST": hostlist.fold(self._allocation.hosts[part.node].name for part in self._parts),
            "STEP_NUM_NODES": wish.nodes,
            "STEP_NUM_TASKS": wish.tasks,
            "DISTRIBUTION": asked.all.get("distribution", "cyclic" if few else "block").partition("=")[0],
        }
        if wish.tasks == 1 and shutil.which("orted"):
            # By this one name, Open MPI up to 4 would look for Slurm itself in a task that `mpirun` did not start.
            described["STEP_ID"] = None
        if "preserve-env" not in asked.all:
            described.update(NTASKS=wish.tasks, NPROCS=wish.tasks, NNODES=wish.nodes)
        if binding := asked.binding():
            described["TRES_BIND"] = f"gres/gpu:{binding}"
        if wish.tasks_per_gpu:
            described["NTASKS_PER_TRES"] = wish.tasks_per_gpu
        # What the tasks' starter is given differently, or changes.
        restored = {
            name: environment.get(name)
            for name in (*_HOST_FILES, *_UNBOUND, *_IN_ORDER, "PWD", "LC_CTYPE", STEP_HELPER)
        }
        if not environment.get("TMPDIR", "").startswith(environment.get("NODEMEND_SCRATCH", "/")):
            # The script has chosen its own, which the other nodes would replace with the job's.
            restored["TMPDIR"] = environment.get("TMPDIR")
        if environment.get("NODEMEND_GPUS") and not asked.handles_gpus and "NODEMEND_SCRIPT_PID" in environment:
            # They came with --exclusive, and Slurm names none to a step that has not asked.
            restored.update(CUDA_VISIBLE_DEVICES=None, ROCR_VISIBLE_DEVICES=None)
        return {**restored, **self._exported(), **_prefixed(described)}

    def _exported(self) -> dict[str, str | None]:
        """The changes that `--export` makes. As in Slurm, with ALL a variable that is set keeps its value."""
        items, environment = values.exports(self._asked.all.get("export", "ALL")), self._asked.environment
        given = {name: value for name, equals, value in (item.partition("=") for item in items) if equals}
        if "ALL" in map(str.upper, items):
            return {name: value for name, value in given.items() if name not in environment}
        dropped = (name for name in environment if name not in items and not name.startswith(_ALWAYS_EXPORTED))
        return {**dict.fromkeys(dropped), **given}

    def _names(self, node: str, node_id: int = 0, rank: int = 0) -> filenames.Names:
        def number(name: str) -> int | None:
            text = environment.get(f"SLURM_{name}", "")
            return int(text) if text.isdecimal() else None

        environment = self._asked.environment
        name, user = environment.get("SLURM_JOB_NAME", ""), environment.get("SLURM_JOB_USER", "")
        array = number("ARRAY_JOB_ID"), number("ARRAY_TASK_ID")
        return filenames.Names(number("JOB_ID") or 0, name, user, node, *array, self._number, node_id, rank)

    def _file(self, stream: str, names: filenames.Names) -> str | None:
        """What the task's keeper opens for a stream, or None where `srun` passes it on."""
        pattern = self._patterns[stream]
        if pattern.lower() == "none" or (pattern.isdecimal() and int(pattern) != names.task):
            return os.devnull
        return filenames.fill(pattern, names) if filenames.is_per_task(pattern) else None

    def _streams(self) -> list[int]:
        streams = [0, 1, 2]
        for number, pattern in enumerate(self._patterns.values()):
            if not (pattern.lower() in ("all", "none", "-") or pattern.isdecimal() or filenames.is_per_task(pattern)):
                path = filenames.fill(pattern, self._names(self._own.name))
                streams[number] = system.open_output(path, self._append) if number else os.open(path, os.O_RDONLY)
        return streams

    def _starters(self) -> list[Callable[[], int]]:
        """Nothing tells an MPI program from another, and without `mpirun` each rank would think itself the only one."""
        keepers, environment = [os.path.join(KIT, "task"), self._address, str(self._port)], self._asked.environment
        if self._ports:
            environment = ports.for_step(environment, self._ports)
        if self._wish.tasks > 1 and self._asked.all.get("mpi") != "none" and (mpirun := shutil.which("mpirun")):
            hosts, settings = self._placement()
            environment = {name: value for name, value in environment.items() if name not in _HOST_FILES}
            command = [mpirun, "-n", str(self._wish.tasks), "-host", hosts, *keepers]
            return [_start(command, {**environment, **settings, STEP_HELPER: "1"})]
        starters = []
        for node, ranks, _ in self._parts:
            command, host = [*keepers, *map(str, ranks)], self._allocation.hosts[node]
            elsewhere = functools.partial(run_on, host, self._allocation.key, command, environment, stdin=False)
            starters.append(_start(command, dict(environment)) if host == self._own else elsewhere)
        return starters

    def _placement(self) -> tuple[str, dict[str, str]]:
        """The list of hosts and the variables by which `mpirun` gives each node the ranks that it has."""
        allocation = self._allocation
        names = {part.node: allocation.mpi_name(allocation.hosts[part.node]) for part in self._parts}
        order = [node for _, node in sorted((rank, part.node) for part in self._parts for rank in part.ranks)]
        if order != sorted(order):
            return ",".join(map(names.__getitem__, order)), {**_UNBOUND, **_IN_ORDER}
        # Steps that run at once would all bind to the first cores.
        whole = len(order) == sum(len(room.cpus) for room in self._asked.rooms(allocation.hosts))
        return ",".join(f"{names[part.node]}:{len(part.ranks)}" for part in self._parts), {} if whole else _UNBOUND


def _start(command: list[str], environment: dict[str, str]) -> Callable[[], int]:
    process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, cwd="/")

    def pass_errors_on() -> None:
        for line in process.stderr or ():
            # Open MPI warns so at random, when its child is quicker than itself.
            if b"Warning: setpgid" not in line:
                with contextlib.suppress(OSError):
                    wire.write_all(2, line)

    def wait() -> int:
        (errors := threading.Thread(target=pass_errors_on, daemon=True)).start()
        status = process.wait()
        errors.join(1)
        return wire.shell_status(status)

    return wait


def _prefixed(variables: dict[str, object]) -> dict[str, str | None]:
    return {f"SLURM_{name}": None if value is None else str(value) for name, value in variables.items()}


def _next_step() -> int:
    with open(own_file("steps"), "ab", buffering=0) as file:
        file.write(b".")
        return file.tell() - 1


def _run(asked: StepOptions) -> int:
    allocation = read_allocation()
    wish = asked.wish(allocation.hosts, lambda message: None if "quiet" in asked.all else say(f"warning: {message}"))
    rooms = asked.rooms(allocation.hosts)
    if not (parts := layout.place(wish, rooms, dict(enumerate(rooms)))):
        gpus = f" and {wish.gpus(-(-wish.tasks // wish.nodes))} GPUs on each" if wish.gpus(1) else ""
        asks = f"{wish.tasks} tasks were asked for, with {wish.cpus_per_task} slots each, on {wish.nodes} nodes{gpus}"
        has = hostlist.fold_counts(len(room.cpus) for room in rooms)
        raise NodemendError(f"{asks}, and the job's nodes have {has} slots and {len(rooms[0].gpus)} GPUs each")
    commands = asked.commands(wish.tasks)
    if "overlap" not in asked.all:
        # As in Slurm, one second means at once.
        patience = asked.number("immediate") if "immediate" in asked.all else math.inf
        parts = slots.take(wish, rooms, time.monotonic() + (patience > 1) * patience)
    return Launch(asked, allocation, wish, parts).run(commands)


def main() -> None:
    # The `app` engine asks for restart files through the topmost process that has a handler.
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = 255
    try:
        asked = StepOptions(sys.argv[1:], system.given_environment())
        if asked.all.keys() & {"help", "usage"}:
            names = " ".join(f"--{name}" for name, option in sorted(options.SRUN.items()) if option.fate == "works")
            print(f"{__doc__}\n\nThese work as in Slurm: {names}")
            return
        status = 1
        status = _run(asked)
    except (NodemendError, OSError) as error:
        say(f"error: {explain(error)}")
    # A thread may be waiting for input.
    os._exit(status)
