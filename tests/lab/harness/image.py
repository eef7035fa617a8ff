"""The disk that holds the lab, and the Debian tree that every host starts as a snapshot of."""

import os
from collections.abc import Iterable
from pathlib import Path

from . import repository
from .system import STATE, run

DISK = STATE / "disk"
BASE = DISK / "base"
DRAFT = DISK / "draft"


def mount_btrfs(image: Path, size: str, at: Path) -> None:
    """Mount a sparse image, making it first if need be. Its loop device goes away with the last mount."""
    if os.path.ismount(at):
        return
    if not image.exists():
        draft = image.with_suffix(".draft")
        run("truncate", "--size", size, draft)
        run("mkfs.btrfs", "--force", "--quiet", draft)
        draft.rename(image)
    at.mkdir(parents=True, exist_ok=True)
    run("mount", "-o", "loop,noatime,discard=async", image, at)


def mount_disk() -> None:
    STATE.mkdir(exist_ok=True)
    mount_btrfs(STATE / "disk.img", "40G", DISK)


def unmount(path: Path) -> None:
    if os.path.ismount(path):
        run("umount", "--lazy", path)


def snapshot(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    run("btrfs", "subvolume", "snapshot", source, target)


def subvolumes_under(path: Path) -> list[Path]:
    """The subvolumes at or below a path on the disk, the deepest first."""
    lines = run("btrfs", "subvolume", "list", DISK).stdout.splitlines()
    found = (DISK / line.partition(" path ")[2] for line in lines)
    return sorted((subvolume for subvolume in found if subvolume.is_relative_to(path)), reverse=True)


def delete_subvolumes(path: Path) -> None:
    if subvolumes := subvolumes_under(path):
        run("btrfs", "subvolume", "delete", *subvolumes)


def draft_of(tree: Path) -> Path:
    """A snapshot to work on, so that an interrupted build spoils nothing."""
    delete_subvolumes(DRAFT)
    snapshot(tree, DRAFT)
    return DRAFT


def build() -> None:
    """Bring the repository and the base tree up to the package lists. Costs nothing when they are."""
    mount_disk()
    wanted = repository.listed("image")
    repository.fetch([*wanted, *repository.listed("repository")])
    if not BASE.exists():
        _bootstrap()
    install(BASE, wanted)


def install(tree: Path, packages: Iterable[str]) -> bool:
    """Install packages in a tree that is not running, all or none, and say whether any was new."""
    record = "var/lib/lab-packages"
    new = repository.lacking(tree / record, packages)
    if not new:
        return False
    draft = draft_of(tree)
    # This policy keeps packages from starting their daemons on the real machine.
    policy = draft / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    _in_tree(draft, "apt-get update && apt-get install --yes " + " ".join(new))
    policy.unlink()
    repository.remember(draft / record, new)
    delete_subvolumes(tree)
    draft.rename(tree)
    return True


def _bootstrap() -> None:
    delete_subvolumes(DRAFT)
    run("btrfs", "subvolume", "create", DRAFT)
    run(
        "mmdebstrap",
        "--variant=apt",
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/man/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        '--aptopt=APT::Install-Recommends "false"',
        '--aptopt=Acquire::Check-Date "false"',
        repository.SUITE,
        DRAFT,
        f"deb [trusted=yes] copy:{repository.REPOSITORY} ./",
    )
    (DRAFT / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/srv/apt ./\n")
    # systemd would make the last two as nested subvolumes, which snapshots leave out.
    for directory in ("srv/apt", "var/lib/machines", "var/lib/portables"):
        (DRAFT / directory).mkdir(parents=True, exist_ok=True)
    DRAFT.rename(BASE)


def _in_tree(tree: Path, script: str) -> None:
    mounts = f"mount --bind {repository.REPOSITORY} srv/apt && mount -t proc proc proc"
    run(
        *("unshare", "--mount", "--pid", "--uts", "--net", "--fork", "--kill-child"),
        *("sh", "-c", f'{mounts} && exec chroot . sh -c "$0"', script),
        cwd=tree,
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"},
    )
