"""Runs tasks on this job's nodes. Steps that run at once share the job's slots, and wait for free ones."""

from __future__ import annotations

import argparse
import collections
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from . import wire
from .allocation import KIT, Allocation, Host, read_allocation
from .remote import run_on

SLOTS_FILE = "slots"
_WITHOUT_EFFECT = (
    "--cpus-per-task",
    "-c",
    "--cpu-bind",
    "--cpu_bind",
    "--job-name",
    "-J",
    "--mem",
    "--mem-per-cpu",
    "--hint",
    "--distribution",
    "-m",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(f"srun: {message}; Nodemend's srun takes the options in `srun --help`")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = _Parser(prog="srun", description=__doc__, allow_abbrev=False)
    parser.add_argument("-n", "--ntasks", type=_count, help="how many tasks (default: the job's)")
    parser.add_argument("-N", "--nodes", type=_count, help="spread them over this many nodes")
    parser.add_argument("--ntasks-per-node", type=_count)
    parser.add_argument("-w", "--nodelist", help="only on these nodes, separated by commas")
    parser.add_argument("--mpi", help="`none` starts the tasks without mpirun")
    parser.add_argument("--overlap", action="store_true", help="share slots with other steps")
    parser.add_argument("--exclusive", "--exact", "-u", "--unbuffered", action="store_true", help="always so")
    parser.add_argument("--export", choices=["ALL"], help="always so")
    parser.add_argument(*_WITHOUT_EFFECT, metavar="VALUE", help="accepted; the job's own limits apply")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if args.command[:1] == ["--"]:
        del args.command[0]
    if not args.command:
        parser.error("no command was given")
    return args


def _eligible(hosts: list[Host], nodelist: str | None) -> list[Host]:
    names = nodelist.split(",") if nodelist else [host.name for host in hosts]
    if unknown := set(names) - {host.name for host in hosts}:
        sys.exit(f"srun: {min(unknown)} is not one of this job's nodes")
    return [host for host in hosts if host.name in names]


def _shares(hosts: list[Host], args: argparse.Namespace) -> tuple[int, dict[Host, int]]:
    """How many tasks the step has, and the most that each node may take."""
    nodes = args.nodes or len(hosts)
    if nodes > len(hosts):
        sys.exit(f"srun: {nodes} nodes were asked for, and the job has {len(hosts)}")
    whole = nodes * args.ntasks_per_node if args.ntasks_per_node else sum(host.tasks for host in hosts[:nodes])
    tasks = args.ntasks or whole
    most = args.ntasks_per_node or (-(-tasks // nodes) if args.nodes or args.nodelist else tasks)
    shares = {host: min(host.tasks, most) for host in hosts}
    room = sum(sorted(shares.values(), reverse=True)[:nodes])
    if tasks > room:
        sys.exit(f"srun: {tasks} tasks were asked for, and the job has room for {room}")
    return tasks, shares


def _take_slots(allocation: Allocation, args: argparse.Namespace) -> list[Host]:
    """The node of each task. A slot is one locked byte of a file, so it is freed however this process ends."""
    tasks, shares = _shares(_eligible(allocation.hosts, args.nodelist), args)
    slots = os.open(os.path.join(KIT, SLOTS_FILE), os.O_RDWR)
    width = max(host.tasks for host in allocation.hosts)

    def claim(slot: int) -> bool:
        try:
            fcntl.lockf(slots, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 1 + slot)
        except (BlockingIOError, PermissionError):
            return False
        return True

    while True:
        # Byte 0 is the turn to choose: two steps that each held half of what they need would wait for ever.
        fcntl.lockf(slots, fcntl.LOCK_EX, 1, 0)
        placed: list[Host] = []
        used = 0
        for rank, host in enumerate(allocation.hosts):
            if host not in shares or used == args.nodes:
                continue
            spared = max(min(args.nodes or 0, tasks) - used - 1, 0)
            wanted = min(shares[host], tasks - len(placed) - spared)
            mine = 0
            for slot in range(host.tasks):
                if mine < wanted and (args.overlap or claim(rank * width + slot)):
                    mine += 1
            placed += [host] * mine
            used += bool(mine)
        if len(placed) == tasks:
            fcntl.lockf(slots, fcntl.LOCK_UN, 1, 0)
            return placed
        fcntl.lockf(slots, fcntl.LOCK_UN, 0, 0)
        time.sleep(0.1)


def _through_mpirun(mpirun: str, allocation: Allocation, placed: list[Host], command: list[str]) -> int:
    """Nothing tells an MPI program from another, and started alone each rank would think itself the only one."""
    hosts = ",".join(f"{allocation.mpi_name(host)}:{count}" for host, count in collections.Counter(placed).items())
    task = os.path.join(KIT, "task")
    return subprocess.call([mpirun, "-n", str(len(placed)), "-host", hosts, task, *command])


def _directly(allocation: Allocation, placed: list[Host], command: list[str]) -> int:
    def run(number: int) -> int:
        host = placed[number]
        environment = {**os.environ, "SLURM_PROCID": str(number), "SLURM_LOCALID": str(number - placed.index(host))}
        if host != allocation.hosts[allocation.rank]:
            return run_on(host, allocation.key, command, environment, stdin=number == 0)
        stdin = subprocess.DEVNULL if number else None
        return wire.shell_status(subprocess.call(command, env=environment, stdin=stdin))

    with ThreadPoolExecutor(len(placed)) as pool:
        return max(pool.map(run, range(len(placed))))


def main(only_node: str | None = None) -> None:
    """`only_node` names the node of a job that has one task, and so no files of the launcher."""
    args = _parse()
    if not shutil.which(args.command[0]):
        if not os.access(args.command[0], os.X_OK):
            print(f"srun: cannot run {args.command[0]}: no such program", file=sys.stderr)
            sys.exit(127)
        args.command[0] = os.path.join(".", args.command[0])
    # A warning sent to the whole job is for the tasks.
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    if only_node:
        allocation = Allocation([Host(only_node, "", 0, 1)], 0, "")
        placed = allocation.hosts * _shares(_eligible(allocation.hosts, args.nodelist), args)[0]
    else:
        allocation = read_allocation()
        placed = _take_slots(allocation, args)
    os.environ["SLURM_NTASKS"] = os.environ["SLURM_NPROCS"] = os.environ["SLURM_STEP_NUM_TASKS"] = str(len(placed))
    mpirun = shutil.which("mpirun")
    if mpirun and len(placed) > 1 and args.mpi != "none":
        sys.exit(wire.shell_status(_through_mpirun(mpirun, allocation, placed, args.command)))
    sys.exit(_directly(allocation, placed, args.command))
