"""A job's private layers: overlays that let it write wherever its user may, while nobody else sees a change.

All upper directories lie in one disk image on the node, and each checkpoint holds a copy of that.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import hashlib
import json
import os
import select
import stat
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ....plugins.module_utils import durable
from ....plugins.module_utils.checks.mount_table import Mount, holder, parse_mountinfo
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import format_size
from ...common.delivery import attributes
from ...common.delivery.changes import Entry, Sighting, alike, plain
from ...common.delivery.tree import Descriptor, path_of
from ...common.delivery.versions import Version
from .. import kernel
from ..launcher.kit import own_directory
from . import disk_image
from .enclosure import Enclosure
from .images import Runs
from .outside_files import DELETED
from .task import Setback, Task, as_error
from .view import TEMPORARY, VAULT, within

SEEN = "trusted.nodemend.seen"
"""The extended attribute in which a file of a layer keeps its `Sighting`."""
MOUNT_PATIENCE = 20
_DISK, _MERGED, _SAVED = f"{VAULT}/layers", f"{VAULT}/merged", "layers"
_SYSTEM = ("/proc", "/sys", "/dev", "/boot", "/etc", "/run", "/usr")
_NO_FILES = ("autofs", "nsfs", "rpc_pipefs", "hugetlbfs", "cgroup", "cgroup2", "proc", "sysfs", "devtmpfs", "ramfs")
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "tmpfs")
# Without xino, a directory would get another inode number whenever the kernel has forgotten it.
_OVERLAY = "redirect_dir=on,xino=on,index=off,metacopy=off"
_REDIRECT = "trusted.overlay.redirect"
_LEAST_SLACK = 256 << 20


@dataclass
class Privacy:
    """What a job may write to privately."""

    limit: int
    places: list[str] = field(default_factory=list)
    """Directories."""
    files: list[str] = field(default_factory=list)
    everywhere: bool = False
    spared: list[str] = field(default_factory=list)
    """What `everywhere` leaves out."""
    caches: list[str] = field(default_factory=list)
    """Each is a directory's path, or a name that stands for every directory so called."""
    delivered_since: int = 0
    """If results of an earlier attempt may have gone back: when the job began."""


def candidates(mounts: dict[str, Mount], top_directories: Iterable[str]) -> list[str]:
    """The directories that cover all that users may write to. The root itself cannot be mounted over. Pure."""
    mounted = [path for path, mount in mounts.items() if not (mount.has("ro") or mount.type in _NO_FILES)]
    of_root = [path for path in (*top_directories, "/usr/local") if path not in mounts and "/" in mounted]
    chosen = (path for path in (*mounted, *of_root) if path not in ("/", *_SYSTEM))
    return sorted(path for path in chosen if not within(path, (*_SYSTEM[:3], *TEMPORARY)))


