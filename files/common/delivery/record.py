"""What a job's private directory held when the job began, and so what the job has done to it."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import databases
from .attributes import Attributes, inherit, merge
from .tree import Tree
from .versions import Results, Version, split, with_parents


class Input(NamedTuple):
    original: Version
    copy: Version
    """As the job found it. Its file system may not have taken the group or the ACL."""


@dataclass
class Record:
    inputs: dict[str, Input] = field(default_factory=dict)
    home: list[str] = field(default_factory=list)
    """The `Tree.place` of the submit directory, on the node and on the login host. Empty if it was not recorded."""
    mirror: bool = False
    """The inputs are a copy of the submit directory."""
    made: dict[str, list[Version]] = field(default_factory=dict)
    """See `Results`."""
    adopted: list[str] = field(default_factory=list)
    """The subvolumes that `made` tells of."""
    copy: str = ""
    """The subvolume into which the inputs were copied."""
    job: int = 0
    """The first of the jobs that go on from one another."""
    array: str = ""
    """The name of the journal that the job shares with the other tasks of its array."""
    sent_as: dict[str, str] = field(default_factory=dict)
    """For inputs that were uploaded: how the submitter described each."""
    began: int = 0
    """Only where nothing was copied, and the job wrote to a private layer: when it began, in nanoseconds."""
    lingering: list[str] = field(default_factory=list)
    """Names in `made` that the job first wrote to after its checkpoint. A layer has no older version of them."""
    caches: list[str] = field(default_factory=list)
    """Each is a directory's path, or a name that stands for every directory so called."""

    def results(self, work: Tree, job: int, on_shut: Callable[[str], object] | None = None) -> Results:
        """What the job has changed in `work`, with the attributes that it would have had among the originals."""
        by_inode: dict[int, list[str]] = {}
        for name, (_, copy) in self.inputs.items():
            by_inode.setdefault(copy.inode, []).append(name)
        results, present, as_found = Results(job, {}, copy=self.copy), dict(work.walk(on_shut)), dict[str, Attributes]()
        results.inputs = {name: each.original for name, each in self.inputs.items()}
        for name, status in present.items():
            untouched = name in self.inputs and self.inputs[name].copy.untouched(status)
            if untouched and name not in self.made and not databases.has_log(name, present):
                continue
            try:
                ours = work.version(name, status)
            except PermissionError:
                if not on_shut:
                    raise
                on_shut(name)
                continue
            origins = [each for each in by_inode.get(ours.inode, ()) if self.inputs[each].copy.kind == ours.kind]
            if origins:
                results.origins[name] = origins
            if ours.is_directory:
                as_found[name] = ours.attributes
            base = self.inputs.get(origins[0] if origins and name not in origins else name)
            if base and base.copy.kind == ours.kind and not base.copy.inode:
                # Of this directory only the name was recorded, so no change to it is known.
                results.inputs[name] = ours
            elif base and base.copy.kind == ours.kind:
                ours = ours._replace(attributes=merge(base.copy.attributes, ours.attributes, base.original.attributes))
            elif name:
                parent = split(name)[0]
                handed_down = inherit(ours.attributes, as_found[parent], results.files[parent].attributes)
                ours = ours._replace(attributes=handed_down)
            results.files[name] = ours
        needed = with_parents(
            name
            for name, ours in results.files.items()
            if not ours.is_directory or name in self.made or ours[:1] != results.inputs.get(name, ())[:1]
        )
        results.files = {name: ours for name, ours in results.files.items() if name in needed}
        results.origins = {name: origins for name, origins in results.origins.items() if name in needed}
        results.gone = sorted((self.inputs.keys() | self.made.keys()) - present.keys())
        return results

    def save(self, path: str) -> None:
        """Attributes are few, so each is written once."""
        table: dict[Attributes, int] = {}

        def row(version: Version) -> tuple[object, ...]:
            return table.setdefault(version.attributes, len(table)), *version[1:]

        inputs = {name: (row(original), row(copy)) for name, (original, copy) in self.inputs.items()}
        made = {name: list(map(row, versions)) for name, versions in self.made.items()}
        text = json.dumps({**vars(self), "inputs": inputs, "made": made, "attributes": list(table)})
        with open(path, "w", encoding="ascii") as file:
            file.write(text)

    @classmethod
    def load(cls, path: str) -> Record:
        with open(path, encoding="ascii") as file:
            data, saved = json.loads(file.read() or "{}"), os.fstat(file.fileno()).st_mtime_ns
        if "attributes" not in data:
            return _from_first_format(data, saved)
        table = list(map(Attributes.load, data.pop("attributes")))

        def version(row: list[Any]) -> Version:
            return Version(table[row[0]], *row[1:])

        data["inputs"] = {
            name: Input(version(original), version(copy)) for name, (original, copy) in data["inputs"].items()
        }
        data["made"] = {name: list(map(version, rows)) for name, rows in data["made"].items()}
        return cls(**data)


def by_times(described: str, before: int) -> Version:
    """A version that is known only as `MODE SIZE MTIME`, and as last changed before some moment."""
    if described == "directory":
        return Version(Attributes(stat.S_IFDIR | 0o700, os.getegid()))
    mode, size, mtime = described.split()[:3]
    return Version(Attributes(int(mode, 8), os.getegid()), int(size), int(mtime), ctime=before)


def _from_first_format(data: dict[str, Any], saved: int) -> Record:
    """It has no digests, and of directories only their names."""
    record = Record(mirror=not data.get("since"))
    for name, stamp in data.get("copies", {}).items():
        inode, ctime = map(int, stamp.split()[3:] or (0, 0))
        version = by_times(stamp, ctime)._replace(inode=inode)
        record.inputs[name] = Input(version._replace(inode=0), version)
    for name, looks in data.get("looks", {}).items():
        if name not in record.inputs:
            record.made[name] = [by_times(look, saved) for look in looks]
    return record
