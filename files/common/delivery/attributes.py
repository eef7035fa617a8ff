"""A file's mode, group, ACLs and extended attributes: how they are read, combined and set."""

from __future__ import annotations

import errno
import os
import stat
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

ACL, DEFAULT_ACL, NFS4_ACL = "system.posix_acl_access", "system.posix_acl_default", "system.nfs4_acl"
_ACLS = (ACL, DEFAULT_ACL, NFS4_ACL)
_ACL_HEADER, _ACL_ENTRY = 4, struct.Struct("<HHI")
_OWNER, _USER, _GROUP, _MASK, _OTHERS = 0x01, 0x02, 0x04, 0x10, 0x20
_REFUSED = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.E2BIG, errno.ERANGE)
"""How a file system says that it, or this user, cannot have an attribute."""


class Attributes(NamedTuple):
    mode: int
    group: int
    extended: tuple[tuple[str, str], ...] = ()
    """Sorted, with values in hex. An access ACL is without the bits that the mode holds."""

    @classmethod
    def load(cls, data: Sequence[Any]) -> Attributes:
        """From what JSON made of them."""
        return cls(data[0], data[1], tuple(map(tuple, data[2])))


def read(file: int | str, status: os.stat_result) -> Attributes:
    """Security labels are left out, since they belong to the place and not to the user."""
    found = []
    if not stat.S_ISLNK(status.st_mode):
        for name in _names(file):
            try:
                value = os.getxattr(file, name)
            except OSError as error:
                if error.errno in (errno.ENODATA, errno.ENOTSUP):
                    continue
                raise
            found.append((name, (_with_mode(value, 0) if name == ACL else value).hex()))
    return Attributes(status.st_mode, status.st_gid, tuple(sorted(found)))


def write(file: int | str, wanted: Attributes) -> None:
    """At no moment may anyone read the file who could not before and cannot afterwards.

    If the group or the ACL cannot be had, the group gets no more than everyone does.
    """
    now, mode = read(file, os.stat(file)), stat.S_IMODE(wanted.mode)
    if now == wanted:
        return
    if now[1:] != wanted[1:]:
        if now.mode & 0o077 & ~mode:
            os.chmod(file, stat.S_IMODE(now.mode) & (mode | 0o700))
        if now.group != wanted.group and not _granted(os.chown, file, -1, wanted.group):
            mode = _without_group(mode)
        had, values = dict(now.extended), dict(wanted.extended)
        for name in had.keys() - values.keys() - {NFS4_ACL}:
            _granted(os.removexattr, file, name)
        # An ACL may take the owner's right to set the others, so it comes after them.
        for name in sorted(values, reverse=True):
            if values[name] != had.get(name):
                value = bytes.fromhex(values[name])
                granted = _granted(os.setxattr, file, name, _with_mode(value, mode) if name == ACL else value)
                if not granted and (name == ACL or (name == NFS4_ACL and _names_someone(value))):
                    mode = _without_group(mode)
        now = now._replace(mode=os.stat(file).st_mode)
    if stat.S_IMODE(now.mode) != mode:
        _granted(os.chmod, file, mode)


def merge(base: Attributes, ours: Attributes, theirs: Attributes) -> Attributes:
    """`theirs`, with the changes that lead from `base` to `ours`. A permission that they took away stays away."""
    if theirs == base or stat.S_IFMT(base.mode) != stat.S_IFMT(ours.mode):
        return ours
    was, now, values = dict(base.extended), dict(ours.extended), dict(theirs.extended)
    for name in was.keys() - now.keys():
        values.pop(name, None)
    # Over NFSv4 every file shows an ACL, so one that merely appears is no change.
    values.update({name: now[name] for name in now if now[name] != was.get(name, now[name] if name == NFS4_ACL else 0)})
    return Attributes(
        theirs.mode if ours.mode == base.mode else ours.mode & ~(base.mode & ~theirs.mode),
        theirs.group if ours.group == base.group else ours.group,
        tuple(sorted(values.items())),
    )


def inherit(new: Attributes, made_in: Attributes, parent: Attributes) -> Attributes:
    """What a file that was made in one directory would be, had it been made in `parent`."""
    if made_in == parent:
        return new
    mode, group, values = new.mode, new.group, dict(new.extended)
    if parent.mode & stat.S_ISGID:
        if group == (made_in.group if made_in.mode & stat.S_ISGID else os.getegid()):
            group = parent.group
        if stat.S_ISDIR(mode) and not made_in.mode & stat.S_ISGID:
            mode |= stat.S_ISGID
    default = dict(parent.extended).get(DEFAULT_ACL)
    if default and DEFAULT_ACL not in dict(made_in.extended) and not stat.S_ISLNK(mode):
        acl = bytes.fromhex(default)
        rights = {tag: bits for tag, bits, _ in _entries(acl)}
        mode &= ~0o077 | rights.get(_MASK, rights[_GROUP]) << 3 | rights[_OTHERS]
        if _MASK in rights:
            values.setdefault(ACL, _with_mode(acl, 0).hex())
        if stat.S_ISDIR(mode):
            values.setdefault(DEFAULT_ACL, default)
    return Attributes(mode, group, tuple(sorted(values.items())))


def is_sound(name: str, value: bytes) -> bool:
    """Whether `read` could have given this extended attribute."""
    if name in (ACL, DEFAULT_ACL):
        whole = len(value) % _ACL_ENTRY.size == _ACL_HEADER
        return whole and {_OWNER, _GROUP, _OTHERS} <= {tag for tag, _, _ in _entries(value)}
    return _is_carried(name) and b"\0" not in os.fsencode(name)


def admit_only(directory: str, uid: int) -> bool:
    """Let this user pass through it, and nobody else but its owner. False if the file system has no ACLs."""
    entries = ((_OWNER, 7, 0), (_USER, 1, uid), (_GROUP, 0, 0), (_MASK, 1, 0), (_OTHERS, 0, 0))
    acl = struct.pack("<I", 2) + b"".join(_ACL_ENTRY.pack(*entry) for entry in entries)
    return _granted(os.setxattr, directory, ACL, acl)


def _is_carried(name: str) -> bool:
    return name.startswith("user.") or name in _ACLS


def _names(file: int | str) -> list[str]:
    try:
        return list(filter(_is_carried, os.listxattr(file)))
    except OSError as error:
        if error.errno not in _REFUSED:
            raise
        return []


def _granted(call: Callable[..., None], *arguments: object) -> bool:
    try:
        call(*arguments)
    except OSError as error:
        if error.errno not in _REFUSED:
            raise
        return False
    return True


def _without_group(mode: int) -> int:
    return mode & ~stat.S_ISGID & (~0o070 | mode << 3)


def _names_someone(nfs4_acl: bytes) -> bool:
    """Whether it says more than a mode does. It starts with the number of its entries."""
    return int.from_bytes(nfs4_acl[:4], "big") > sum(map(nfs4_acl.count, (b"OWNER@", b"GROUP@", b"EVERYONE@")))


def _entries(acl: bytes) -> Iterator[tuple[int, int, int]]:
    return _ACL_ENTRY.iter_unpack(acl[_ACL_HEADER:])


def _with_mode(acl: bytes, mode: int) -> bytes:
    bits = {_OWNER: mode >> 6 & 7, _MASK: mode >> 3 & 7, _OTHERS: mode & 7}
    return acl[:_ACL_HEADER] + b"".join(
        _ACL_ENTRY.pack(tag, bits.get(tag, own), who) for tag, own, who in _entries(acl)
    )
