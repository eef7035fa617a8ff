"""What turns snapshots of the base tree into a small site: names, keys, users and shared file systems."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from . import image, network
from .platforms import Platform
from .system import STATE, run

LIVE = image.DISK / "live"
KEY = STATE / "id_ed25519"
SSH_CONFIG = STATE / "ssh_config"
SSH_LOGIN = f"""\
User root
IdentityFile {KEY}
IdentitiesOnly yes
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
"""
USERS = {"alice": 2001, "bob": 2002}

# A host may write to /sys and /proc/sys, so these would act on the real machine.
DANGEROUS_UNITS = (
    "systemd-udevd.service systemd-udevd-control.socket systemd-udevd-kernel.socket systemd-udev-trigger.service "
    "systemd-sysctl.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount "
    "systemd-modules-load.service systemd-pstore.service fstrim.timer"
)
NEEDLESS_UNITS = "apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer console-getty.service"


def create(hosts: Mapping[str, Platform]) -> None:
    LIVE.mkdir()
    for name in ("home", "shared", "controller"):
        run("btrfs", "subvolume", "create", LIVE / name)
    (LIVE / "shared").chmod(0o1777)
    for host, platform in hosts.items():
        image.snapshot(platform.own(image.BASE), LIVE / host)
        furnish(LIVE / host, host, {name: network.address(name) for name in hosts})
        _confine(LIVE / host)
    make_homes(LIVE / "home", LIVE / "head")


def make_homes(parent: Path, root: Path) -> None:
    for user, uid in USERS.items():
        shutil.copytree(root / "etc/skel", parent / user)
        run("chown", "--recursive", f"{uid}:{uid}", parent / user)
        (parent / user).chmod(0o700)


def furnish(root: Path, name: str, addresses: dict[str, str]) -> None:
    """Give a tree its name and users, and let the lab's key in."""
    if not KEY.exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "nodemend-lab", "-f", KEY)
    (root / "etc/hostname").write_text(f"{name}\n")
    (root / "etc/hosts").write_text(
        "127.0.0.1 localhost\n::1 localhost\n" + "".join(f"{ip} {host}\n" for host, ip in addresses.items())
    )
    mask(root, NEEDLESS_UNITS)
    (root / "etc/resolv.conf").write_text("")
    (root / "etc/machine-id").write_text("")
    (root / "root/.ssh").mkdir(mode=0o700, exist_ok=True)
    shutil.copy(f"{KEY}.pub", root / "root/.ssh/authorized_keys")
    for user, uid in USERS.items():
        _append(root / "etc/passwd", f"{user}:x:{uid}:{uid}::/home/{user}:/bin/bash\n")
        _append(root / "etc/shadow", f"{user}:*:::::::\n")
        _append(root / "etc/group", f"{user}:x:{uid}:\n")
        _append(root / "etc/gshadow", f"{user}:!::\n")


def write_ssh_config(addresses: dict[str, str]) -> None:
    """Only ssh's connection enters the lab's network, so Ansible itself can still reach a package index."""
    entries = [f"Host {host}\n  HostName {ip}\n" for host, ip in addresses.items()]
    proxy = " ".join(network.inside("nc", "-N", "%h", "%p"))
    SSH_CONFIG.write_text("".join(entries) + f"Host *\nProxyCommand {proxy}\n{SSH_LOGIN}")


def mask(root: Path, units: str) -> None:
    for unit in units.split():
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")


def _confine(root: Path) -> None:
    mask(root, DANGEROUS_UNITS)
    shutil.copy(Path(__file__).with_name("fstab"), root / "etc/fstab")
    devices = ["c /dev/fuse 0666 - - - 10:229", "c /dev/btrfs-control 0600 - - - 10:234"]
    devices += ["c /dev/loop-control 0600 - - - 10:237", *(f"b /dev/loop{n} 0600 - - - 7:{n}" for n in range(64))]
    (root / "etc/tmpfiles.d/lab.conf").write_text("\n".join(devices) + "\n")


def _append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(line)
