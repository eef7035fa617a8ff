"""The agent ends a slurmstepd only with proof. A shell with its title is the double."""

import os
import subprocess

import pytest
from ansible_collections.nodemend.hpc.files.agent.slurm import stranded_step
from ansible_collections.nodemend.hpc.files.agent.slurm_place import Place
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a slurmstepd is root's")
# Its first child is the anchor, which ends with its input.
DAEMON = "exec 3<&0; read -r _ <&3 & echo $!; {} wait $anchor; kill -STOP $$"


@pytest.mark.parametrize(
    ("title", "case", "ended"),
    [
        ("7.0", "", True),
        ("7.0", "another child", False),
        ("7.0", "a process in its cgroup", False),
        ("7.0", "a reused PID", False),
        ("7.batch", "", False),
        ("7.extern", "", False),
        ("77.0", "", False),
    ],
)
def test_only_the_empty_daemon_of_our_own_step_is_ended(tmp_path, title, case, ended):
    script = DAEMON.format("anchor=$!;" + "sleep 3 &" * (case == "another child"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([f"slurmstepd: [{title}]", "-c", script], executable="/bin/bash", **pipes) as daemon:
        try:
            anchor = processes.read(int(daemon.stdout.readline()))
            place = Place(1, os.getuid(), 7, 0, 0, [1], anchor.identity, [], f"{tmp_path}/task_0")
            place.step_daemon = stranded_step.daemon_of(anchor, 7)
            if case == "a reused PID":
                place.step_daemon = daemon.pid, place.step_daemon[1] - 1
            (tmp_path / "cgroup.events").write_text(f"populated {int(case == 'a process in its cgroup')}\n")
            daemon.stdin.close()
            assert stranded_step.end(place) == ended
            assert daemon.wait(5) == -9 if ended else daemon.poll() is None
        finally:
            daemon.kill()
