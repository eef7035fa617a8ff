"""Decides what becomes of each result. Pure.

A file at the destination is replaced or deleted only if it holds a version that the job saw or made. Lines that the job
added to a file are added to the one that is there. In any other conflict both versions stay.
"""

from __future__ import annotations

import stat
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from . import databases, names
from .attributes import Attributes, inherit, merge
from .versions import Prefix, Results, Version, join, split, with_parents


class Growth(NamedTuple):
    """Both the job's file and the one at the destination begin with `shared`, and go on in whole lines of text."""

    shared: Prefix
    start: int
    """Where the lines begin that the destination does not have yet."""
    guessed: bool = False
    """The job began with nothing, so it may have meant to replace what other tasks of its array wrote."""


@dataclass
class Scene:
    """What was found at the destination. A name behind a link is not there."""

    files: dict[str, Version] = field(default_factory=dict)
    entries: dict[str, int] = field(default_factory=dict)
    """How many names each directory holds."""
    foreign: set[str] = field(default_factory=set)
    """Files with an owner or a group that the user could not give to a new one."""
    shut: set[str] = field(default_factory=set)
    """What the user can neither write to nor make writable."""
    torn: set[str] = field(default_factory=set)
    """Files that a killed delivery was overwriting, and that nobody has touched since."""
    growth: dict[str, Growth] = field(default_factory=dict)
    databases: dict[str, bool] = field(default_factory=dict)
    """Those that the job has changed, and whether each is in use."""
    spare: str = ""

    def writable_above(self, name: str) -> str:
        """The nearest directory that can take a draft for it."""
        name = split(name)[0]
        while name and name in self.shut:
            name = split(name)[0]
        return self.spare if name in self.shut else name


class Adjust(NamedTuple):
    """Give attributes and a time to what is there. With `there` None, make a directory."""

    target: str
    there: Version | None
    attributes: Attributes
    mtime: int | None = None


class Put(NamedTuple):
    """Give a result one or more names, each of them free or held by that version."""

    source: str
    targets: dict[str, Version | None]
    attributes: Attributes
    twin: str | None = None
    """A file at the destination that is this result, or is about to be, and so is linked instead of copied."""
    twin_version: Version | None = None


class Write(NamedTuple):
    """Change a file in place: add the lines of `growth`, or else overwrite it."""

    source: str
    there: Version
    attributes: Attributes
    via: str
    """The directory for its draft and its lock."""
    growth: Growth | None = None


