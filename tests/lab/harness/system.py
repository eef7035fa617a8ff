"""Where the lab keeps its state, and how it runs the machine's tools."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[3]
STATE = Path("/var/lib/nodemend-lab")
TOOLS = ("systemd-nspawn", "mmdebstrap", "apt-ftparchive", "mkfs.btrfs", "ip", "nsenter", "ssh", "nc")


class LabError(Exception):
    """A failure that one message explains."""


def run(*command: object, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a command with its output captured; a failure shows that output."""
    words = [str(word) for word in command]
    if options.get("input") is None:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(words, check=False, capture_output=True, text=True, errors="replace", **options)
    if check and done.returncode:
        output = done.stdout[-4000:] + done.stderr[-4000:]
        raise LabError(f"{' '.join(done.args)} exited with {done.returncode}\n{output}")
    return done


def cgroup_trees() -> list[Path]:
    """The cgroup v2 tree, and after it systemd's own tree on a machine that has both."""
    top = Path("/sys/fs/cgroup")
    if (top / "cgroup.controllers").exists():
        return [top]
    return [top / "unified", top / "systemd"]


def obstacle() -> str | None:
    """Why the lab cannot run on this machine, if it cannot."""
    if os.geteuid() != 0:
        return "the lab needs root"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"the lab needs {', '.join(missing)}: run .ci/install"
    if not os.access(cgroup_trees()[0] / "cgroup.procs", os.W_OK):
        return "the lab needs a writable cgroup v2 tree"
    if not Path("/dev/loop-control").exists():
        return "the lab needs loop devices"
    return None
