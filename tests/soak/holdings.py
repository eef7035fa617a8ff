"""What the lab's hosts hold before and after a run of saves and restores."""

import contextlib
import os

from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.waiting import wait_for

ON_NODES = {
    "users' processes": "pgrep -u alice",
    # /run/user/0 comes and goes with Ansible's SSH connection.
    "mounts": "grep -v ' /run/user/' /proc/1/mountinfo",
    "namespaces": "lsns --noheadings --type net; lsns --noheadings --type pid",
    "network devices": "ip -oneline link",
    "firewall tables": "nft list tables",
    "cgroups": "find /sys/fs/cgroup/system.slice/nodemend-jobs.service -type d",
    "scratch directories": "ls -A /scratch/nodemend",
    "attempts": "ls -A /var/lib/nodemend/agent/attempts",
}
SLACK = {"descriptors": 5, "MiB": 16}
"""Connections come and go, and caches fill."""


def _start(process):
    return process.start


class Holdings:
    def __init__(self, lab):
        self._lab = lab
        self._before = self._count()

    def leaks(self):
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not self._changes(), every=2, timeout=40)
        return self._changes()

    def _changes(self):
        def allowed(what, count):
            slack = SLACK.get(what.partition(" ")[0])
            return count <= self._before[what] + slack if slack else count == self._before[what]

        return [
            f"{what} went from {self._before[what]} to {n}" for what, n in self._count().items() if not allowed(what, n)
        ]

    def _count(self):
        lab = self._lab
        found = {"subvolumes": int(lab.sh("head", "find /srv/nodemend -inum 256 | wc -l"))}
        for node in lab.nodes:
            found |= {f"{what} on {node}": int(lab.sh(node, f"{{ {how}; }} | wc -l")) for what, how in ON_NODES.items()}
        for host, daemon in (("head", "server"), *((host, "agent") for host in lab.hosts)):
            main = min(filter(None, map(processes.read, lab.pids(host, f"nodemend-{daemon}.service"))), key=_start)
            found[f"descriptors of the {daemon} on {host}"] = len(os.listdir(f"/proc/{main.pid}/fd"))
            found[f"MiB of the {daemon} on {host}"] = main.rss >> 20
        return found
