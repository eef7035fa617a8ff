"""BTRFS subvolumes and snapshots, through the kernel's ioctls (Linux 4.18 or later).

The `btrfs` command nests a snapshot inside a destination that exists. The kernel refuses that, with no race.
"""

from __future__ import annotations

import array
import errno
import fcntl
import os
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from .errors import NodemendError

# From linux/btrfs.h. POWER swaps the two direction bits of an ioctl's number.
READ, WRITE = (1 << 30, 1 << 31) if os.uname().machine.startswith("ppc") else (1 << 31, 1 << 30)
_VOLUME = struct.Struct("=q4088s")
_VOLUME_V2 = struct.Struct("=q8xQQQ16x4040s")
_INFO = struct.Struct("=Q256xQ16xQ16s16s16xQ24x16xQ8x96x")
_CHILDREN = struct.Struct("=Q4080sB7x")
_LOOKUP = struct.Struct("=QQ256s3824s")
_SYNC, _DESTROY, _SNAPSHOT, _CREATE, _GET_INFO, _GET_CHILDREN, _GET_PATH = 8, 15, 23, 24, 60, 61, 62
_FLAG_READ_ONLY, _FLAG_QUOTA_GROUPS = 2, 4
_ROOT_READ_ONLY = 1
_ROOT_INODE = 256
_HINTS = {
    errno.ENOTTY: "it is not on a BTRFS file system of this host (Linux 4.18 or later)",
    errno.EEXIST: "it exists already",
    errno.EXDEV: "the two are on different file systems",
    errno.EPERM: "it is in use, or this needs root",
}


@dataclass(frozen=True)
class Subvolume:
    """`number` grows with each new subvolume, so it orders them even after the clock was set back."""

    path: str
    number: int
    uuid: str
    origin: str
    """The uuid of the subvolume that this is a snapshot of, or empty."""
    read_only: bool
    created: int
    last_change: int
    """The transaction that last changed it, as of the last `sync`. A snapshot inherits it."""


