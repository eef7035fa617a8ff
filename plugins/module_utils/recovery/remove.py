"""Removes files by descriptor, so that no link is followed and no mount crossed, whatever changes meanwhile."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

Chooser = Callable[[str, os.stat_result], bool]
Guard = Callable[[int, str, os.stat_result], bool]

MAX_LISTED = 100
_OPEN_LEVELS = 32
_BATCH = 8192
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass
class Freed:
    """What was removed. `paths` and `errors` hold the first hundred."""

    files: int = 0
    bytes: int = 0
    errors: list[str] = field(default_factory=list)
    directories: int = 0
    paths: list[str] = field(default_factory=list)

    def add(self, other: Freed) -> None:
        self.files += other.files
        self.bytes += other.bytes
        self.directories += other.directories
        self.errors = (self.errors + other.errors)[:MAX_LISTED]
        self.paths = (self.paths + other.paths)[:MAX_LISTED]


@dataclass
class HardLinks:
    """The files that have lost some of their names to us, which renewed their change time."""

    _before: dict[tuple[int, int, int], tuple[int, int]] = field(default_factory=dict)
    """The change time that each had, and the names that it has left."""

    def changed(self, status: os.stat_result) -> int:
        """When someone else last changed the file, in nanoseconds."""
        known = self._before.get(self._key(status)) if self._before else None
        return known[0] if known else status.st_ctime_ns

    def remove(self, status: os.stat_result) -> int:
        """Note that one name of the file goes, and return the space that this gives back."""
        if status.st_nlink == 1 and not self._before:
            return status.st_blocks * 512
        changed, names = self._before.pop(self._key(status), (status.st_ctime_ns, status.st_nlink))
        if names <= 1:
            return status.st_blocks * 512
        self._before[self._key(status)] = changed, names - 1
        return 0

    def copy(self) -> HardLinks:
        return HardLinks(dict(self._before))

    @staticmethod
    def _key(status: os.stat_result) -> tuple[int, int, int]:
        """A file that is written meanwhile, or a new one with the same inode, is another."""
        return status.st_dev, status.st_ino, status.st_mtime_ns


def _all(name: str, status: os.stat_result) -> bool:
    return True


def remove_tree(path: str, *, dry_run: bool = False) -> Freed:
    """Remove a file, a link or a whole tree. A path that is not there is no error; nothing is raised."""
    parent, name = os.path.split(os.path.abspath(path))
    return prune(parent, only=name, dry_run=dry_run)


def prune(
    root: str,
    *,
    take: Chooser = _all,
    enter: Chooser = _all,
    spare: Guard | None = None,
    only: str | None = None,
    links: HardLinks | None = None,
    dry_run: bool = False,
) -> Freed:
    """Remove what `take` accepts below `root`, in the directories that `enter` accepts.

    Both get an entry's name and status. A directory goes once it is empty, if `take` accepted it as it
    was before. `spare` is asked first of each file, with its open directory. `only` confines the work to that
    entry of `root`. `links` carries what is known of files with several names from one call to the next.
    """
    try:
        descriptor = os.open(root, (os.O_RDONLY if only is None else os.O_PATH) | os.O_DIRECTORY)
    except FileNotFoundError:
        return Freed()
    except OSError as error:
        return Freed(errors=[f"{root}: {error.strerror}"])
    names = _names(descriptor) if only is None else iter([only])
    top = _Level(root, descriptor, os.fstat(descriptor), names, wanted=False)
    return _Walk(top, take, enter, spare, links or HardLinks(), dry_run).run()


def only_we_write(directory: str) -> bool:
    """Only in such a directory does a name prove whose an entry is."""
    status = os.stat(directory)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@dataclass
class _Level:
    name: str
    descriptor: int
    status: os.stat_result
    names: Iterator[str]
    wanted: bool
    """It is to go, and nothing in it has stayed so far."""


class _Walk:
    """Depth first with no recursion. Only the deepest levels stay open, so depth costs no descriptors."""

    def __init__(
        self, top: _Level, take: Chooser, enter: Chooser, spare: Guard | None, links: HardLinks, dry_run: bool
    ) -> None:
        self.levels = [top]
        self.take, self.enter, self.spare, self.links, self.dry_run = take, enter, spare, links, dry_run
        self.mount = _mount_of(top.descriptor)
        self.freed = Freed()

    def run(self) -> Freed:
        try:
            while self.levels:
                if not self._work_through(self.levels[-1]):
                    self._ascend()
        except OSError as error:
            self._failed("", error)
        finally:
            for level in self.levels:
                if level.descriptor >= 0:
                    os.close(level.descriptor)
        return self.freed

    def _work_through(self, level: _Level) -> bool:
        """Deal with the level's entries; True on stepping into one of them."""
        freed, descriptor = self.freed, level.descriptor
        for name in level.names:
            try:
                status = os.lstat(name, dir_fd=descriptor)
                if stat.S_ISDIR(status.st_mode):
                    if self.enter(name, status):
                        self._descend(name, status)
                        return True
                    level.wanted = False
                elif not (self.spare and self.spare(descriptor, name, status)) and self.take(name, status):
                    if not self.dry_run:
                        os.unlink(name, dir_fd=descriptor)
                    freed.files += 1
                    freed.bytes += self.links.remove(status)
                    if len(freed.paths) < MAX_LISTED:
                        freed.paths.append(self._path(name))
                else:
                    level.wanted = False
            except FileNotFoundError:
                pass
            except OSError as error:
                level.wanted = False
                self._failed(name, error)
        return False

    def _descend(self, name: str, status: os.stat_result) -> None:
        wanted = self.take(name, status)
        handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.levels[-1].descriptor)
        try:
            if _mount_of(handle) != self.mount:
                raise OSError(errno.EXDEV, "another file system is mounted here")
            _expect(handle, status)
            if wanted and not self.dry_run and status.st_mode & 0o700 != 0o700 and status.st_uid == os.geteuid() != 0:
                os.chmod(f"/proc/self/fd/{handle}", stat.S_IMODE(status.st_mode) | 0o700)
            descriptor = os.open(".", _DIRECTORY, dir_fd=handle)
        finally:
            os.close(handle)
        self.levels.append(_Level(name, descriptor, status, _names(descriptor), wanted))
        if len(self.levels) > _OPEN_LEVELS + 1 and (far := self.levels[-_OPEN_LEVELS - 1]).descriptor >= 0:
            far.names = iter(list(far.names))
            os.close(far.descriptor)
            far.descriptor = -1

    def _ascend(self) -> None:
        level = self.levels[-1]
        parent = self.levels[-2] if len(self.levels) > 1 else None
        if parent and parent.descriptor < 0:
            parent.descriptor = os.open("..", _DIRECTORY, dir_fd=level.descriptor)
            _expect(parent.descriptor, parent.status)
        os.close(self.levels.pop().descriptor)
        if parent is None:
            return
        if not level.wanted:
            parent.wanted = False
            return
        try:
            if not self.dry_run:
                os.rmdir(level.name, dir_fd=parent.descriptor)
            self.freed.directories += 1
        except FileNotFoundError:
            pass
        except OSError as error:
            parent.wanted = False
            self._failed(level.name, error)

    def _path(self, name: str) -> str:
        """For people: a very deep one is cut short in the middle."""
        levels = self.levels
        parts = [level.name for level in levels[:16]] + ["..."] * (len(levels) > 16)
        return os.fsencode(os.path.join(*parts, name)).decode(errors="replace")

    def _failed(self, name: str, error: OSError) -> None:
        if len(self.freed.errors) < MAX_LISTED:
            self.freed.errors.append(f"{self._path(name)}: {error.strerror}")


def _names(descriptor: int) -> Iterator[str]:
    """In batches sorted by inode, the order in which a disk serves them best."""
    with os.scandir(descriptor) as entries:
        while batch := sorted(itertools.islice(entries, _BATCH), key=os.DirEntry.inode):
            yield from [entry.name for entry in batch]


def _expect(descriptor: int, status: os.stat_result) -> None:
    if not os.path.samestat(os.fstat(descriptor), status):
        raise OSError(errno.ESTALE, "it was moved during the cleanup")


def _mount_of(descriptor: int) -> int:
    """The mount's id, which unlike the device tells a bind mount apart. Kernels before 3.15 have only the device."""
    info = os.open(f"/proc/self/fdinfo/{descriptor}", os.O_RDONLY)
    try:
        with contextlib.suppress(IndexError):
            return int(os.read(info, 256).partition(b"mnt_id:")[2].split()[0])
    finally:
        os.close(info)
    return os.fstat(descriptor).st_dev
