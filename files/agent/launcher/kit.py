"""Gives a job its own copy of the launcher, and the environment that makes MPI use it.

A copy, because a job may run for weeks across upgrades, and an enclosed one may not see where the agent is installed.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections.abc import Mapping

from ....plugins.module_utils.errors import NodemendError
from . import programs
from .programs.allocation import ALLOCATION_FILE, Allocation

KIT_NAME = ".nodemend"
SCRIPT = "script"
PYTHON = os.path.realpath(sys.executable)
"""Resolved here, since a job's view may hide the link."""
_PROGRAMS = {"daemon": "daemon", "remote": "remote", "task": "task", "bin/srun": "srun"}
_SOURCES = os.path.dirname(programs.__file__)


def install(directory: str, seen_at: str, allocation: Allocation, uid: int, script: str | None = None) -> None:
    """Fill `directory`, which the job will see at `seen_at`. Only `uid` can read the key."""
    _make_directory(f"{directory}/programs")
    for name in os.listdir(_SOURCES):
        if name.endswith(".py"):
            with open(os.path.join(_SOURCES, name), "rb") as source:
                _write(f"{directory}/programs/{name}", source.read(), 0o644)
    _make_directory(f"{directory}/bin")
    for name, module in _PROGRAMS.items():
        lines = f"import sys\nsys.path.insert(0, {seen_at!a})\nfrom programs.{module} import main\nmain()\n"
        _write(f"{directory}/{name}", os.fsencode(f"#!{PYTHON} -ISB\n{lines}"), 0o755)
    _write_host_files(directory, allocation)
    _write(f"{directory}/{ALLOCATION_FILE}", json.dumps(allocation).encode(), 0o400, uid)
    _write(f"{directory}/slots", b"", 0o600, uid)
    if script is not None:
        _write(f"{directory}/{SCRIPT}", os.fsencode(script), 0o500, uid)


def install_for_one_task(directory: str, allocation: Allocation) -> None:
    """Short jobs come by the thousand and have nothing to launch elsewhere, so they use the agent's own copy."""
    _make_directory(f"{directory}/bin")
    run = f"from {programs.__name__}.srun import main; main({allocation.hosts[0].name!a})"
    line = shlex.join([sys.executable, "-Ic", run])
    _write(f"{directory}/bin/srun", os.fsencode(f'#!/bin/sh\nexec {line} "$@"\n'), 0o755)
    # mpirun looks for it even when it has no use for it.
    os.symlink("/bin/false", f"{directory}/remote")
    _write_host_files(directory, allocation)


def _write_host_files(directory: str, allocation: Allocation) -> None:
    hosts = [(allocation.mpi_name(host), host.tasks) for host in allocation.hosts]
    _write(f"{directory}/hosts", "".join(f"{name} slots={tasks}\n" for name, tasks in hosts).encode(), 0o644)
    _write(f"{directory}/hosts.hydra", "".join(f"{name}:{tasks}\n" for name, tasks in hosts).encode(), 0o644)


def _make_directory(path: str) -> None:
    os.mkdir(path)
    os.chmod(path, 0o755)


def _write(path: str, content: bytes, mode: int, owner: int = -1) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        os.fchown(file.fileno(), owner, -1)
        os.fchmod(file.fileno(), mode)
        file.write(content)


def daemon_command(kit: str, listener: int | None, command: list[str]) -> list[str]:
    return [PYTHON, "-ISB", f"{kit}/daemon", "-" if listener is None else str(listener), *command]


def with_launcher(environment: Mapping[str, str], kit: str, *, whole_nodes: bool) -> dict[str, str]:
    """The job's environment, with what Open MPI 1 to 5, MPICH and Intel MPI need to find the launcher."""
    remote, hosts = f"{kit}/remote", f"{kit}/hosts"
    preferences = {}
    if not whole_nodes:
        # Every job would bind its first rank to the same core, and all the threads of a rank to one.
        preferences = {"OMPI_MCA_hwloc_base_binding_policy": "none", "PRTE_MCA_hwloc_default_binding_policy": "none"}
    return {
        **preferences,
        **environment,
        "PATH": f"{kit}/bin:{environment.get('PATH', os.defpath)}",
        "NODEMEND_HOSTFILE": hosts,
        "NODEMEND_RSH": remote,
        "PRTE_MCA_plm_ssh_agent": remote,
        "PRTE_MCA_prte_default_hostfile": hosts,
        "OMPI_MCA_plm_rsh_agent": remote,
        "OMPI_MCA_orte_default_hostfile": hosts,
        "HYDRA_RMK": "user",
        "HYDRA_LAUNCHER": "rsh",
        "HYDRA_LAUNCHER_EXEC": remote,
        "HYDRA_HOST_FILE": f"{hosts}.hydra",
        "I_MPI_HYDRA_RMK": "user",
        "I_MPI_HYDRA_BOOTSTRAP": "rsh",
        "I_MPI_HYDRA_BOOTSTRAP_EXEC": remote,
        "I_MPI_HYDRA_HOST_FILE": f"{hosts}.hydra",
    }


def own_directory(parent: str, name: str) -> int:
    """Make a directory inside one that the user can change, and return a descriptor that is surely of ours."""
    path = os.path.join(parent, name)
    os.mkdir(path, 0o700)
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    if os.fstat(descriptor).st_uid != os.geteuid() or os.listdir(descriptor):
        os.close(descriptor)
        raise NodemendError(f"{path} was replaced while the job started")
    return descriptor
