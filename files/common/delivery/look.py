"""Finds out what the plan needs to know: of the destination, and of the content of the results."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
from collections.abc import Iterator

from . import attributes, content, databases, names
from .joining import Joining
from .journal import Journal
from .plan import Scene
from .tree import Tree, unless_absent
from .versions import Prefix, Results, Version, join, split


class Look:
    """One look. It fills in the digests of those results that could be the same as something."""

    def __init__(self, results: Results, source: Tree, destination: Tree, journal: Journal, joining: Joining) -> None:
        self._results, self._source, self._destination = results, source, destination
        self._groups = {os.getegid(), *os.getgroups()}
        self._listings: dict[str, set[str]] = {}
        self._digests: dict[int, str] = {}
        self.scene = Scene(spare=results.spare)
        self.leftovers: list[str] = []
        """What a killed delivery left. While there is any, the scene is not to be trusted."""
        self.locked: list[str] = []
        """Directories with a lock file, whose holder may have been killed."""
        destination.forget()
        self._at_results()
        self._list(results.spare)
        for name in sorted({*results.gone, *itertools.chain.from_iterable(results.origins.values())}):
            if results.saw_destination or name in results.made:
                self._see(name)
        for name in results.gone:
            if name in self.scene.files and self.scene.files[name].is_directory:
                self._list(name)
        self._at_databases()
        if not self.leftovers:
            self.scene.torn = set(self._torn(journal))
            self.scene.growth = joining.growth(self.scene) if results.joins else {}

    def _at_results(self) -> None:
        results, places = self._results, {"": ""}
        for name, ours in results.files.items():
            directory, last = split(name)
            rivals = list(self._rivals(join(places[directory], last), ours)) if directory in places else []
            if ours.is_directory:
                if found := [target for target, there in rivals if there.is_directory]:
                    places[name] = found[0]
                continue
            if rivals and rivals[0][1].is_directory:
                self._list(rivals[0][0])
            others = (results.inputs.get(each) for each in (name, *results.origins.get(name, ())))
            if not ours.digest and any(
                other and other.digest and other.size == ours.size
                for other in (*others, *(there for _, there in rivals), *results.made.get(name, ()))
            ):
                results.files[name] = ours._replace(digest=self._digest(name, ours))

    def _at_databases(self) -> None:
        results, scene, tree = self._results, self.scene, self._destination
        for name in sorted(set(map(databases.without_suffix, scene.files.keys() & {*results.files, *results.gone}))):
            if (there := self._see(name)) and databases.is_database(tree, name, there):
                scene.databases[name] = databases.is_in_use(tree, name)
                beside = itertools.takewhile(scene.files.__contains__, names.beside(name, f"job-{results.job}"))
                for each in itertools.chain.from_iterable(map(databases.with_logs, (name, *beside))):
                    if split(each)[1] in self._list(split(name)[0]):
                        self._see(each)

    def _rivals(self, target: str, ours: Version) -> Iterator[tuple[str, Version]]:
        """What has the result's name, and what has the names beside it."""
        if there := self._see(target, ours.size):
            yield target, there
            listed = self._list(split(target)[0])
            for name in names.beside(target, f"job-{self._results.job}") if target else ():
                if split(name)[1] not in listed or not (there := self._see(name, ours.size)):
                    return
                yield name, there

    def _see(self, name: str, *sizes: int) -> Version | None:
        scene, tree = self.scene, self._destination
        if name in scene.files:
            return scene.files[name]
        self._list(split(name)[0])
        if not (status := tree.status(name)):
            return None
        with unless_absent():
            try:
                # One that is known by its times alone is not read, unless another name of it may change those.
                own = (each.size for each in self._results.own_versions(name) if each.digest or status.st_nlink > 1)
                scene.files[name] = tree.version(name, status, (*sizes, *own))
            except PermissionError:
                scene.files[name] = Version.of(status, attributes.Attributes(status.st_mode, status.st_gid))
            if status.st_uid != os.geteuid() or status.st_gid not in self._groups:
                scene.foreign.add(name)
                directory, last = tree.at(name)
                if status.st_uid != os.geteuid() and not os.access(last, os.W_OK, dir_fd=directory):
                    scene.shut.add(name)
        return scene.files.get(name)

    def _list(self, directory: str) -> set[str]:
        if directory not in self._listings:
            listed = self._listings[directory] = set()
            with unless_absent(), contextlib.suppress(PermissionError):
                listed.update(self._destination.listing(directory))
            self.scene.entries[directory] = len(listed) - (names.LOCK in listed)
            if names.LOCK in listed:
                self.locked.append(directory)
            own = f"{names.PREFIX}{self._results.mark}-"
            found = (last for last in listed if last.startswith(own) and names.TEMPORARY.fullmatch(last))
            self.leftovers += (join(directory, last) for last in found)
        return self._listings[directory]

    def _digest(self, name: str, ours: Version) -> str:
        if ours.links == 1 or ours.inode not in self._digests:
            with self._source.open(name) as file:
                self._digests[ours.inode] = content.digest(file, ours.size)
        return self._digests[ours.inode]

    def _torn(self, journal: Journal) -> Iterator[str]:
        """A file is emptied before it is overwritten, so one that was left halfway is the start of the result."""
        begun = {(place, name): kind for kind, place, name in journal.entries("overwriting", "overwritten")}
        for (place, name), kind in begun.items():
            there, ours = self.scene.files.get(name), self._results.files.get(name)
            unfinished = (place, kind) == (self._destination.place, "overwriting")
            if unfinished and there and ours and there.kind == ours.kind == stat.S_IFREG:
                with self._destination.open(name) as file, self._source.open(name) as result:
                    if content.starts_with(result, Prefix(there.size, content.digest(file, there.size))):
                        yield name
