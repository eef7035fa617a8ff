"""Releases on a host: directories that never change once made, so a running job keeps the code that started it.

`releases/NAME` is a virtual environment that holds the collection. It uses one of `libraries/NAME`.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator

from .. import processes
from ..errors import NodemendError
from ..recovery.kill import end_processes
from . import files

KEPT = 3
"""A checkpoint may name files of the release that it was taken under, so the newest few always stay."""
_COMPLETE = "complete"
_LIBRARIES = "nodemend-libraries.pth"
_MAX_SHEBANG = 127


def is_complete(directory: str) -> bool:
    return os.path.exists(os.path.join(directory, _COMPLETE))


def install_libraries(directory: str, archive: str) -> None:
    with _building(directory):
        _unpack(archive, directory)


def install(directory: str, archive: str, libraries: list[str], commands: dict[str, str]) -> None:
    """`commands` maps each name in bin/ to the Python module whose `main` it runs."""
    import venv

    with _building(directory):
        venv.EnvBuilder(symlinks=True).create(directory)
        packages = os.path.join(directory, "lib", "python{}.{}".format(*sys.version_info), "site-packages")
        _unpack(archive, packages)
        files.apply(files.Wanted(os.path.join(packages, _LIBRARIES), "0644", "\n".join([*libraries, ""])))
        for name, module in commands.items():
            script = f"{_shebang(directory)}\nimport sys\nfrom {module} import main\nsys.exit(main())\n"
            files.apply(files.Wanted(os.path.join(directory, "bin", name), "0755", script))


def _shebang(directory: str) -> str:
    """`-I` keeps out the PYTHONPATH and PYTHONHOME that users' environment modules set."""
    python = os.path.join(directory, "bin", "python")
    if " " not in python and len(line := f"#!{python} -I") <= _MAX_SHEBANG:
        return line
    return f"#!/bin/sh\n'''exec' {shlex.quote(python)} -I \"$0\" \"$@\"\n'''"


@contextlib.contextmanager
def _building(directory: str) -> Iterator[None]:
    """What an interrupted run left is thrown away; a directory counts only once it is marked."""
    shutil.rmtree(directory, ignore_errors=True)
    os.makedirs(directory)
    yield
    files.apply(files.Wanted(os.path.join(directory, _COMPLETE), "0644", ""))


def _unpack(archive: str, directory: str) -> None:
    """Only root can write a release, so what is not compiled now is compiled at every start."""
    import tarfile

    with tarfile.open(archive) as bundle:
        bundle.extraction_filter = lambda member, _: member  # our own archive, checked on the controller
        bundle.extractall(directory)
    subprocess.run([sys.executable, "-Im", "compileall", "-qq", "-j0", directory], check=False, capture_output=True)


def points_to(link: str, target: str) -> bool:
    return os.path.islink(link) and os.readlink(link) == target


def point(link: str, target: str) -> None:
    if os.path.exists(link) and not os.path.islink(link):
        raise NodemendError(f"{link} exists and is not Nodemend's link; move it away")
    os.makedirs(os.path.dirname(link), exist_ok=True)
    draft = f"{link}.{os.getpid()}"
    os.symlink(target, draft)
    os.replace(draft, link)


def running(install_dir: str) -> dict[processes.Process, str]:
    """Our own user's processes that run a release's Python, each with that release."""
    prefix = os.fsencode(os.path.join(install_dir, "releases", ""))
    found = {}
    for process in processes.scan():
        command = processes.content(process.pid, "cmdline")
        if command.startswith(prefix) and processes.owner(process.pid) == os.getuid():
            found[process] = os.fsdecode(prefix + command[len(prefix) :].partition(b"/")[0])
    return found


def end_all(install_dir: str) -> None:
    """End the supervisors, and with them their jobs."""

    def find() -> list[processes.Process]:
        ours = list(running(install_dir))
        return [*processes.below(processes.scan(), [process.pid for process in ours]), *ours]

    end_processes(find, grace=2)


def prune(install_dir: str, needed: set[str]) -> None:
    """Remove old releases that are neither `needed` nor running, and the libraries that only they used."""
    releases = sorted(glob.glob(os.path.join(glob.escape(install_dir), "releases", "*")), key=os.path.getmtime)
    for release in set(releases[:-KEPT]) - needed - set(running(install_dir).values()):
        shutil.rmtree(release)
    named = glob.glob(os.path.join(glob.escape(install_dir), "releases/*/lib/*/site-packages", _LIBRARIES))
    used = {line for path in named for line in os.fsdecode(files.read(path) or b"").splitlines()}
    for libraries in set(glob.glob(os.path.join(glob.escape(install_dir), "libraries", "*"))) - used:
        shutil.rmtree(libraries)
