"""The storage role with a real disk and real NFS. The VM is the file server, and under a second name its client."""

import json

import pytest
import yaml

from tests.lab.builds.helpers import apply, changes, refusal
from tests.waiting import wait_for


@pytest.fixture
def pair(vm, tmp_path, monkeypatch):
    """`pair(group)`: `vm` serves /srv/nodemend from its spare disk, and `client` mounts it at /mnt/jobs."""
    connection = yaml.safe_load(vm.inventory.read_text())["all"]["hosts"]["vm"]
    server = {**connection, "storage_device": "/dev/vdb", "storage_root": "/srv/nodemend"}
    client = {**connection, "storage_root": "/mnt/jobs"}
    monkeypatch.setattr(vm, "inventory", tmp_path / "hosts.json")

    def write(group):
        groups = {"nodemend_storage": {"hosts": {"vm": server}}, group: {"hosts": {"client": client}}}
        vm.inventory.write_text(json.dumps({"all": {"vars": {"storage_address": "127.0.0.1"}, "children": groups}}))

    return write


def test_disk_export_mount_and_reboot(vm, pair):
    pair("nodemend_compute")
    vm.sh("vm", "echo precious | dd of=/dev/vdb bs=1k seek=700 conv=fsync")
    assert "holds data of an unknown kind" in refusal(vm, "storage", "--limit=vm")
    vm.sh("vm", "dd if=/dev/zero of=/dev/vdb bs=1M count=1 conv=fsync")
    assert changes(apply(vm, "storage", "--check")) > 0
    assert not vm.ok("vm", "blkid -p /dev/vdb")

    apply(vm, "storage")
    kind, options = vm.sh("vm", "findmnt -no FSTYPE,OPTIONS /mnt/jobs").split()
    assert kind == "nfs4"
    assert {"nosuid", "nodev", "hard"} <= set(options.split(","))

    # What is written over NFS is in a snapshot, and a new subvolume shows at once, even where it was just missed.
    vm.sh("vm", "btrfs subvolume create /srv/nodemend/job; chown alice /srv/nodemend/job")
    vm.sh("vm", "echo result > /mnt/jobs/job/out; ! test -e /mnt/jobs/copy", user="alice")
    vm.sh("vm", "btrfs subvolume snapshot /srv/nodemend/job /srv/nodemend/copy; touch /mnt/jobs/by-root")
    assert vm.sh("vm", "cat /mnt/jobs/copy/out; stat -c %U /srv/nodemend/by-root").split() == ["result", "root"]

    vm.reboot()
    wait_for(lambda: vm.ok("vm", "grep result /mnt/jobs/job/out"), "the mounts to come back", 300, every=2)
    assert changes(apply(vm, "storage")) == 0

    pair("nodemend_login")
    apply(vm, "storage")
    assert not vm.ok("vm", "touch /mnt/jobs/by-root-of-a-login-host")
    assert vm.ok("vm", "touch /mnt/jobs/job/by-alice", user="alice")
