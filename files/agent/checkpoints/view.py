"""The file system as a checkpointed job sees it: its copies at their originals' paths, the rest read-only.

Its private layers are mounted later, over what is read-only.
"""

from __future__ import annotations

import contextlib
import grp
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from ....plugins.module_utils.errors import NodemendError
from ...common.job_files import OUTPUT, STATE, WORK
from .. import kernel
from ..launcher.kit import KIT_NAME, own_directory
from .account import Account

TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
"""Private to the job on each node."""
KIT = f"/tmp/{KIT_NAME}"
OUTPUT_PATH = f"{KIT}/output"
STATE_PATH = f"{KIT}/state"
"""For an engine that saves the job as its user: shared by the nodes and rolled back, but no result."""
VAULT = f"{KIT}/vault"
"""Memory that only root can reach, and that goes with the enclosure."""
_NO_DEVICES = kernel.MS_NOSUID | kernel.MS_NODEV


@dataclass
class View:
    account: Account
    directory: str
    """The submit directory. It and `writable` come from `resolve`."""
    volume: str
    """The attempt's subvolume."""
    scratch: str
    writable: list[str] = field(default_factory=list)
    needed: list[str] = field(default_factory=list)
    """Directories that the automounter must have mounted: it cannot reach into the view later."""
    shared: dict[str, str] = field(default_factory=dict)
    """Further directories, each with its copy in the subvolume."""
    in_place: bool = False
    """The submit directory has no copy."""
    left: list[str] = field(default_factory=list)
    """Paths in it that its copy has only stand-ins for."""

    @property
    def copies(self) -> dict[str, str]:
        return {**self.shared, **({} if self.in_place else {self.directory: os.path.join(self.volume, WORK)})}


def within(path: str, directories: Iterable[str]) -> bool:
    """Whether it is one of them, or lies below one."""
    return any(f"{path}/".startswith(f"{directory.rstrip('/')}/") for directory in directories)


def enter(view: View, *, confined: bool, hosts: dict[str, str] | None) -> None:
    """Move this process into a new mount namespace that shows the view. It must be the first of its PID namespace.

    `hosts` maps names to addresses for a job on a private network, which asks its relay for all others.
    Without `confined` nothing becomes read-only, and Linux 3.8 is enough in place of 5.12.
    """
    account = view.account
    with account.acting():
        for path in (account.home, view.directory, *view.writable, *view.needed):
            os.path.isdir(os.path.join(path, "."))
    name_files = _name_files(account, hosts) if hosts else {}
    kernel.unshare("mnt")
    kernel.mount("none", "/", flags=kernel.MS_REC | kernel.MS_PRIVATE)

    with account.acting():
        directory, original = _open_writable(view.directory)
        sources = dict(map(_open_writable, view.writable))
        sources.update({_open_writable(path)[0]: _open(copy) for path, copy in view.copies.items()})
    temporary = own_directory(view.scratch, "tmp")
    os.mkdir(KIT_NAME, dir_fd=temporary)
    binds = {path: _Bind(source, confined, recursive=True) for path, source in sources.items()}
    output = _Bind(_open(os.path.join(view.volume, OUTPUT)), confined)
    state = _Bind(_open(os.path.join(view.volume, STATE)), confined)
    private = {}
    for path, source in (("/tmp", temporary), ("/var/tmp", own_directory(view.scratch, "var-tmp"))):
        os.fchmod(source, 0o1777)
        private[path] = _Bind(source, confined)
    if confined:
        kernel.make_read_only("/")
        with account.acting():
            left = {path: os.open(path, os.O_PATH | os.O_NOFOLLOW) for path in view.left if os.path.lexists(path)}
        while left:
            path, source = left.popitem()
            if path not in binds and _path_of(source) == path:
                binds[path] = _Bind(source, confined, recursive=True)
            os.close(source)
        if view.in_place and within(directory, TEMPORARY):
            binds[directory] = _Bind(original, confined, recursive=True)

    for path, bind in private.items():
        bind.attach(_open(path))
    kernel.mount("proc", "/proc", "proc", _NO_DEVICES)
    shm = os.statvfs("/dev/shm")
    kernel.mount("tmpfs", "/dev/shm", "tmpfs", _NO_DEVICES, f"mode=1777,size={shm.f_blocks * shm.f_frsize}")
    # A restored terminal must get its old number.
    kernel.mount("devpts", "/dev/pts", "devpts", kernel.MS_NOSUID, "newinstance,ptmxmode=0666,mode=0620")
    if not os.path.islink("/dev/ptmx"):
        kernel.mount("/dev/pts/ptmx", "/dev/ptmx", flags=kernel.MS_BIND)
    kernel.mount("tmpfs", KIT, "tmpfs", _NO_DEVICES, "mode=755,size=64m")
    os.mkdir(VAULT)
    # No huge pages: they speed up a small dump, but made one of 1 GiB nearly three times slower.
    kernel.mount("tmpfs", VAULT, "tmpfs", _NO_DEVICES, "mode=700,size=100%")
    output.attach(os.open(OUTPUT_PATH, os.O_RDONLY | os.O_CREAT))
    os.mkdir(STATE_PATH)
    state.attach(_open(STATE_PATH))
    _replace_name_services(name_files)
    for path in sorted(binds, key=len):
        with account.acting():
            if not os.path.exists(path):
                os.makedirs(path, exist_ok=True)
            target = _open(path)
        if _path_of(target) != path:
            raise NodemendError(f"{path} was moved while the job started")
        binds[path].attach(target)
        os.close(target)


