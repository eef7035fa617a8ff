"""The blcr role in the VM. It builds a double of BLCR: two tiny kernel modules, and commands that use CRIU."""

import pytest

from tests.lab.builds.helpers import HERE, apply, changes, source_double

LOADED = "cut -d' ' -f1 /proc/modules | grep ^blcr | tac; cat /proc/checkpoint/ctrl"
PATCHES = [str(HERE / "greeting.patch")]
OBSTACLES = r"""
echo PRELINKING=yes > /etc/default/prelink
printf '#!/bin/sh\necho "$@" > /run/prelink-double\n' | install /dev/stdin /usr/sbin/prelink
printf 'enable-cache passwd yes\nshared passwd yes\n' > /etc/nscd.conf
"""


def pose_as_old_kernel(vm, inventory):
    """Give the kernel a second name, from the 2.6 series, under which a Python started through setarch sees it."""
    real, old = vm.sh("vm", "uname -r; setarch --uname-2.6 uname -r").split()
    vm.write("vm", "/usr/local/bin/old-python", '#!/bin/sh\nexec setarch --uname-2.6 python3 "$@"\n', mode="755")
    vm.sh("vm", f"mkdir /lib/modules/{old}; ln -s ../{real}/build /lib/modules/{old}; touch /boot/System.map-{old}")
    inventory.write_text("vm ansible_python_interpreter=/usr/local/bin/old-python blcr_kernel_packages=[]\n")
    return old


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return {**source_double("blcr", tmp_path_factory.mktemp("blcr")), "blcr_newest_kernel": "99"}


def test_builds_installs_and_loads_in_order_now_and_at_boot(vm, source):
    vm.sh("vm", OBSTACLES)
    apply(vm, "blcr", **source, blcr_patches=PATCHES)
    assert vm.sh("vm", LOADED).split() == ["blcr_imports", "blcr", "patched"]
    assert vm.sh("vm", "cat /etc/default/prelink /run/prelink-double /etc/nscd.conf").splitlines() == [
        *("PRELINKING=no", "--undo --all", "enable-cache passwd yes", "shared passwd no")
    ]
    vm.reboot()
    assert vm.sh("vm", LOADED).split() == ["blcr_imports", "blcr", "patched"]
    assert changes(apply(vm, "blcr", **source, blcr_patches=PATCHES)) == 0


def test_rebuilds_for_another_kernel(vm, source, tmp_path):
    """After the test above, all that differs is the kernel."""
    old = pose_as_old_kernel(vm, tmp_path / "posing")
    apply(vm, "blcr", "-i", tmp_path / "posing", **source, blcr_patches=PATCHES, blcr_version="0.8.6_b4")
    assert vm.sh("vm", f"modinfo -k {old} -n blcr").endswith(f"/{old}/extra/blcr/blcr.ko")