@dataclass
class Plan:
    """The steps, in their order. What only adds comes before whatever takes a version away."""

    adjustments: list[Adjust] = field(default_factory=list)
    additions: list[Put] = field(default_factory=list)
    """New names, and files that move. All are on the disk before any gets its name."""
    replacements: list[Put] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    removals: dict[str, Version] = field(default_factory=dict)
    renames: dict[str, str] = field(default_factory=dict)
    """Results that wait under a draft's name until a file has made way for a directory, or the reverse."""
    openings: list[Adjust] = field(default_factory=list)
    """A directory is opened to more people only once what the job took out of it has gone."""

    beside: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Files that the job deleted, and someone else changed."""
    guessed: list[str] = field(default_factory=list)


def plan(results: Results, scene: Scene) -> Plan:
    """The steps that make the destination what the job would have left there."""
    return _Planner(results, scene).make()


class _Planner:
    def __init__(self, results: Results, scene: Scene) -> None:
        self._results, self._scene, self._plan = results, scene, Plan()
        self._there = scene.files
        self._places: dict[str, tuple[str, Attributes]] = {}
        """Where each of the job's directories goes, and the attributes that it ends with."""
        self._claimed: set[int] = set()
        """The inodes at the destination that go on as one of the results."""

    def make(self) -> Plan:
        files = self._results.files
        disputed = list(filter(self._is_disputed, self._scene.databases))
        apart = {each for name in disputed for each in (*databases.with_logs(name), name + databases.INDEX)}
        self._remove(apart)
        wanted = with_parents(name for name in files if self._is_wanted(name))
        linked: dict[object, list[str]] = {}
        for name, ours in files.items():
            if not (ours.is_directory or name in apart):
                linked.setdefault(ours.inode if ours.links > 1 else name, []).append(name)
            elif ours.is_directory and name in wanted:
                self._directory(name, ours)
        for name in (name for name in disputed if name not in self._results.cached):
            self._put_database_beside(name)
        # An input has the first claim to the file that it was copied from.
        for group in sorted(linked.values(), key=lambda group: group[0] not in self._results.origins):
            if chosen := [name for name in group if name in wanted]:
                self._file(group, chosen)
        return self._plan

    def _is_wanted(self, name: str) -> bool:
        """Whether the job changed it, or has to undo what it did before it was rolled back."""
        results, there = self._results, self._there.get(name)
        ours, base = results.files[name], results.inputs.get(name)
        if not base or not base.same_content(ours) or (base.attributes, base.mtime) != (ours.attributes, ours.mtime):
            return True
        if not ours.is_directory and name not in results.origins.get(name, ()):
            return True
        return name in results.made and (not there or results.may_replace(name, there))

    def _is_disputed(self, database: str) -> bool:
        """Whether another writer has changed it or a log of it, or may at any moment."""
        found = ((name, self._there[name]) for name in databases.with_logs(database) if name in self._there)
        return self._scene.databases[database] or any(
            there.size and not (self._results.may_replace(name, there) or self._has_arrived(name))
            for name, there in found
        )

    def _has_arrived(self, name: str) -> bool:
        return name in self._results.files and name in self._there and self._agrees(name, self._there[name])

    def _put_database_beside(self, database: str) -> None:
        """If it holds anything new. Its logs get the names by which SQLite finds them there."""
        files = self._results.files
        held = [name for name in databases.with_logs(database) if name in files and not files[name].is_directory]
        held = [name for name in held if files[name].size or name == database]
        if database in self._results.gone:
            self._plan.kept.append(database)
        elif database in held and any(self._is_wanted(name) and not self._has_arrived(name) for name in held):
            free = self._beside(self._target(database), files[database])
            for name in held:
                if (target := free + name[len(database) :]) not in self._there:
                    self._plan.additions.append(Put(name, {target: None}, self._private(name, self._there[database])))

    def _remove(self, spared: Collection[str]) -> None:
        """What the job deleted, and what has to make way for something of another kind."""
        results, emptied = self._results, Counter[str]()
        changed_kind = [
            name
            for name, ours in results.files.items()
            if name in self._there and ours.is_directory != self._there[name].is_directory
        ]
        for name in sorted((*results.gone, *changed_kind), reverse=True):
            there = self._there.get(name)
            if not there or name in spared or (there.is_directory and emptied[name] < self._scene.entries.get(name, 0)):
                continue
            if results.may_replace(name, there):
                self._plan.removals[name] = there
                emptied[split(name)[0]] += 1
            elif name not in results.files and name not in results.cached:
                self._plan.kept.append(name)

    def _directory(self, name: str, ours: Version) -> None:
        target = self._target(name) if name else ""
        there = self._there.get(target)
        if there and not there.is_directory:
            target = self._make_way(target) if target in self._plan.removals else self._beside(target, ours)
            there = self._there.get(target)
        if not there:
            attributes = self._attributes(name, None)
        elif target == name and self._results.may_replace(name, there):
            attributes = self._attributes(name, there)
        else:
            attributes = there.attributes
        early = attributes._replace(mode=attributes.mode & (there.attributes.mode | ~0o077)) if there else attributes
        if not there or early != there.attributes:
            self._plan.adjustments.append(Adjust(target, there, early))
        if early != attributes:
            self._plan.openings.append(Adjust(target, there, attributes))
        self._places[name] = target, attributes

    def _file(self, group: list[str], wanted: list[str]) -> None:
        """`group` is all the names of one file."""
        results, source = self._results, wanted[0]
        ours, targets = results.files[source], {name: self._target(name) for name in wanted}
        twin = self._write_in_place(group, targets) or self._keep(group, targets)
        attributes = self._attributes(source, self._there.get(twin or targets[source]))
        put = Put(source, {}, attributes, twin, self._there[twin] if twin else None)
        for name, target in targets.items():
            there = self._there.get(target)
            if there and twin and there.inode == self._there[twin].inode and there.kind == ours.kind:
                continue
            if not there:
                put.targets[target] = None
            elif target in self._plan.removals:
                put.targets[self._make_way(target)] = None
            elif target == name and not there.is_directory and results.may_replace(name, there):
                put.targets[target] = there
            elif self._agrees(name, there) or name in results.cached:
                continue
            elif (free := self._beside(target, ours)) not in self._there:
                put.targets[free] = None
                if not twin:
                    put = put._replace(attributes=self._private(source, there))
        if put.targets:
            moved = twin or results.origins.get(source, group) != group
            adds = moved or None in put.targets.values()
            (self._plan.additions if adds else self._plan.replacements).append(put)

    def _write_in_place(self, group: list[str], targets: dict[str, str]) -> str | None:
        """If lines are joined, or a new file could not take the place of the old: the name that is written to."""
        results, scene = self._results, self._scene
        name = next((name for name in targets if name in results.origins.get(name, ())), next(iter(targets)))
        ours, there, origins = results.files[name], self._there.get(name), results.origins.get(name, [])
        if targets[name] != name or name in scene.shut or not (there and there.kind == ours.kind == stat.S_IFREG):
            return None
        same_file = name in origins and set(origins) <= set(group)
        growth = scene.growth.get(name)
        alone = not origins and len(group) == results.inputs.get(name, ours).links == 1
        if not (same_file or alone) or (growth and growth.start < ours.size and results.adds_only):
            growth = None
        if not growth:
            if not same_file or there.same_content(ours) or there.inode != results.inputs[name].inode:
                return None
            linked_outside = min(there.links, results.inputs[name].links) > len(origins)
            bound = linked_outside or name in scene.foreign or split(name)[0] in scene.shut
            if not (name in scene.torn or (bound and results.may_replace(name, there))):
                return None
        elif growth.guessed:
            self._plan.guessed.append(name)
        self._claimed.add(there.inode)
        if growth and growth.start == ours.size:
            self._adjust(name, name)
        else:
            self._plan.writes.append(
                Write(name, there, self._attributes(name, there), scene.writable_above(name), growth)
            )
        return name

    def _keep(self, group: list[str], targets: dict[str, str]) -> str | None:
        """A file at the destination that already has the result's content, and can go on as the result."""
        results, source = self._results, next(iter(targets))
        ours = results.files[source]
        for name in results.origins.get(source, ()) if results.saw_destination else ():
            there = self._there.get(name)
            original = there and there.inode == results.inputs[name].inode and results.may_replace(name, there)
            if there and original and there.same_content(ours) and there.holes == ours.holes:
                self._claimed.add(there.inode)
                self._adjust(source, name)
                return name
        held = Counter(self._there[target].inode for target in targets.values() if target in self._there)
        for name, target in targets.items():
            there = self._there.get(target)
            unshared = there and there.inode not in self._claimed and there.links <= held[there.inode]
            if there and unshared and self._agrees(name, there) and there.holes == ours.holes:
                self._claimed.add(there.inode)
                if target == name and results.may_replace(name, there):
                    self._adjust(name, name)
                return target
        return None

    def _agrees(self, name: str, there: Version) -> bool:
        """Whether what is there can stand for the result. An earlier delivery's has its time, if only in seconds."""
        results, ours = self._results, self._results.files[name]
        harmless = not (results.strict and ours.size and ours.kind == stat.S_IFREG)
        sent = not results.untried and there.mtime in (ours.mtime, ours.mtime - ours.mtime % 10**9)
        return there.same_content(ours) and (harmless or sent or results.is_own(name, there))

    def _adjust(self, source: str, target: str) -> None:
        ours, there = self._results.files[source], self._there[target]
        attributes, mtime = self._attributes(source, there), ours.mtime if there.size == ours.size else there.mtime
        if (attributes, mtime) != (there.attributes, there.mtime) and not self._results.adds_only:
            self._plan.adjustments.append(Adjust(target, there, attributes, mtime))

    def _attributes(self, name: str, there: Version | None) -> Attributes:
        """The job's, with what others have changed meanwhile, or with what its directory hands down."""
        results = self._results
        ours, origin = results.files[name], results.origins.get(name, [name])
        base = results.inputs.get(name if name in origin else origin[0])
        sent = {made.attributes for made in results.made.get(name, ())} - {base.attributes if base else None}
        if there and there.attributes in sent:
            return ours.attributes
        if base and results.saw_destination and base.kind == ours.kind:
            theirs = there if name in origin else self._there.get(origin[0])
            return merge(
                base.attributes, ours.attributes, (theirs if theirs and theirs.kind == ours.kind else base).attributes
            )
        if not name:
            return (there or ours).attributes
        parent = split(name)[0]
        return inherit(ours.attributes, results.files[parent].attributes, self._places[parent][1])

    def _private(self, name: str, there: Version) -> Attributes:
        """For a version beside someone else's: what they opened of theirs does not open ours."""
        attributes = self._attributes(name, there)
        return attributes._replace(mode=attributes.mode & self._results.files[name].attributes.mode)

    def _target(self, name: str) -> str:
        directory, last = split(name)
        return join(self._places[directory][0], last)

    def _make_way(self, target: str) -> str:
        draft = names.temporary(self._results.mark, target, "next")
        self._plan.renames[draft] = target
        return draft

    def _beside(self, target: str, ours: Version) -> str:
        """A name that is free, or that has this result from an earlier delivery."""
        for name in names.beside(target, f"job-{self._results.job}"):
            if name not in self._results.files and (name not in self._there or self._there[name].same_content(ours)):
                break
        self._plan.beside.append(name)
        return name
