"""Gives a job its own copy of the launcher, and the environment that makes MPI use it.

A copy, because a job may run for weeks across upgrades, and an enclosed one may not see where the agent is installed.
"""

from __future__ import annotations

import functools
import importlib.util
import io
import json
import marshal
import os
import sys
import zipfile
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path

from ....plugins.module_utils.errors import NodemendError
from ...common.slurm.kit_files import KIT_NAME as KIT_NAME
from .programs.allocation import ALLOCATION_FILE, Allocation
from .programs.slots import SLOTS_FILE

SCRIPT = "script"
PYTHON = os.path.realpath(sys.executable)
"""Resolved here, since a job's view may hide the link."""
_ARCHIVE = "launcher"
_PROGRAMS = {
    **{name: f"files.agent.launcher.programs.{name}" for name in ("daemon", "remote", "start", "task")},
    **{f"bin/{name}": f"files.cli.in_job.{name}" for name in ("sbatch", "scancel", "scontrol")},
    "bin/srun": "files.agent.launcher.programs.srun",
}
_PROFILE = """{ # What bash -x would show of this is dropped.
    case :$PATH: in
        *:"${BASH_SOURCE%/*}/bin":*) ;;
        *) ! shopt -q login_shell || PATH=${BASH_SOURCE%/*}/bin:$PATH ;;
    esac
} 2> /dev/null
"""
"""For bash, after /etc/profile has set PATH anew. The agent's role puts the like in /etc/profile.d for other shells."""
_SOURCES = (
    "files/agent/launcher/programs/*.py",
    "files/cli/in_job/*.py",
    "files/common/slurm/*.py",
    "files/common/arguments.py",
    *(f"files/cli/{name}.py" for name in ("job_options", "job_script", "slurm_variables", "spellings")),
    *(f"plugins/module_utils/{name}.py" for name in ("errors", "limits", "local_socket", "processes", "text", "units")),
)
"""All that the programs import, besides the standard library."""


@functools.cache
def archive() -> bytes:
    """One executable file with all programs, which runs the one that it is called as.

    It has the compiled code for a quick start, and the sources for another Python.
    """
    root, content = Path(__file__).parents[3], io.BytesIO()
    modules = {os.path.basename(name): f"kit.{module}" for name, module in _PROGRAMS.items()}
    run = f"import importlib, sys\nimportlib.import_module({modules}[sys.argv[0].rpartition('/')[2]]).main()\n"
    sources = {Path("kit", path.relative_to(root)): path for each in _SOURCES for path in root.glob(each)}
    content.write(os.fsencode(f"#!{PYTHON} -ISB\n"))
    with zipfile.ZipFile(content, "a") as files:
        files.writestr("__main__.py", run)
        for package in {parent / "__init__.py" for name in sources for parent in list(name.parents)[:-1]} - {*sources}:
            files.writestr(str(package), "")
        for name, path in sources.items():
            # The header's 1 marks code that is not checked against its source.
            header = importlib.util.MAGIC_NUMBER + (1).to_bytes(12, "little")
            files.writestr(f"{name}c", header + marshal.dumps(SourceFileLoader("", str(path)).get_code("")))
            files.writestr(str(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def install(directory: str, seen_at: str) -> None:
    """Put the programs in `directory`, which the job will see at `seen_at`."""
    _write(f"{directory}/{_ARCHIVE}", archive(), 0o755)
    _make_directory(f"{directory}/bin")
    for name in _PROGRAMS:
        os.symlink(f"{seen_at}/{_ARCHIVE}", f"{directory}/{name}")
    _write(f"{directory}/profile", _PROFILE.encode(), 0o644)


def describe_job(directory: str, allocation: Allocation, uid: int, script: str | None = None) -> None:
    """Add what the programs must know of the job. Only `uid` can read the key."""
    _write_host_files(directory, allocation)
    _write(f"{directory}/{ALLOCATION_FILE}", json.dumps(allocation).encode(), 0o400, uid)
    _write(f"{directory}/{SLOTS_FILE}", b"", 0o600, uid)
    if script is not None:
        _write(f"{directory}/{SCRIPT}", os.fsencode(script), 0o500, uid)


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
    """The job's environment, with what Open MPI 1 to 6, MPICH and Intel MPI need to find the launcher."""
    remote, hosts = f"{kit}/remote", f"{kit}/hosts"
    preferences = {}
    if not whole_nodes:
        # Every job would bind its first rank to the same core, and all the threads of a rank to one.
        preferences = {"OMPI_MCA_hwloc_base_binding_policy": "none", "PRTE_MCA_hwloc_default_binding_policy": "none"}
    return {
        **preferences,
        "BASH_ENV": f"{kit}/profile",
        **environment,
        "PATH": f"{kit}/bin:{environment.get('PATH', os.defpath)}",
        "NODEMEND_BIN": f"{kit}/bin",
        "NODEMEND_HOSTFILE": hosts,
        "NODEMEND_RSH": remote,
        "PRTE_MCA_plm_ssh_agent": remote,
        "PRTE_MCA_prte_default_hostfile": hosts,
        # Open MPI 6 still heeds the names that 5 needs, but would complain of them in the job's output.
        "PMIX_MCA_mca_base_suppress_deprecated_warning": "1",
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
