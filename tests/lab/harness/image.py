"""The disk that holds the lab, and the Debian trees that hosts start as snapshots of."""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from . import platforms, repository
from .platforms import BOOKWORM, OLDEST, USUAL, Platform
from .system import STATE, run

DISK = STATE / "disk"
BASE = DISK / "base"
PYTHON_TOOLS = "dpkg-dev libbz2-dev libffi-dev liblzma-dev libsqlite3-dev libssl-dev zlib1g-dev"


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
    delete_subvolumes(draft := tree.with_suffix(".draft"))
    snapshot(tree, draft)
    return draft


def build(platform: Platform = USUAL) -> None:
    """Bring a platform's repository and base tree up to the package lists. Costs nothing when they are."""
    mount_disk()
    wanted = repository.listed("image") + (repository.listed("programs") if platform == USUAL else [])
    offered = set(repository.listed("repository")) - ({"criu"} if platform == OLDEST else set())
    repository.fetch([*wanted, *offered], platform)
    if not platform.own(BASE).exists():
        _bootstrap(platform)
    install(platform.own(BASE), wanted)
    if platform == OLDEST and not (repository.directory(platform) / "python3.11.deb").exists():
        _offer_python()


def install(tree: Path, packages: Iterable[str]) -> bool:
    """Install packages in a tree that is not running, all or none, and say whether any was new."""
    record = "var/lib/lab-packages"
    new = repository.lacking(tree / record, packages)
    if not new:
        return False
    draft = draft_of(tree)
    _install(draft, new)
    repository.remember(draft / record, new)
    delete_subvolumes(tree)
    draft.rename(tree)
    return True


def _install(tree: Path, packages: list[str]) -> None:
    # This policy keeps packages from starting their daemons on the real machine.
    policy = tree / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    in_tree(tree, "apt-get update && apt-get install --yes " + shlex.join(packages))
    policy.unlink()


def _offer_python() -> None:
    """Debian 11 has no counterpart of EL's python3.11. This one is Debian 12's source, on Debian 11's libraries."""
    repository.fetch(PYTHON_TOOLS.split(), OLDEST)
    draft = draft_of(OLDEST.own(BASE))
    _install(draft, PYTHON_TOOLS.split())
    shutil.copy(repository.source("python3.11", BOOKWORM), draft / "tmp/python.tar")
    in_tree(draft, Path(__file__).with_name("python.sh").read_text())
    shutil.copy(draft / "tmp/python3.11.deb", repository.directory(OLDEST))
    repository.index(OLDEST)
    delete_subvolumes(draft)
    in_tree(OLDEST.own(BASE), "apt-get update")


def _bootstrap(platform: Platform) -> None:
    delete_subvolumes(draft := platform.own(BASE).with_suffix(".draft"))
    run("btrfs", "subvolume", "create", draft)
    run(
        "mmdebstrap",
        "--variant=apt",
        "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/man/*",
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        '--aptopt=APT::Install-Recommends "false"',
        '--aptopt=Acquire::Check-Date "false"',
        platform.suite,
        draft,
        f"deb [trusted=yes] copy:{repository.directory(platform)} ./",
    )
    (draft / platforms.MARK).write_text(platform.name)
    (draft / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/srv/apt ./\n")
    # systemd would make the last two as nested subvolumes, which snapshots leave out.
    for directory in ("srv/apt", "var/lib/machines", "var/lib/portables"):
        (draft / directory).mkdir(parents=True, exist_ok=True)
    draft.rename(platform.own(BASE))


def in_tree(tree: Path, script: str) -> None:
    """Run a shell script in a tree that is not running, with no network."""
    mounts = f"mount --bind {repository.directory(platforms.of(tree))} srv/apt && mount -t proc proc proc"
    run(
        *("unshare", "--mount", "--pid", "--uts", "--net", "--fork", "--kill-child"),
        *("sh", "-c", f'{mounts} && exec chroot . sh -c "$0"', script),
        cwd=tree,
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"},
    )
