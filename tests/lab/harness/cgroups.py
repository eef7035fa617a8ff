"""Everything that the lab starts lives under one cgroup, so that it can be found and ended even after a crash."""

import contextlib
from pathlib import Path

from ...waiting import wait_for
from .system import cgroup_trees


def paths(name: str = "") -> list[Path]:
    """One cgroup's directory in each tree, cgroup v2 first. With no name, the lab's own."""
    return [tree / "nodemend-lab" / name for tree in cgroup_trees()]


def entering(cgroup: Path, *command: object) -> list[str]:
    """The command line that runs a command in a cgroup."""
    return ["sh", "-c", 'mkdir -p "$0" && echo 0 > "$0/cgroup.procs" && exec "$@"', str(cgroup), *map(str, command)]


def populated(name: str) -> bool:
    try:
        return "populated 1" in (paths(name)[0] / "cgroup.events").read_text()
    except FileNotFoundError:
        return False


def destroy(name: str = "") -> None:
    """Kill every process in a cgroup at once, and remove it."""
    if populated(name):
        (paths(name)[0] / "cgroup.kill").write_text("1")
    wait_for(lambda: all(map(_remove, paths(name))), f"the processes of {paths(name)[0]} to end", every=0.02)


def _remove(top: Path) -> bool:
    for directory in sorted(top.glob("**/"), reverse=True):
        with contextlib.suppress(OSError):
            directory.rmdir()
    return not top.exists()
