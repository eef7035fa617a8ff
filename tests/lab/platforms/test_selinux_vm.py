"""Debian's policy, enforcing. The audit log is the oracle."""

import re

import pytest

from tests.lab.checkpoints.jobs import counter, expect_unbroken_count, roll_back, vm_cluster
from tests.lab.platforms import story

pytestmark = pytest.mark.parametrize("vm", ["selinux"], indirect=True, scope="module")
DENIAL = re.compile(r"denied +\{ (.*?) \}.* scontext=\w+:\w+:(\w+).* tcontext=\w+:\w+:(\w+).* tclass=(\w+)")
# Debian's policy lets udev look at no file behind a loop device, and udev goes on without.
NEVER_ALLOWED = re.compile(r'getattr .*udev-worker.*/layers/image"')


def denials(vm):
    return {found.groups(): found[0] for found in DENIAL.finditer(vm.sh("vm", "cat /var/log/audit/audit.log"))}


def test_site_and_the_main_story_are_denied_nothing(vm):
    assert vm.sh("vm", "getenforce") == "Enforcing"
    vm.sh("vm", "mkdir /shared; echo 'tmpfs /shared tmpfs size=8m 0 0' >> /etc/fstab; mount /shared")
    vm.sh("vm", "useradd --system --create-home probe; systemctl daemon-reload; apt-get update")
    vm.sh("vm", "setsebool allow_execmem on")
    # What the policy denies a host that has no Nodemend, and to which Ansible logs in with a terminal.
    vm.controller("ansible", "all", "-i", vm.inventory, "-m", "raw", "-a", "true")
    before = denials(vm)
    cluster = vm_cluster(vm)
    story.a_job_leaks(cluster, "vm", "/var/lib/nodemend/scratch")
    story.a_lost_share_is_gated_and_repaired(cluster, "vm")
    job = counter(cluster)
    job.checkpoint()
    roll_back(job)
    assert expect_unbroken_count(job)["attempts"] == 2
    assert [line for kind, line in denials(vm).items() if kind not in before and not NEVER_ALLOWED.search(line)] == []
