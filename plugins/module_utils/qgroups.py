"""BTRFS quota groups, through the kernel's ioctls.

A group counts the data and metadata of its members, and shared blocks once.
The figures are those of the last commit, so `btrfs.sync` comes first where they must be fresh.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from .btrfs import READ, WRITE, call, opened

# From linux/btrfs.h and linux/btrfs_tree.h.
_SEARCH, _CONTROL, _ASSIGN, _CREATE, _LIMIT, _RESCAN = 17, 40, 41, 42, 43, 44
_QUERY, _FOUND = struct.Struct("=7Q3I36x"), struct.Struct("=3Q2I")
_ROOT_TREE, _QUOTA_TREE = 1, 8
_ROOT_ITEM, _STATUS_ITEM, _INFO_ITEM, _LIMIT_ITEM, _RELATION_ITEM = 132, 240, 242, 244, 246
_RESCANNING, _INCONSISTENT = 2, 4
_MAX_REFERENCED, _ALL = 1, 2**64 - 1
_LEVEL = 48


@dataclass
class Groups:
    """All the groups of one file system, by their numbers. A subvolume's own has the subvolume's number."""

    used: dict[int, int] = field(default_factory=dict)
    limits: dict[int, int] = field(default_factory=dict)
    parents: dict[int, list[int]] = field(default_factory=dict)
    needs_rescan: bool = False
    """The kernel has lost count, and is not counting again."""

    def at_level(self, level: int) -> list[int]:
        """The second halves of their names."""
        return [group - number(level, 0) for group in self.used if group >> _LEVEL == level]


def number(level: int, index: int) -> int:
    """The group that the `btrfs` command calls LEVEL/INDEX."""
    return level << _LEVEL | index


def read(directory: str) -> Groups | None:
    """None if quotas are off."""
    groups = Groups()
    with opened(directory, f"cannot read the quotas of {directory}") as descriptor:
        try:
            items = list(_search(descriptor, _QUOTA_TREE, (0, 0, 0), (_ALL, 255, _ALL)))
        except FileNotFoundError:
            return None
    for (owner, kind, group), item in items:
        if kind == _STATUS_ITEM:
            groups.needs_rescan = _word(item, 2) & (_RESCANNING | _INCONSISTENT) == _INCONSISTENT
        elif kind == _INFO_ITEM:
            groups.used[group] = _word(item, 1)
        elif kind == _LIMIT_ITEM and _word(item, 0) & _MAX_REFERENCED:
            groups.limits[group] = _word(item, 1)
        elif kind == _RELATION_ITEM and owner < group:
            groups.parents.setdefault(owner, []).append(group)
    return groups


def enable(directory: str) -> None:
    """The kernel then counts what is there, in the background."""
    _change(directory, "turn on quotas", READ | WRITE, _CONTROL, 1, 0)


def rescan(directory: str) -> None:
    """Have the kernel count again, in the background."""
    _change(directory, "count again", WRITE, _RESCAN, *[0] * 8)


def create(directory: str, group: int) -> None:
    _change(directory, "make a quota group", WRITE, _CREATE, 1, group)


def assign(directory: str, member: int, group: int) -> None:
    _change(directory, "add to a quota group", WRITE, _ASSIGN, 1, member, group)


def unassign(directory: str, member: int, group: int) -> None:
    _change(directory, "take from a quota group", WRITE, _ASSIGN, 0, member, group)


def limit(directory: str, group: int, size: int | None) -> None:
    _change(directory, "set a quota", READ, _LIMIT, group, _MAX_REFERENCED, _ALL if size is None else size, 0, 0, 0)


def remove_stale(directory: str, groups: Groups) -> None:
    """Remove the groups of subvolumes that are gone, which older kernels keep for ever."""
    with opened(directory, f"cannot remove a quota group in {directory}") as descriptor:
        for group in groups.at_level(0):
            keys = (group, _ROOT_ITEM, 0), (group, _ROOT_ITEM, _ALL)
            if not groups.used[group] and not any(_search(descriptor, _ROOT_TREE, *keys)):
                with contextlib.suppress(FileNotFoundError):
                    call(descriptor, WRITE, _CREATE, struct.pack("=2Q", 0, group))


def _change(directory: str, what: str, direction: int, request: int, *words: int) -> None:
    """What is so already, or under way, is no error."""
    with (
        opened(directory, f"cannot {what} in {directory}") as descriptor,
        contextlib.suppress(FileExistsError, BlockingIOError),
    ):
        call(descriptor, direction, request, struct.pack(f"={len(words)}Q", *words))


def _word(item: bytes, index: int) -> int:
    return int.from_bytes(item[8 * index : 8 * index + 8], "little")


def _search(
    descriptor: int, tree: int, first: tuple[int, int, int], last: tuple[int, int, int]
) -> Iterator[tuple[tuple[int, int, int], bytes]]:
    """The keys and items of one of the file system's trees. The kernel hands them out a page at a time."""
    while True:
        query = _QUERY.pack(tree, first[0], last[0], first[2], last[2], 0, _ALL, first[1], last[1], 4096)
        answer, place = call(descriptor, READ | WRITE, _SEARCH, query.ljust(4096, b"\0")), _QUERY.size
        count = _QUERY.unpack_from(answer)[-1]
        if not count:
            return
        for _ in range(count):
            _, owner, offset, kind, length = _FOUND.unpack_from(answer, place)
            place += _FOUND.size + length
            yield (owner, kind, offset), bytes(answer[place - length : place])
        first = owner, kind, offset + 1
