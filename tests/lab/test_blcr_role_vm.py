"""The blcr role in the VM. It builds a double of BLCR: two tiny kernel modules, and commands that use CRIU."""

from tests.lab.builds.helpers import HERE, apply, changes, source_double

LOADED = "cut -d' ' -f1 /proc/modules | grep ^blcr | tac"


def pose_as_old_kernel(vm, inventory):
    """Give the kernel a second name, from the 2.6 series, under which a Python started through setarch sees it."""
    real, old = vm.sh("vm", "uname -r; setarch --uname-2.6 uname -r").split()
    vm.write("vm", "/usr/local/bin/old-python", '#!/bin/sh\nexec setarch --uname-2.6 python3 "$@"\n', mode="755")
    vm.sh("vm", f"mkdir /lib/modules/{old}; ln -s ../{real}/build /lib/modules/{old}; touch /boot/System.map-{old}")
    inventory.write_text("vm ansible_python_interpreter=/usr/local/bin/old-python blcr_kernel_packages=[]\n")
    return real, old


def test_builds_loads_rebuilds_for_another_kernel_and_loads_at_boot(vm, tmp_path):
    source = source_double("blcr", tmp_path)
    real, old = pose_as_old_kernel(vm, tmp_path / "posing")
    vm.write("vm", "/etc/default/prelink", "PRELINKING=yes\n")
    vm.write("vm", "/usr/sbin/prelink", '#!/bin/sh\necho "$@" > /run/prelink-double\n', mode="755")
    vm.write("vm", "/etc/nscd.conf", "\tenable-cache\tpasswd\tyes\n\tshared\t\tpasswd\tyes\n")

    assert "blcr-0.8.5" in apply(vm, "blcr", "-i", tmp_path / "posing", **source)
    assert vm.sh("vm", LOADED).split() == ["blcr_imports", "blcr"]
    assert vm.sh("vm", f"modinfo -k {old} -n blcr").endswith(f"/{old}/extra/blcr/blcr.ko")
    assert vm.sh("vm", "cat /proc/checkpoint/ctrl") == "unpatched"
    assert vm.sh("vm", "cat /etc/default/prelink /run/prelink-double") == "PRELINKING=no\n--undo --all"
    assert vm.sh("vm", "cat /etc/nscd.conf").split() == ["enable-cache", "passwd", "yes", "shared", "passwd", "no"]

    fork = {**source, "blcr_newest_kernel": "99"}
    assert not vm.ok("vm", "modinfo blcr")
    apply(vm, "blcr", **fork)
    assert vm.sh("vm", "modinfo -n blcr").endswith(f"/{real}/extra/blcr/blcr.ko")

    fork["blcr_patches"] = [str(HERE / "greeting.patch")]
    apply(vm, "blcr", **fork)
    assert vm.sh("vm", "cat /proc/checkpoint/ctrl") == "patched"

    vm.reboot()
    assert vm.sh("vm", LOADED).split() == ["blcr_imports", "blcr"]
    assert changes(apply(vm, "blcr", **fork)) == 0

    vm.write("vm", "/opt/blcr/bin/cr_restart", "#!/bin/sh\n", mode="755")
    assert "the restarted process lost its memory" in apply(vm, "blcr", check=False, **fork)
