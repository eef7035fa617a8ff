"""What a file is at one moment, and what a job has to deliver."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .attributes import Attributes


class Version(NamedTuple):
    attributes: Attributes
    size: int = 0
    mtime: int = 0
    inode: int = 0
    ctime: int = 0
    links: int = 1
    digest: str = ""
    """Of the content, or of a link's target. Empty until it is needed."""
    holes: bool = False

    @classmethod
    def of(cls, status: os.stat_result, attributes: Attributes, digest: str = "", holes: bool = False) -> Version:
        if stat.S_ISDIR(status.st_mode):
            return cls(attributes, inode=status.st_ino)
        times = status.st_mtime_ns, status.st_ino, status.st_ctime_ns
        return cls(attributes, status.st_size, *times, status.st_nlink, digest, holes)

    @classmethod
    def load(cls, data: Sequence[Any]) -> Version:
        """From what JSON made of one."""
        return cls(Attributes.load(data[0]), *data[1:])

    @property
    def kind(self) -> int:
        return self.attributes.mode & 0o170000

    @property
    def is_directory(self) -> bool:
        return self.kind == stat.S_IFDIR

    def same_content(self, other: Version) -> bool:
        return self.kind == other.kind and (self.is_directory or "" != self.digest == other.digest)

    def is_still(self, there: Version) -> bool:
        """Whether `there` holds this version. One that was recorded with no digest is known by its times."""
        if self.digest or self.is_directory:
            return self.same_content(there)
        alike = (self.attributes.mode, self.size, self.mtime) == (there.attributes.mode, there.size, there.mtime)
        return alike and there.ctime <= self.ctime

    def untouched(self, status: os.stat_result) -> bool:
        """Snapshots keep all this, and no change to a file does."""
        return self[1:5] == (status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)


class Prefix(NamedTuple):
    """The first bytes of a file."""

    size: int
    digest: str


@dataclass
class Results:
    """What a job did, as far as it concerns one destination. Names are relative, and the top is ``""``."""

    job: int
    files: dict[str, Version]
    """What it may have changed, with the directories above. A directory comes before what it holds."""
    inputs: dict[str, Version] = field(default_factory=dict)
    """What it began with."""
    origins: dict[str, list[str]] = field(default_factory=dict)
    """For each of `files` that is one of the inputs, changed or not: the names that this had."""
    saw_destination: bool = False
    """The inputs came from the destination, so it may replace them there."""
    made: dict[str, list[Version]] = field(default_factory=dict)
    """Names that the job changed or deleted before it was rolled back, with the versions that it may have sent."""
    gone: list[str] = field(default_factory=list)
    """What it deleted."""
    joins: bool = False
    """Lines that it added to a file may be joined with those of others."""
    copy: str = ""
    """Names the copy of the inputs. A job that starts again from the beginning gets another."""
    mark: str = ""
    """Names its drafts. Deliveries with the same mark share a journal, and so never run at once."""

    strict: bool = False
    """What another writer left is a conflict even if it equals the job's: two jobs that add 1 to a counter agree."""
    untried: bool = False
    """No delivery has begun, so nothing that is there can be the job's, whatever its time."""
    cached: set[str] = field(default_factory=set)
    """Names within caches. In a conflict the version that is there stays alone, and nobody is told."""
    adds_only: bool = False
    """Nothing that is there is changed or deleted, not even a version that the job saw."""
    spare: str = ""
    """The directory for the drafts and the lock of a file above which the user can write nowhere."""

    def own_versions(self, name: str) -> list[Version]:
        """Those that the job saw or made under this name."""
        seen = [self.inputs[name]] if self.saw_destination and name in self.inputs else []
        return seen + self.made.get(name, [])

    def is_own(self, name: str, there: Version) -> bool:
        return any(version.is_still(there) for version in self.own_versions(name))

    def may_replace(self, name: str, there: Version) -> bool:
        return not self.adds_only and self.is_own(name, there)


def split(name: str) -> tuple[str, str]:
    """The directory, and the last part."""
    directory, _, last = name.rpartition("/")
    return directory, last


def join(directory: str, last: str) -> str:
    return f"{directory}/{last}" if directory else last


def with_parents(names: Iterable[str]) -> set[str]:
    found = {""}
    for name in names:
        while name not in found:
            found.add(name)
            name = split(name)[0]
    return found