@contextmanager
def opened(path: str, failure: str, flags: int = 0) -> Iterator[int]:
    """A directory's descriptor. An error within is raised with `failure` before it."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | flags)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        raise NodemendError(f"{failure}: {_HINTS.get(error.errno or 0, error.strerror)}") from error


def _request(direction: int, number: int, size: int) -> int:
    return direction | size << 16 | 0x94 << 8 | number


def call(descriptor: int, direction: int, number: int, argument: bytes) -> bytearray:
    """One ioctl. Returns its argument as the kernel has left it."""
    buffer = bytearray(argument)
    fcntl.ioctl(descriptor, _request(direction, number, len(buffer)), buffer)
    return buffer


def _make(descriptor: int, number: int, name: bytes, groups: Sequence[int], source: int = 0, flags: int = 0) -> None:
    inherit = array.array("Q", [0, len(groups), *[0] * 7, *groups])
    flags |= _FLAG_QUOTA_GROUPS * bool(groups)
    call(descriptor, WRITE, number, _VOLUME_V2.pack(source, flags, 8 * len(inherit), inherit.buffer_info()[0], name))


def _split(path: str) -> tuple[str, bytes]:
    parent, name = os.path.split(os.path.abspath(path))
    if len(os.fsencode(name)) > 255:
        raise NodemendError(f"the name {name[:40]}... is longer than 255 bytes")
    return parent, os.fsencode(name)


def _require_subvolume(path: str) -> None:
    if not is_subvolume(path):
        raise NodemendError(f"{path} " + ("is not a BTRFS subvolume" if os.path.lexists(path) else "does not exist"))


def absolute(path: str) -> str:
    """The path in one spelling. A relative or empty one is refused: it would name whatever directory this runs in."""
    if not os.path.isabs(path):
        raise NodemendError(f"{path!r} is not an absolute path")
    parent, name = os.path.split(path.rstrip("/") or "/")
    return os.path.normpath(os.path.join(os.path.realpath(parent), name))


def require_btrfs(directory: str) -> None:
    """Refuse a directory in which no subvolume can be made. BTRFS seen through NFS does not count."""
    with opened(directory, f"{directory} cannot hold subvolumes") as descriptor:
        call(descriptor, READ, _GET_INFO, bytes(_INFO.size))


def is_btrfs(directory: str) -> bool:
    try:
        require_btrfs(directory)
    except NodemendError:
        return False
    return True


def is_subvolume(path: str) -> bool:
    """False for a link to one."""
    try:
        status = os.lstat(os.path.abspath(path))
    except OSError:
        return False
    return status.st_ino == _ROOT_INODE and stat.S_ISDIR(status.st_mode) and is_btrfs(path)


def describe(path: str) -> Subvolume:
    _require_subvolume(path)
    with opened(path, f"cannot read {path}", os.O_NOFOLLOW) as descriptor:
        answer = call(descriptor, READ, _GET_INFO, bytes(_INFO.size))
    number, _, flags, uuid, origin, last_change, created = _INFO.unpack(answer)
    read_only = bool(flags & _ROOT_READ_ONLY)
    return Subvolume(path, number, uuid.hex(), origin.hex() if any(origin) else "", read_only, created, last_change)


def subvolumes(directory: str, *, prefix: str = "") -> list[Subvolume]:
    """Those directly in the directory whose names start with `prefix`, oldest first."""
    with opened(directory, f"cannot list {directory}") as descriptor:
        paths = [os.path.join(directory, name) for name in os.listdir(descriptor) if name.startswith(prefix)]
    return sorted((describe(path) for path in paths if is_subvolume(path)), key=lambda each: each.number)


def nested(path: str) -> list[str]:
    """The subvolumes inside this one, each before the one that holds it. No file is visited."""
    _require_subvolume(path)
    found = []
    with opened(path, f"cannot look into {path}", os.O_NOFOLLOW) as descriptor:
        for number, directory in _children(descriptor):
            answer = call(descriptor, READ | WRITE, _GET_PATH, _LOOKUP.pack(directory, number, b"", b""))
            name, within = (os.fsdecode(text.partition(b"\0")[0]) for text in _LOOKUP.unpack(answer)[2:])
            child = os.path.join(path, within, name)
            if not is_subvolume(child) or describe(child).number != number:
                raise NodemendError(f"something is mounted over the subvolume {child}; unmount it first")
            found += [*nested(child), child]
    return found


def _children(descriptor: int) -> Iterator[tuple[int, int]]:
    """The kernel hands them out 255 at a time, and says EOVERFLOW while there are more."""
    buffer = bytearray(_CHILDREN.size)
    more = True
    while more:
        try:
            fcntl.ioctl(descriptor, _request(READ | WRITE, _GET_CHILDREN, len(buffer)), buffer)
            more = False
        except OSError as error:
            if error.errno != errno.EOVERFLOW:
                raise
        _, pairs, count = _CHILDREN.unpack(buffer)
        yield from struct.iter_unpack("=QQ", pairs[: count * 16])


def plan_create(path: str) -> bool:
    """Whether `create` is needed. Anything else at the path is refused."""
    if os.path.lexists(path):
        _require_subvolume(path)
        return False
    require_btrfs(_split(path)[0])
    return True


def create(path: str, groups: Sequence[int] = ()) -> None:
    """An empty subvolume, in those quota groups. Its parent must exist, and the path must not."""
    parent, name = _split(path)
    with opened(parent, f"cannot create the subvolume {path}") as descriptor:
        _make(descriptor, _CREATE, name, groups)


def require_whole(source: str) -> None:
    """Refuse a source of which a snapshot would silently leave a part out."""
    inside = nested(source)
    if inside:
        raise NodemendError(f"{source} holds the subvolume {inside[0]}, whose files a snapshot would leave out")


def snapshot(
    source: str, path: str, *, read_only: bool = True, skip_nested: bool = False, groups: Sequence[int] = ()
) -> None:
    """A copy of one instant, on disk when this returns. With `read_only=False` it restores a snapshot."""
    _require_subvolume(source)
    if not skip_nested:
        require_whole(source)
    parent, name = _split(path)
    failure = f"cannot snapshot {source} as {path}"
    with opened(source, failure, os.O_NOFOLLOW) as original, opened(parent, failure) as descriptor:
        _make(descriptor, _SNAPSHOT, name, groups, original, _FLAG_READ_ONLY * read_only)


def delete(path: str, *, recursive: bool = False) -> None:
    """Remove a subvolume with its files, at once however many. The space comes back in the background."""
    for each in plan_delete(path, recursive=recursive):
        parent, name = _split(each)
        with opened(parent, f"cannot delete the subvolume {each}") as descriptor:
            call(descriptor, WRITE, _DESTROY, _VOLUME.pack(0, name))


def plan_delete(path: str, *, recursive: bool = False) -> list[str]:
    """What `delete` would remove, in order: nothing if the path is absent."""
    if not os.path.lexists(path):
        return []
    inside = nested(path)
    if inside and not recursive:
        raise NodemendError(f"{path} holds the subvolume {inside[0]}; delete that first, or set recursive")
    return [*inside, path]


def sync(directory: str) -> None:
    """Put everything on that file system on disk."""
    with opened(directory, f"cannot sync {directory}") as descriptor:
        fcntl.ioctl(descriptor, _request(0, _SYNC, 0))
