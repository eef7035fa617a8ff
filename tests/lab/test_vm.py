"""The virtual machine has what the lab lacks."""


def test_it_has_a_kernel_of_its_own_and_keeps_its_disk_over_a_reboot(vm):
    assert {"cpu", "memory"} <= set(vm.sh("vm", "cat /sys/fs/cgroup/cgroup.controllers").split())
    vm.sh("vm", "modprobe dummy; touch /root/kept")
    vm.reboot()
    assert vm.ok("vm", "test -e /root/kept; test ! -e /sys/module/dummy")
