"""The lab as a site that wants its nodes repaired, and the faults that the tests and the benchmark inject."""

import os
import shlex
import sys
from pathlib import Path

from tests.lab.harness import cgroups
from tests.simulated_bmc import SimulatedBmc
from tests.waiting import wait_for

BMC_PORT = 9623
FAULTS = {
    "n1": ("remount", "umount /shared"),
    "n2": ("free_disk", "mkdir -p /scratch/cache; cat /dev/zero > /scratch/cache/fill || true"),
    "n3": ("restart_service", "systemctl stop licence"),
}


def provision(lab, **more):
    """Only n3 has a BMC that answers."""
    unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    for node in lab.nodes:
        lab.write(node, "/etc/systemd/system/licence.service", unit)
    lab.each(lambda node: lab.sh(node, "systemctl enable --now licence; mkdir /scratch/cache"), lab.nodes)
    login = {"user": SimulatedBmc.user, "password": SimulatedBmc.password}
    variables = {
        "nodemend_checks": {"licence": {"kind": "service", "unit": "licence"}},
        "nodemend_purge": [{"path": "/scratch/cache", "older_than": "0s"}],
        "nodemend_bmc": {"address": lab.controller_address, "port": BMC_PORT, **login},
    }
    lab.playbook("nodemend.hpc.site", variables=variables | more)


def bmc_of(lab, node, directory, kind=SimulatedBmc):
    """Its power switch really kills and boots the host, and notes each use in `directory`/switched."""
    # Back out of the lab's network, since a host's /sys shows the interfaces of whoever booted it.
    outside = ["nsenter", f"--net=/proc/{os.getpid()}/ns/net"]
    command = shlex.join([*outside, sys.executable, str(Path(__file__).with_name("lab"))])
    events = cgroups.paths(node)[0] / "cgroup.events"
    chassis = f"""#!/bin/sh
case "$*" in
  "get power") if grep -qs "populated 1" {events}; then echo power:1; else echo power:0; fi ;;
  "set power 0") echo off >> {directory}/switched; {command} kill {node} ;;
  "set power 1") echo on >> {directory}/switched; {command} start --no-wait {node} ;;
esac
"""
    return kind(directory, address=lab.controller_address, port=BMC_PORT, chassis=chassis, prefix=lab.inside())


def hang(node):
    """Every process stands still, while the kernel goes on accepting connections."""
    (cgroups.paths(node)[0] / "machine/cgroup.freeze").write_text("1")


def wait_for_repair(cluster, node, playbook, outcome="repaired", after=0):
    """The node's first repair after the one numbered `after` must be this."""

    def ended():
        repairs = [each for each in cluster.query("repairs", "--node", node) if each["id"] > after]
        return repairs and repairs[0]["outcome"] not in ("running", "verifying") and repairs[0]

    repair = wait_for(ended, f"{playbook} on {node} to end", timeout=120, every=0.5)
    assert (repair["playbook"], repair["outcome"]) == (playbook, outcome), cluster.nodemend(
        "repairs", repair["id"]
    ).stdout
    return repair


def latest_repair(cluster):
    return max((repair["id"] for repair in cluster.query("repairs")), default=0)
