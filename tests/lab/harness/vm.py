"""A virtual machine with Debian's own kernel, for what containers cannot have.

It has modules, NFS, every cgroup controller, its own kernel log and, on x86-64, a BMC at /dev/ipmi0.
"""

import platform
import shlex
import shutil
import socket
from pathlib import Path

from ...waiting import wait_for
from . import cgroups, image, repository, roots
from .machine import Machine
from .system import CHECKOUT, STATE, LabError, obstacle, run

HOME = STATE / "vm"
RUN = HOME / "run"
SSH_CONFIG = HOME / "ssh_config"
SELINUX = "selinux-policy-default policycoreutils selinux-utils auditd"
QEMU = f"qemu-system-{platform.machine()}"
ADDRESS = "10.0.2.15"
# Debian's name for the architecture, its serial console, and its QEMU options.
PLATFORMS = {
    "x86_64": ("amd64", "ttyS0", "-machine q35 -cpu max -device ipmi-bmc-sim,id=bmc -device isa-ipmi-kcs,bmc=bmc"),
    "aarch64": ("arm64", "ttyAMA0", "-machine virt -cpu cortex-a72"),
}
FILES = {
    # On a busy machine the mount would otherwise overtake its driver.
    "etc/fstab": "/dev/vda / ext4 noatime 0 0\napt /srv/apt 9p ro,trans=virtio,version=9p2000.L,msize=512000,"
    "x-systemd.requires=modprobe@9pnet_virtio.service 0 0\n",
    "etc/systemd/network/lab.network": f"[Match]\nType=ether\n[Network]\nAddress={ADDRESS}/24\n",
}


def vm_obstacle() -> str | None:
    return obstacle() or (None if shutil.which(QEMU) else f"the virtual machine needs {QEMU}: run .ci/install vm")


class VM(Machine):
    """Its one host is called `vm`. /dev/vdb is an empty disk of 8 GiB."""

    inventory = CHECKOUT / "tests/lab/vm-inventory.yml"

    def up(self, selinux: bool = False, memory: str = "4G") -> None:
        """Boot from fresh disks, in place of any machine that is running."""
        self.down()
        disk = _build(selinux)
        RUN.mkdir()
        run("truncate", "--size", "8G", RUN / "spare.img")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        SSH_CONFIG.write_text(
            f"HostName 127.0.0.1\nPort {port}\nConnectTimeout 30\nServerAliveInterval 20\n"
            f"ControlMaster auto\nControlPersist 60\nControlPath {RUN / 'ssh'}\n{roots.SSH_LOGIN}"
        )
        run(*cgroups.entering(cgroups.paths("vm")[0], *_qemu(port, disk, selinux, memory)))
        self._wait_for_boot()
        if selinux:
            # Not from the start: Debian's policy keeps its own systemd from mounting the repository.
            self.on("vm", "setenforce", "1")

    def down(self) -> None:
        cgroups.destroy("vm")
        if RUN.exists():
            shutil.rmtree(RUN)

    def reboot(self) -> None:
        """Reboot, keeping the disks."""
        boot = self.sh("vm", "cat /proc/sys/kernel/random/boot_id")
        self.on("vm", "systemctl", "reboot", check=False)
        wait_for(lambda: self.ok("vm", f"! grep {boot} /proc/sys/kernel/random/boot_id"), "a reboot", 600, every=2)
        self._wait_for_boot()

    def _as_root(self, host: str, command: list[str]) -> list[str]:
        return ["ssh", "-F", str(SSH_CONFIG), host, shlex.join(command)]

    def _wait_for_boot(self) -> None:
        def booted() -> bool:
            if not cgroups.populated("vm") or b"emergency mode" in (HOME / "console").read_bytes():
                raise LabError(f"the virtual machine stopped: see {HOME / 'console'}")
            return self.ok("vm", "systemctl is-system-running --wait | grep -Ex 'running|degraded'")

        wait_for(booted, f"the virtual machine to boot (see {HOME / 'console'})", 600, every=2)


def _qemu(ssh_port: int, disk: Path, selinux: bool, memory: str) -> list[object]:
    _, console, board = PLATFORMS[platform.machine()]
    return [
        *(QEMU, *board.split(), "-accel", "tcg", "-smp", 2, "-m", memory, "-display", "none", "-daemonize"),
        *("-kernel", HOME / "vmlinuz", "-initrd", HOME / "initrd.img", "-serial", f"file:{HOME / 'console'}"),
        *(
            "-append",
            f"root=/dev/vda rw console={console} mitigations=off quiet{' security=selinux enforcing=0' * selinux}",
        ),
        *("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={RUN / 'spare.img'},format=raw,if=virtio,cache=unsafe"),
        *("-virtfs", f"local,path={repository.directory()},mount_tag=apt,security_model=none,readonly=on"),
        *("-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{ssh_port}-{ADDRESS}:22"),
        *("-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"),
    ]


def _build(selinux: bool) -> Path:
    image.build()
    architecture = PLATFORMS[platform.machine()][0]
    kernel = [f"linux-image-{architecture}", f"linux-headers-{architecture}"]
    packages = [*repository.listed("image"), *repository.listed("vm"), *kernel, *SELINUX.split() * selinux]
    repository.fetch(packages)
    tree, disk = image.DISK / ("vm-selinux" if selinux else "vm"), HOME / ("selinux.img" if selinux else "root.img")
    if not tree.exists():
        image.snapshot(image.BASE, tree)
    if image.install(tree, packages) or not disk.exists():
        _make_disk(tree, disk)
    return disk


def _make_disk(tree: Path, disk: Path) -> None:
    HOME.mkdir(exist_ok=True)
    disk.unlink(missing_ok=True)
    root = image.draft_of(tree)
    roots.furnish(root, "vm", {"vm": ADDRESS})
    roots.make_homes(root / "home", root)
    for path, text in FILES.items():
        (root / path).write_text(text)
    run("systemctl", f"--root={root}", "enable", "systemd-networkd.service")
    roots.mask(root, "systemd-networkd-wait-online.service")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(max(Path(root, "boot").glob(f"{name}-*")), HOME / name)
    if (root / "etc/selinux/default").exists():
        image.in_tree(
            root, "umount /srv/apt; setfiles -F -m -e /proc /etc/selinux/default/contexts/files/file_contexts /"
        )
    run("mkfs.ext4", "-F", "-q", "-d", root, HOME / "draft.img", "16G")
    (HOME / "draft.img").rename(disk)
    image.delete_subvolumes(root)
