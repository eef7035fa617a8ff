"""Runs an experiment in namespaces of its own, so that whatever it starts or mounts ends with it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from ansible_collections.nodemend.hpc.files.agent import cgroups

from .hosts import remove_cgroup, sh

APART = ["setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--mount", "--net", "--ipc", "--kill-child", "--mount-proc"]


def launch(module, root, *numbers):
    """The verdict of a module that passes its experiment to `serve`."""
    cgroup = f"/nodemend-soak-{os.getpid()}"
    command = [sys.executable, "-m", module, root, cgroup, *numbers]
    root.chmod(0o755)
    try:
        subprocess.run([*APART, *map(str, command)], cwd=Path(__file__).parents[2], check=True)
    finally:
        remove_cgroup(Path(cgroups.locate(cgroup)))
    return json.loads((root / "verdict.json").read_text())


def serve(experiment):
    """Call `experiment(root, cgroup, *numbers)` inside the namespaces, and hand its verdict to `launch`."""
    assert os.getpid() == 1, "run it through `python -m tests.soak`"
    root, cgroup, *numbers = sys.argv[1:]
    sh("ip", "link", "set", "lo", "up")
    sh("mount", "-t", "tmpfs", "shm", "/dev/shm")
    with open(Path(root, "verdict.json"), "w") as verdict:
        json.dump(experiment(Path(root), cgroup, *map(int, numbers)), verdict)
