"""A directory tree that is reached by descriptors, so that no link in it is ever followed."""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import os
import stat
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ....plugins.module_utils import durable
from ..opening import open_warily
from . import attributes, content, journal, names
from .journal import Journal
from .versions import Version, join, split

ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ESTALE)
"""What a name gives that is gone, or is behind a link or a file."""
UNLINKABLE = (errno.EPERM, errno.EXDEV, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS)
"""What a hard link gives that cannot be had."""
KINDS = (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK, stat.S_IFIFO)
_DIRECTORY = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_FEW = 20
_LOCK_TRIES = 20
_EXCHANGE = 2


class Tree:
    """With a journal, it opens what the owner has closed to themselves, and puts the modes back, even after a kill.

    An NFS client answers `stat` from its cache, and asks the server when something is opened. So whatever counts is
    opened, and `forget` makes the next call open its directory again.
    """

    def __init__(self, path: str, notes: Journal | None = None) -> None:
        self.path, self._journal = path, notes
        self._top = os.open(path, os.O_PATH | os.O_DIRECTORY)
        self.place = self.place_as(os.readlink(path_of(self._top)))
        """Tells this directory from a copy of it, and from one that a new link leads to."""
        self._open: tuple[str, int, int] | None = None
        """The last directory: its name, its descriptor and the owner's rights."""
        self._loosened: dict[str, tuple[int, int]] = {}
        """The inode and the true mode."""
        for kind, place, name, *was in notes.entries("loosened", "restored") if notes else ():
            if place == self.place and kind == "loosened":
                self._loosened[name] = was[0], was[1]
            elif place == self.place:
                self._loosened.pop(name, None)
        self.restore()

    def __enter__(self) -> Tree:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.restore()
        finally:
            self.forget()
            os.close(self._top)

    def place_as(self, path: str) -> str:
        """Its `place` on a host where this is its real path."""
        return hashlib.sha256(os.fsencode(f"{os.fstat(self._top).st_ino} {path}")).hexdigest()[:16]

    def forget(self) -> None:
        if self._open:
            os.close(self._open[1])
            self._open = None

    def directory(self, name: str, *, writing: bool = False) -> int:
        """Its descriptor, which is good until the next call."""
        rights = 0o700 if writing else 0o500
        if self._open and self._open[0] == name and self._open[2] & rights == rights:
            return self._open[1]
        if not (name and self._open and self._open[0] == split(name)[0]):
            self._enter("", self._top, 0o500 if name else rights)
            parts = name.split("/")
            for depth in range(1, len(parts)):
                assert self._open
                self._enter("/".join(parts[:depth]), self._open[1], 0o500)
        assert self._open
        if name:
            self._enter(name, self._open[1], rights)
        return self._open[1]

    def at(self, name: str, *, writing: bool = False) -> tuple[int, str]:
        """The descriptor of its directory, and its last part."""
        directory, last = split(name)
        return self.directory(directory, writing=writing), last or "."

    def status(self, name: str) -> os.stat_result | None:
        try:
            return self.present(name)
        except OSError as error:
            if error.errno not in ABSENT:
                raise
            return None

    def present(self, name: str) -> os.stat_result:
        """The status of something that must be there."""
        directory, last = self.at(name)
        return os.lstat(last, dir_fd=directory)

    def listing(self, name: str) -> list[str]:
        """It is opened anew, because BTRFS shows a reader no name that is newer than its descriptor."""
        return os.listdir(path_of(self.directory(name)))

    def walk(
        self, on_shut: Callable[[str], object] | None = None, top: str = "", shallow: Collection[str] = ()
    ) -> Iterator[tuple[str, os.stat_result]]:
        """All but sockets and devices, from `top` on, each directory before what it holds. `shallow` is not entered."""
        status = self.status(top) if top else os.fstat(self._top)
        if not status or stat.S_IFMT(status.st_mode) not in KINDS:
            return
        waiting = [top] if stat.S_ISDIR(status.st_mode) else []
        yield top, status
        while waiting:
            directory = waiting.pop()
            try:
                listed = sorted(self.listing(directory))
            except OSError as error:
                if on_shut and isinstance(error, PermissionError):
                    on_shut(directory)
                elif error.errno not in ABSENT:
                    raise
                continue
            for last in listed:
                name = join(directory, last)
                if not names.is_passing(last) and (status := self.status(name)):
                    if stat.S_IFMT(status.st_mode) in KINDS:
                        yield name, status
                    if stat.S_ISDIR(status.st_mode) and name not in shallow:
                        waiting.append(name)

    def open(self, name: str, flags: int = os.O_RDONLY) -> Descriptor:
        """A file or a directory that exists. A pipe does not make it wait."""
        directory, last = self.at(name)
        flags |= os.O_NOFOLLOW
        try:
            return Descriptor(open_warily(last, flags, dir_fd=directory))
        except PermissionError as error:
            error.filename = os.path.join(self.path, name)
            if not self.loosen(name):
                raise
        try:
            return Descriptor(open_warily(last, flags, dir_fd=self.at(name)[0]))
        finally:
            self.restore(name)

    def create(self, name: str) -> Descriptor:
        """A new file, which only its owner can read."""
        directory, last = self.at(name, writing=True)
        return Descriptor(os.open(last, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory))

    def version(self, name: str, status: os.stat_result, sizes: Collection[int] = ()) -> Version:
        """With the digest if it has one of these sizes: otherwise there is nothing that it could be the same as."""
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            target = os.fsencode(self.read_link(name)) if stat.S_ISLNK(status.st_mode) else b""
            with self.handle(name) as handle:
                return Version.of(status, attributes.read(path_of(handle), status), str(content.Digest(target)))
        with self.open(name) as file:
            status = os.fstat(file)
            wanted = stat.S_ISREG(status.st_mode) and status.st_size in sizes
            digest = content.digest(file, status.st_size) if wanted else ""
            holes = stat.S_ISREG(status.st_mode) and content.has_holes(file, status.st_size)
            try:
                found = attributes.read(file, status)
            except PermissionError:
                self.loosen(name)
                found = attributes.read(file, status)
                self.restore(name)
        if name in self._loosened:
            found = found._replace(mode=self._loosened[name][1])
        return Version.of(status, found, digest, holes)

    def read_link(self, name: str) -> str:
        directory, last = self.at(name)
        return os.readlink(last, dir_fd=directory)

    def loosen(self, name: str) -> bool:
        """Give the owner every right to it, until `restore`. False if that is not ours to do."""
        with self.handle(name) as handle:
            return self._loosen(name, handle)

    def handle(self, name: str) -> Descriptor:
        """Holds on to it, whatever its kind and mode."""
        if not name:
            return Descriptor(os.dup(self._top))
        directory, last = self.at(name)
        return Descriptor(os.open(last, os.O_PATH | os.O_NOFOLLOW, dir_fd=directory))

    def restore(self, only: str | None = None, *, changed: bool = False) -> None:
        """Put back the modes that were loosened. With `changed` the caller has set a new one."""
        while chosen := [name for name in self._loosened if only in (None, name)]:
            for name in sorted(chosen, reverse=True):
                inode, mode = self._loosened[name]
                if (
                    not changed
                    and (status := self.status(name))
                    and (status.st_ino, status.st_mode) == (inode, _loose(mode))
                ):
                    with self.handle(name) as handle:
                        os.chmod(path_of(handle), stat.S_IMODE(mode))
                del self._loosened[name]
                assert self._journal
                self._journal.add([("restored", self.place, name)], durable=False)
                if stat.S_ISDIR(mode):
                    self.forget()

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Keeps other deliveries, on any host and of any user, from replacing or changing files in this directory."""
        path, held = join(name, names.LOCK), False
        while not held:
            with self._lock_file(path) as file:
                # Each holder removes it, so the one that we waited for may no longer be the lock.
                with unless_absent():
                    journal.lock(file, os.path.join(self.path, path))
                    self.forget()
                    held = os.lstat(names.LOCK, dir_fd=self.directory(name)).st_ino == os.fstat(file).st_ino
                if held:
                    try:
                        yield
                    finally:
                        with contextlib.suppress(OSError):
                            os.unlink(names.LOCK, dir_fd=self.directory(name, writing=True))

    def _lock_file(self, path: str) -> Descriptor:
        """It is empty, and NFS locks only what is open for writing, so everyone may write to it.

        It is not made with O_EXCL, for which NFSv3 sets the mode in a second step: until then nobody could open it.
        """
        for _ in range(_LOCK_TRIES):
            directory, last = self.at(path, writing=True)
            try:
                with without_umask():
                    return Descriptor(
                        open_warily(last, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666, dir_fd=directory)
                    )
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.ESTALE):
                    raise
                refusal = error
            # A sticky directory may refuse O_CREAT for a file that another user has made.
            self.forget()
            with unless_absent():
                return self.open(path, os.O_RDWR)
        raise refusal

    def unlink(self, name: str) -> None:
        directory, last = self.at(name, writing=True)
        os.unlink(last, dir_fd=directory)

    def rename(self, name: str, new: str) -> None:
        """Within one directory."""
        directory, last = self.at(name, writing=True)
        os.rename(last, split(new)[1], src_dir_fd=directory, dst_dir_fd=directory)

    def link(self, source: Tree, name: str, new: str) -> None:
        held, last = source.at(name)
        with Descriptor(os.dup(held)) as held:
            directory, new = self.at(new, writing=True)
            os.link(last, new, src_dir_fd=held, dst_dir_fd=directory, follow_symlinks=False)

    def rename_to_free(self, name: str, new: str) -> None:
        """Within one directory, and over nothing. `link` is the call that NFS offers for that."""
        try:
            self.link(self, name, new)
        except OSError as error:
            if error.errno not in UNLINKABLE:
                raise
            if self.status(new):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), new) from None
            self.rename(name, new)
        else:
            self.unlink(name)

    def exchange(self, name: str, other: str) -> bool:
        """Swap two names of one directory in one step. False if the file system cannot, as NFS cannot."""
        directory, last = self.at(name, writing=True)
        call = _renameat2()
        return bool(call) and not call(directory, os.fsencode(last), directory, os.fsencode(split(other)[1]), _EXCHANGE)

    def sync(self, files: Collection[str]) -> None:
        """For many files one commit of the whole file system is far quicker.

        That is all that a disk needs. A file system with no device of its own may ignore it, as FUSE does.
        """
        committed: set[int] = set()
        for name in files:
            # A directory that takes files may still refuse to be opened.
            with unless_absent(), contextlib.suppress(PermissionError):
                if len(files) > _FEW:
                    directory = self.at(name)[0]
                    if (device := os.fstat(directory).st_dev) not in committed:
                        durable.sync_file_system(path_of(directory))
                        committed.add(device)
                    if os.major(device):
                        continue
                with self.open(name) as file:
                    # A pipe may have taken a directory's name.
                    if not stat.S_ISFIFO(os.fstat(file).st_mode):
                        os.fsync(file)

    def pin(self, name: str, place: str) -> None:
        """Give a file another name outside the tree, so that no later file can get its inode and pass for it."""
        directory, last = self.at(name)
        with contextlib.suppress(FileExistsError, PermissionError):
            os.makedirs(place, 0o700, exist_ok=True)
            os.link(last, f"{place}/{self.present(name).st_ino}", src_dir_fd=directory, follow_symlinks=False)

    def _enter(self, name: str, parent: int, rights: int) -> None:
        try:
            with Descriptor(os.open(split(name)[1], _DIRECTORY, dir_fd=parent) if name else os.dup(parent)) as handle:
                mode = os.fstat(handle).st_mode
                if mode & rights != rights and self._loosen(name, handle):
                    mode |= 0o700
                try:
                    opened = os.open(path_of(handle), os.O_RDONLY)
                except PermissionError:
                    # The user may still pass through it, as through many a /home.
                    opened = os.dup(handle)
        except OSError as error:
            error.filename = os.path.join(self.path, name)
            raise
        self.forget()
        self._open = name, opened, mode | rights

    def _loosen(self, name: str, handle: int) -> bool:
        status = os.fstat(handle)
        if not self._journal or status.st_uid != os.geteuid() or _loose(status.st_mode) == status.st_mode:
            return False
        self._journal.add([("loosened", self.place, name, status.st_ino, status.st_mode)], durable=False)
        self._loosened[name] = status.st_ino, status.st_mode
        os.chmod(path_of(handle), stat.S_IMODE(_loose(status.st_mode)))
        return True


@contextlib.contextmanager
def unless_absent() -> Iterator[None]:
    """Leaves the block quietly if a name turns out to be gone."""
    try:
        yield
    except OSError as error:
        if error.errno not in ABSENT:
            raise


@contextlib.contextmanager
def without_umask() -> Iterator[None]:
    umask = os.umask(0)
    try:
        yield
    finally:
        os.umask(umask)


class Descriptor(int):
    """A file descriptor that a `with` block closes."""

    def __enter__(self) -> int:
        return int(self)

    def __exit__(self, *_: object) -> None:
        os.close(self)


def _loose(mode: int) -> int:
    return mode | (0o700 if stat.S_ISDIR(mode) else 0o600)


@functools.cache
def _renameat2() -> Any:
    import ctypes

    return getattr(ctypes.CDLL(None), "renameat2", None)


def path_of(descriptor: int) -> str:
    """A path that leads to the open file itself, even if that is a link."""
    return f"/proc/self/fd/{descriptor}"
