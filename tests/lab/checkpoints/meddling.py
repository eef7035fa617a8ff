"""Holds a checkpoint up halfway, and ends an attempt."""

import subprocess

from tests.waiting import wait_for

STALLING_CRIU = """#!/bin/sh
if [ "$1" = dump ]; then
    while [ -e /usr/local/stall ]; do sleep 0.05; done
fi
exec /usr/sbin/criu "$@"
"""


def let_criu_stall(lab):
    for node in lab.nodes:
        lab.write(node, "/usr/local/sbin/criu", STALLING_CRIU, mode="755")


def stall_a_checkpoint(lab, job, node):
    """Returns the command that waits for it."""
    lab.on(node, "touch", "/usr/local/stall")
    command = lab.command("head", "nodemend", "checkpoint", job.id, user="alice")
    asking = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: lab.ok(node, "pgrep -f '[c]riu dump'"), "the dump to begin")
    return asking


def interrupt(lab, job):
    """End the attempt as a node's shutdown does, which is quicker than waiting for a dead node to be noticed."""
    node = job.show()["nodes"][0]
    supervisors = "/sys/fs/cgroup/system.slice/nodemend-jobs.service/supervisors/cgroup.procs"
    first = f"head -1 /sys/fs/cgroup/system.slice/nodemend-jobs.service/{job.id}.*/job/cgroup.procs"
    lab.sh(node, f"p=$({first}); until grep -qx $p {supervisors}; do p=$(ps -o ppid= $p); done; kill $(ps -o ppid= $p)")
