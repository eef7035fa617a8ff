"""The cgroup v2 tree that holds a node's jobs."""

from __future__ import annotations

import contextlib
import os

from ...plugins.module_utils.errors import NodemendError

SUPERVISORS = "supervisors"
_CONTROLLERS = ("cpu", "cpuset", "memory", "pids")


def locate(path: str) -> str | None:
    """The directory of a cgroup such as `/system.slice/x.service`, or None on a host with no cgroup v2."""
    for mount in ("/sys/fs/cgroup", "/sys/fs/cgroup/unified"):
        if os.path.exists(f"{mount}/cgroup.controllers"):
            return os.path.normpath(f"{mount}/{path}")
    return None


def read(directory: str, name: str) -> str:
    """One of a cgroup's files; empty if its controller is absent."""
    try:
        with open(f"{directory}/{name}", encoding="ascii") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def write(directory: str, name: str, value: object) -> None:
    """Set one of a cgroup's files."""
    descriptor = os.open(f"{directory}/{name}", os.O_WRONLY)
    try:
        os.write(descriptor, str(value).encode())
    finally:
        os.close(descriptor)


def counters(directory: str, name: str) -> dict[str, int]:
    """A file of `key value` lines."""
    return {key: int(value) for key, value in map(str.split, read(directory, name).splitlines())}


def take_over(root: str) -> None:
    """Ready a delegated cgroup for jobs. Only a cgroup with no process of its own can pass controllers on."""
    if not os.path.isdir(root):
        raise NodemendError(f"the jobs' cgroup {root} does not exist; is nodemend-jobs.service running?")
    leaf = f"{root}/{SUPERVISORS}"
    os.makedirs(leaf, exist_ok=True)
    for pid in read(root, "cgroup.procs").split():
        with contextlib.suppress(ProcessLookupError):
            write(leaf, "cgroup.procs", pid)
    for controller in set(_CONTROLLERS).intersection(read(root, "cgroup.controllers").split()):
        write(root, "cgroup.subtree_control", f"+{controller}")


def limit(directory: str, memory: int, cpus: list[int], slots: int, tasks: int) -> None:
    """Confine a cgroup, as far as the controllers exist."""
    limits: dict[str, object] = {"cpu.weight": min(100 * slots, 10_000), "pids.max": tasks, "memory.oom.group": 1}
    if cpus:
        limits["cpuset.cpus"] = ",".join(map(str, cpus))
    if memory:
        limits.update({"memory.max": memory, "memory.swap.max": 0})
    for name, value in limits.items():
        with contextlib.suppress(FileNotFoundError):
            write(directory, name, value)
