"""The cgroup v2 tree that holds a node's jobs."""

from __future__ import annotations

import contextlib
import os

from ...plugins.module_utils.errors import NodemendError

SUPERVISORS = "supervisors"
_CONTROLLERS = ("cpuset", "memory")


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


def counter(directory: str, name: str, key: str) -> int:
    """One number of a file of `key value` lines."""
    return int(dict(line.split() for line in read(directory, name).splitlines()).get(key, 0))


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


def limit(directory: str, memory: int, cpus: list[int]) -> None:
    """Confine a cgroup, as far as the controllers exist."""
    limits = {"cpuset.cpus": ",".join(map(str, cpus))} if cpus else {}
    if memory:
        limits.update({"memory.max": str(memory), "memory.swap.max": "0", "memory.oom.group": "1"})
    for name, value in limits.items():
        with contextlib.suppress(FileNotFoundError):
            write(directory, name, value)