def resolve(path: str) -> str:
    """Called as the user: the path without links, as a View wants it. Raises if a job cannot have it."""
    real, descriptor = _open_writable(path)
    os.close(descriptor)
    return real


class _Bind:
    """A bind mount whose source is chosen before the view hides it or makes it read-only."""

    def __init__(self, source: int, detached: bool, *, recursive: bool = False) -> None:
        self._detached = detached
        self._source = kernel.clone_tree(source, recursive=recursive) if detached else source

    def attach(self, target: int) -> None:
        if self._detached:
            kernel.attach_tree(self._source, target)
        else:
            kernel.mount(f"/proc/self/fd/{self._source}", f"/proc/self/fd/{target}", flags=kernel.MS_BIND)


def _open(path: str) -> int:
    return os.open(path, os.O_PATH)


def _path_of(descriptor: int) -> str:
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _open_writable(path: str) -> tuple[str, int]:
    """A user may cover only what they could change anyway: privileged programs run in this view."""
    descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY)
    real = _path_of(descriptor)
    if not os.access(".", os.W_OK, dir_fd=descriptor, effective_ids=True):
        raise NodemendError(f"you cannot write to {path}")
    if real in TEMPORARY or os.path.commonpath([real, KIT]) in (real, KIT):
        raise NodemendError(f"a checkpointed job has a {path} of its own; use a directory below it or elsewhere")
    return real, descriptor


def _name_files(account: Account, hosts: dict[str, str]) -> dict[str, str]:
    """A connection to sssd or nscd could not be saved, so the job gets plain files that know its user and nodes."""
    groups = []
    for gid in account.groups:
        name = f"group{gid}"
        with contextlib.suppress(KeyError):
            name = grp.getgrgid(gid).gr_name
        groups.append(f"{name}:x:{gid}:{account.name}\n")
    user = f"{account.name}:x:{account.uid}:{account.gid}::{account.home}:{account.shell}\n"
    return {
        "passwd": f"root:x:0:0::/root:/bin/sh\n{user}",
        "group": "root:x:0:\n" + "".join(groups),
        "hosts": "127.0.0.1 localhost\n" + "".join(f"{address} {name}\n" for name, address in hosts.items()),
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        "resolv.conf": "nameserver 127.0.0.1\n",
    }


def _replace_name_services(files: dict[str, str]) -> None:
    for name, text in files.items():
        if os.path.exists(f"/etc/{name}"):
            with open(f"{KIT}/etc-{name}", "w", encoding="utf-8") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(text)
            kernel.mount(file.name, f"/etc/{name}", flags=kernel.MS_BIND)
    if files and os.path.isdir("/run/nscd"):
        kernel.mount("tmpfs", "/run/nscd", "tmpfs", _NO_DEVICES, "mode=755,size=4k")
