"""The checks against a kernel of their own: /dev/kmsg, in-band IPMI, NFS behind autofs, and quotas."""

import base64
import subprocess

import pytest
import yaml

from tests.lab.harness.system import CHECKOUT

HOME = "/opt/code/ansible_collections/nodemend/hpc"
PRELUDE = """
import subprocess
from tests.checking import *
def sh(line): subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)
"""


@pytest.fixture(scope="module")
def python(vm):
    """Runs Python in the machine, with the checks and their test helpers at hand, and returns what it printed."""
    vm.install("vm", "python3-pyghmi", "quota")
    parts = ["plugins/module_utils", "tests/checking.py", "tests/waiting.py"]
    packed = subprocess.check_output(["tar", "-cz", "--exclude=__pycache__", *parts], cwd=CHECKOUT)
    vm.sh("vm", f"mkdir -p {HOME} /root/state; base64 -d | tar -xzC {HOME}", input=base64.b64encode(packed).decode())
    return lambda code: vm.sh("vm", f"PYTHONPATH=/opt/code:{HOME} python3 -", input=PRELUDE + code, timeout=900)


def test_in_band_ipmi(vm, python):
    seen = python("""
ipmi, node = check("ipmi", timeout="10m"), host(state_dir="/root/state")
print(ipmi.run(node).message)
from pyghmi.ipmi.command import Command
Command().raw_command(netfn=0x0A, command=0x44, data=(0, 0, 2, 0, 0, 0, 0, 0x20, 0, 4, 0x0C, 9, 0x6F, 1, 255, 255))
print(ipmi.run(node).message)
""").splitlines()
    assert seen[0].endswith("sensors are within their limits")
    assert seen[1] == "the BMC logged Sensor 32.9.0: Uncorrectable error"
    module = ("ansible", "-i", vm.inventory, "vm", "-m", "nodemend.hpc.ipmi_info", "-a", "timeout=10m")
    info = yaml.safe_load(vm.controller(*module).stdout.partition("=>")[2])
    assert (info["present"], info["power"], info["events"][-1]["type"]) == (True, "on", "Memory")


def test_a_real_read_only_remount_gates_over_a_restart_until_it_is_cleared(python):
    seen = python("""
sh("mkfs.ext4 -q /dev/vdb 64M; mount -o errors=remount-ro /dev/vdb /mnt")
checks = {"kernel_log": {"timeout": "5m"}}
with watching(checks, state_dir="/root/state") as monitor:
    monitor.wait_until_healthy()
    sh("echo broken > /sys/fs/ext4/vdb/trigger_fs_error")
    print(monitor.wait_for_fault("kernel_log").message)
print(look("io", path="/mnt")[0])
with watching(checks, state_dir="/root/state") as monitor:
    monitor.wait_for_runs("kernel_log", 5)
    print(list(monitor.faults()))
    sh("umount /mnt; e2fsck -y /dev/vdb; mount /dev/vdb /mnt")
    monitor.wait_for_runs("kernel_log", 2)
    monitor.clear("kernel_log")
    monitor.wait_until_healthy()
with watching(checks, state_dir="/root/state") as monitor:
    monitor.wait_for_runs("kernel_log", 5)
    print(list(monitor.faults()), look("io", path="/mnt")[0])
""").splitlines()
    assert seen[0].startswith("EXT4-fs error (device vdb)")
    assert seen[1:] == ["fail", "['kernel_log']", "[] pass"]


def test_nfs_behind_autofs_passes_until_its_directory_or_its_export_goes(python):
    seen = python("""
sh("mkdir -p /srv/proj /proj; mount -t tmpfs none /srv/proj; mkdir /srv/proj/a; systemctl start nfs-server")
sh("exportfs -o rw,fsid=7 127.0.0.1:/srv/proj")
sh("echo 127.0.0.1:/srv/proj/a /proj nfs4 noauto,x-systemd.automount >> /etc/fstab")
sh("systemctl daemon-reload; systemctl start proj.automount")
node = host()
mount = check("mount", max_latency="5m").members(node)["mount:/proj"]
print(mount.run(node).status, [row.split()[2] for row in open("/proc/mounts") if " /proj " in row])
sh("rmdir /srv/proj/a")
print(mount.run(node).message)
sh("umount /proj; mkdir /srv/proj/a; exportfs -u 127.0.0.1:/srv/proj")
print(mount.run(node).status)
""").splitlines()
    assert seen == ["pass ['autofs', 'nfs4']", "/proj is stale: Stale file handle", "fail"]


def test_one_users_full_quota_is_no_fault(vm, python):
    vm.sh("vm", "mkfs.ext4 -q -O quota /root/quota.img 64M; mkdir /quota; mount -o usrquota /root/quota.img /quota")
    vm.sh("vm", "chmod 1777 /quota; setquota alice 1024 1024 0 0 /quota")
    filling = vm.on("vm", "dd", "if=/dev/zero", "of=/quota/mine", "bs=1M", "count=2", user="alice", check=False)
    assert "quota exceeded" in filling.stderr
    assert python('print([look(kind, path="/quota")[0] for kind in ("disk", "io", "mount")])') == str(["pass"] * 3)


def test_after_a_reboot_the_new_log_is_read_from_its_start_and_gates_nothing(vm, python):
    first = 'print(check("kernel_log").run(host(state_dir="/root/state")).status)'
    python(first)
    vm.reboot()
    assert python(first) == "pass"
    vm.sh("vm", "echo 'EDAC MC0: 1 UE on DIMM 3' > /dev/kmsg")
    assert python(first) == "fail"