class Layers:
    """Like the engines, it keeps nothing in `self`. Every method runs as root, outside the enclosure."""

    def __init__(self, enclosure: Enclosure, privacy: Privacy) -> None:
        self._enclosure, self.privacy, self._account = enclosure, privacy, enclosure.view.account
        self._disk = enclosure.path(_DISK)
        scratch = os.statvfs(enclosure.view.scratch)
        self.limit = min(privacy.limit, scratch.f_blocks * scratch.f_frsize // 2)
        with Descriptor(own_directory(enclosure.view.scratch, "layers")) as directory:
            self._image = os.open("image", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)

    def build(self, images: str | None) -> bool:
        """Mount them, with what these images hold. False if a place that should have one stays read-only."""
        if images and os.path.exists(saved := os.path.join(images, _SAVED)):
            disk_image.load(self._image, saved)
        else:
            disk_image.make(self._image, self.limit + max(self.limit // 2, _LEAST_SLACK))
        device, view = disk_image.attach(self._image), self._enclosure.view
        needed, places = self.privacy.places, []
        if self.privacy.everywhere:
            tops = (entry.path for entry in os.scandir("/") if entry.is_dir(follow_symlinks=False))
            own = (*self.privacy.spared, *view.writable, *view.copies)
            places = [path for path in candidates(_mounts(), tops) if not within(path, own)]
            needed = [self._cover_of(path, places, own) for path in needed]
        sockets = _sockets()
        return self._enclosure.change_mounts(lambda: self._build(device, needed, places, sockets))

    def size(self) -> int:
        space = os.statvfs(self._disk)
        return (space.f_blocks - space.f_bfree) * space.f_frsize

    def excess(self) -> str:
        """Why the job may write no more."""
        space = os.statvfs(self._disk)
        if self.size() <= self.limit and space.f_ffree > space.f_files // 10:
            return ""
        most = format_size(self.limit) if self.size() > self.limit else f"{space.f_files * 9 // 10:,} files"
        return (
            f"its private writes passed their limit of {most}; name the directory that gets them with --writable "
            "to write through, or with --shared to keep it in the job storage"
        )

    def flush(self) -> None:
        """Raise if any write so far has been lost, as when the disk below is full."""
        broken = self._enclosure.path(f"{VAULT}/broken")
        try:
            durable.sync_file_system(self._disk)
        except OSError:
            os.makedirs(broken, exist_ok=True)
        if os.path.exists(broken):
            raise Setback("interrupted", f"its private writes were damaged; is {self._enclosure.view.scratch} full?")

    def save(self, images: str) -> None:
        """The job must be frozen."""
        with self.locked():
            self.flush()
            disk_image.save(self._image, os.path.join(images, _SAVED))

    def runs(self, images: str) -> Runs:
        """Where the bytes that `save` wrote lie on the disk."""
        return {_SAVED: disk_image.runs(os.path.join(images, _SAVED))}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Whoever changes the layers, other than the job, holds this."""
        with open(self._enclosure.path(f"{VAULT}/layers.lock"), "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def uppers(self) -> dict[str, str]:
        """The upper directory of each place."""
        mounted = os.listdir(self._enclosure.path(_MERGED))
        return {os.readlink(f"{self._disk}/{name}/place"): f"{self._disk}/{name}/upper" for name in mounted}

    def own(self, paths: Iterable[str]) -> set[str]:
        """Those of these open files that a layer holds, or that the job has deleted through one."""
        uppers = self.uppers()
        return {
            path
            for path in set(paths)
            for place, upper in uppers.items()
            if path.startswith(f"{place}/") and (path.endswith(DELETED) or _is_file(upper + path[len(place) :]))
        }

    def entries(self) -> dict[str, Entry]:
        """All that they hold, by path. Unused ones are left out, so nobody asks a file system that may hang."""
        used = ((place, upper) for place, upper in self.uppers().items() if _is_used(place, upper))
        return {path: entry for place, upper in used for path, _, entry in _walk(place, upper)}

    def refresh(self) -> None:
        """Let the job see the files that others have made or replaced. An overlay would never look again."""
        for name in os.listdir(merged := self._enclosure.path(_MERGED)):
            kernel.forget_names(f"{merged}/{name}")

    def close(self) -> None:
        os.close(self._image)

    @staticmethod
    def _cover_of(path: str, places: list[str], own: Iterable[str]) -> str:
        """With one layer for a directory and its surroundings, files can be renamed between them."""
        above = [place for place in places if within(path, [place]) and not within(path, (*own, *TEMPORARY))]
        return max(above, key=len, default=path)

    def _build(self, device: str, needed: list[str], optional: list[str], sockets: list[str]) -> bool:
        os.mkdir(_DISK)
        os.mkdir(_MERGED)
        kernel.mount(device, _DISK, "ext4", kernel.MS_NOSUID | kernel.MS_NODEV, disk_image.OPTIONS)
        held = (f"{_DISK}/{name}" for name in os.listdir(_DISK) if name != "lost+found")
        written = [os.readlink(f"{layer}/place") for layer in held if os.listdir(f"{layer}/upper")]
        mounts, whole = _mounts(), [*needed, *optional]
        parents = [os.path.dirname(path) for path in self.privacy.files]
        errors = self._mount_all({*whole, *parents, *written}, mounts)
        for place in filter(errors.__contains__, (*needed, *parents, *written)):
            message = f"{place} cannot be given a private layer here: {errors[place] or 'it is missing'}"
            raise Setback("mismatch" if place in written else "refused", message)
        covered = sorted({*whole, *(place for place in written if place not in parents)} - errors.keys())
        for place in written:
            self._vet(place, f"{_DISK}/{_name(place)}/upper", {*mounts, *covered})
        with self._mounting():
            for place in covered:
                self._cover(place, mounts, sockets)
            for path in self.privacy.files:
                place, last = os.path.split(path)
                kernel.attach_tree(kernel.clone_tree(_handle(f"{_MERGED}/{_name(place)}/{last}")), _handle(path))
        return not any(errors.values())

    def _mount_all(self, places: set[str], mounts: dict[str, Mount]) -> dict[str, str]:
        """Returns those that have failed, with why if that matters. One that may hang gets a process of its own."""
        holders = {place: mounts.get(holder(mounts, place)) for place in places}
        remote = (place for place, mount in holders.items() if not (mount and mount.type in _LOCAL))
        tasks = {place: Task(functools.partial(self._mount, place, holders[place])) for place in remote}
        errors, deadline = {}, time.monotonic() + MOUNT_PATIENCE
        for place in places:
            try:
                if not (_await(tasks[place], deadline) if place in tasks else self._mount(place, holders[place])):
                    errors[place] = ""
            except (NodemendError, OSError) as error:
                errors[place] = str(as_error(error))
                with contextlib.suppress(OSError):
                    os.rmdir(f"{_MERGED}/{_name(place)}")
        return errors

    def _mount(self, place: str, mount: Mount | None) -> bool:
        """False if it is no directory that the user can enter."""
        layer, merged = f"{_DISK}/{_name(place)}", f"{_MERGED}/{_name(place)}"
        with self._account.acting():
            try:
                lower = os.open(os.path.join(place, "."), os.O_PATH)
            except (PermissionError, FileNotFoundError, NotADirectoryError):
                return False
            status = os.fstat(lower)
            found = read_attributes(path_of(lower), status)
        if os.readlink(path_of(lower)) != place:
            return False
        if mount and mount.type.startswith("nfs"):
            # An overlay copies as much of a file as the client last heard of, which may be a minute ago.
            with contextlib.suppress(OSError):
                kernel.forget_names(mount.path)
        if not os.path.exists(f"{layer}/upper") or not os.listdir(f"{layer}/upper"):
            for name in ("upper", "work"):
                os.makedirs(f"{layer}/{name}", exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.symlink(place, f"{layer}/place")
            os.chown(f"{layer}/upper", status.st_uid, status.st_gid)
            attributes.write(f"{layer}/upper", plain(found))
            note(f"{layer}/upper", place, Sighting(Version.of(status, found), status.st_ctime_ns))
        self._follow_delivery(place, f"{layer}/upper")
        os.mkdir(merged)
        options = f"lowerdir={path_of(lower)},upperdir={layer}/upper,workdir={layer}/work,{_OVERLAY}"
        flags = kernel.MS_NOSUID | (kernel.MS_NOEXEC if mount and mount.has("noexec") else 0)
        with self._mounting():
            kernel.mount("nodemend", merged, "overlay", flags | kernel.MS_NODEV, options)
        return True

    @contextlib.contextmanager
    def _mounting(self) -> Iterator[None]:
        """An overlay reads with its mounter's identity, and a file server may let in the user but not root."""
        with self._account.acting():
            kernel.regain_capabilities()
            yield

    def _follow_delivery(self, place: str, upper: str) -> None:
        """A directory that the job renamed shows the real one of its old name, until a delivery has moved that too."""
        for path, held, entry in _walk(place, upper) if self.privacy.delivered_since else ():
            if entry.kind == "fresh" and _REDIRECT in os.listxattr(held):
                with self._mounting(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    if os.lstat(path).st_ctime_ns >= self.privacy.delivered_since:
                        os.removexattr(held, _REDIRECT)

    def _vet(self, place: str, upper: str, mount_points: set[str]) -> None:
        for path in mount_points:
            held = upper + path[len(place) :]
            if path.startswith(f"{place}/") and os.path.isdir(held) and os.listdir(held):
                raise Setback("mismatch", f"{path} is a mount here, which would hide what the job wrote there")

    def _cover(self, place: str, mounts: dict[str, Mount], sockets: list[str]) -> None:
        """Put its overlay in its place. The mounts below it, and the host's sockets, have to be put back on top."""
        below = [path for path in mounts if path.startswith(f"{place}/")]
        for path in (path for path in sockets if path.startswith(f"{place}/") and not within(path, below)):
            # A daemon that starts again makes a new socket, so its whole directory stays if that is only the daemon's.
            with contextlib.suppress(OSError):
                parent = os.stat(directory := os.path.dirname(path))
                private = not parent.st_mode & 0o022 and parent.st_uid != self._account.uid
                only_sockets = private and not any(entry.is_dir() for entry in os.scandir(directory))
                below.append(directory if only_sockets and directory != place else path)
        trees: dict[str, int] = {}
        for path in sorted(below):
            if not within(path, trees):
                with contextlib.suppress(OSError), _handle(path) as source:
                    trees[path] = kernel.clone_tree(source, recursive=True)
        with _handle(f"{_MERGED}/{_name(place)}") as merged, _handle(place) as target:
            kernel.attach_tree(kernel.clone_tree(merged), target)
        for path, tree in trees.items():
            with contextlib.suppress(FileNotFoundError), _handle(path) as target:
                kernel.attach_tree(tree, target)
            os.close(tree)


def read_attributes(path: str, status: os.stat_result) -> attributes.Attributes:
    try:
        return attributes.read(path, status)
    except PermissionError:
        return attributes.Attributes(status.st_mode, status.st_gid)


def note(held: str, path: str, sighting: Sighting) -> None:
    """Where it does not fit, the delivery does without."""
    with contextlib.suppress(OSError):
        os.setxattr(held, SEEN, json.dumps([_name(path), *sighting]).encode(), follow_symlinks=False)


def entry_of(path: str, held: str, status: os.stat_result) -> Entry:
    """What the file `held` of an upper directory says about `path`."""
    if stat.S_ISCHR(status.st_mode):
        return Entry("gone")
    marks, seen = os.listxattr(held, follow_symlinks=False), None
    if SEEN in marks:
        name, real, *rest = json.loads(os.getxattr(held, SEEN, follow_symlinks=False))
        seen = Sighting(real and Version.load(real), *rest) if name == _name(path) else None
    if not stat.S_ISDIR(status.st_mode):
        return Entry("file", "trusted.overlay.origin" in marks, seen)
    return Entry("fresh" if _REDIRECT in marks or "trusted.overlay.opaque" in marks else "directory", seen=seen)


def _walk(place: str, upper: str) -> Iterator[tuple[str, str, Entry]]:
    """Each path with its file in the upper directory. No link is followed, though the job may be running."""
    for directory, inner, files, descriptor in os.fwalk(upper):
        for name in ("", *files, *inner):
            path, held = f"{place}{directory[len(upper) :]}/{name}".rstrip("/"), f"{path_of(descriptor)}/{name}"
            with contextlib.suppress(FileNotFoundError):
                if not (stat.S_ISDIR((status := os.lstat(held)).st_mode) and name):
                    yield path, held, entry_of(path, held, status)


def _await(task: Task[bool], deadline: float) -> bool:
    (waiting := select.poll()).register(task, select.POLLIN)
    if not waiting.poll(max(deadline - time.monotonic(), 0) * 1000):
        task.cancel()
        raise NodemendError("it does not answer")
    return task.result()


def _is_used(place: str, upper: str) -> bool:
    seen = entry_of(place, upper, status := os.stat(upper)).seen
    return bool(os.listdir(upper)) or not (
        seen and seen.real and alike(seen.real.attributes, attributes.read(upper, status))
    )


def _is_file(path: str) -> bool:
    with contextlib.suppress(OSError):
        return stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFIFO)
    return False


def _name(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def _handle(path: str) -> Descriptor:
    """With no link on the way, by which a user could have something of theirs mounted over a program of root's."""
    handle = Descriptor(os.open(path, os.O_PATH | os.O_NOFOLLOW))
    if os.readlink(path_of(handle)) != path:
        os.close(handle)
        raise FileNotFoundError(errno.ENOENT, "it was moved", path)
    return handle


def _mounts() -> dict[str, Mount]:
    with open("/proc/self/mountinfo", "rb") as file:
        return parse_mountinfo(os.fsdecode(file.read()))


def _sockets() -> list[str]:
    """The paths at which the host's programs listen. None of them could be reached through an overlay."""
    with open("/proc/net/unix", "rb") as file:
        rows = (line.rstrip(b"\n").split(None, 7) for line in file)
        return sorted({os.fsdecode(row[7]) for row in rows if row[7:] and row[7].startswith(b"/")})
