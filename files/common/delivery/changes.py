"""Turns what a job wrote to a private layer into results.

Nothing was copied when such a job began, so it is taken to have seen a file only if that has not changed since.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
from typing import Literal, NamedTuple

from . import content, copying, databases, names
from .attributes import NFS4_ACL, Attributes, merge
from .record import Record
from .tree import KINDS, Tree
from .versions import Results, Version, split, with_parents

_TAIL = 64 << 10


class Sighting(NamedTuple):
    """What had a name in the real directory, a moment after that name first appeared in the layer."""

    real: Version | None
    changed: int = 0
    """Its ctime."""
    sure: bool = True
    """It had not changed in that moment."""
    tail: str = ""
    """See `tail_of`."""


class Entry(NamedTuple):
    """A name in a layer. A `fresh` directory shows nothing of the real one of its name."""

    kind: Literal["file", "gone", "directory", "fresh"]
    copied: bool = False
    """It began as a copy of a real file."""
    seen: Sighting | None = None


def find(entries: dict[str, Entry], view: Tree, real: Tree, record: Record, spare: str) -> Results:
    """What differs from `real` in the `view` of a job that has ended. It also fills in `record.lingering`."""
    return _Comparison(entries, view, real, record).run(spare)


def copy(results: Results, view: Tree, target: Tree) -> None:
    """Into an empty tree. The attributes stay in the results alone."""
    first_names: dict[int, str] = {}
    for name, ours in results.files.items():
        if not ours.is_directory and (first := first_names.setdefault(ours.inode, name)) != name:
            target.link(target, first, name)
        elif not ours.is_directory:
            copying.copy(view, name, ours, target, name, Attributes(ours.kind | 0o600, os.getegid()))
        elif name:
            directory, last = target.at(name)
            os.mkdir(last, 0o700, dir_fd=directory)


def parted(results: Results) -> list[str]:
    """Files that have other names, which the job may have written to in place or replaced: a layer cannot tell."""
    made = (name for name, ours in results.files.items() if ours.kind == stat.S_IFREG and name not in results.origins)
    return [name for name in made if name in results.inputs and results.inputs[name].links > 1]


def tail_of(file: int, size: int) -> str:
    """A checksum of what comes just before `size`."""
    return str(content.Digest(os.pread(file, min(size, _TAIL), max(size - _TAIL, 0))))


def save(results: Results, path: str) -> None:
    fields = {name: getattr(results, name) for name in ("files", "inputs", "origins", "gone", "copy", "spare")}
    with open(path, "w", encoding="ascii") as file:
        file.write(json.dumps(fields))


def load(path: str, job: int) -> Results | None:
    with contextlib.suppress(FileNotFoundError), open(path, encoding="ascii") as file:
        fields = json.load(file)
        for table in ("files", "inputs"):
            fields[table] = {name: Version.load(row) for name, row in fields[table].items()}
        return Results(job, **fields)
    return None


class _Comparison:
    def __init__(self, entries: dict[str, Entry], view: Tree, real: Tree, record: Record) -> None:
        self._entries, self._view, self._real, self._record = entries, view, real, record
        self._results = Results(0, {}, copy=record.copy)
        self._numbers: dict[object, int] = {}

    def run(self, spare: str) -> Results:
        results, view, present = self._results, self._view, dict[str, os.stat_result]()
        for name, entry in sorted(self._entries.items()):
            if entry.kind == "directory":
                if entry.seen and entry.seen.real and not self._has_new_attributes(name, entry.seen.real):
                    continue
                present.update({name: status} if (status := view.status(name)) else {})
            elif not (names.is_passing(split(name)[1]) or name in present):
                present.update(view.walk(top=name))
                self._hide(name, entry, present)
        for name in sorted(with_parents(present)):
            status = present.get(name) or view.present(name)
            self._directory(name, status) if stat.S_ISDIR(status.st_mode) else self._file(name, status)
        # A database goes with the rows that the job has added to its log.
        logs = {name for name, ours in results.files.items() if ours.size}
        for name in [name for name in present if name not in results.files and databases.has_log(name, logs)]:
            if databases.is_database(view, name, view.version(name, present[name])):
                self._file(name, present[name], even_unchanged=True)
        linked: dict[int, list[str]] = {}
        for name in results.origins:
            linked.setdefault(results.files[name].inode, []).append(name)
        files = ((name, ours) for name, ours in results.files.items() if not ours.is_directory)
        results.origins = {name: linked[ours.inode] for name, ours in files if ours.inode in linked}
        undone = [name for name in self._record.made if not view.status(name)]
        self._record.lingering = [name for name in self._record.made if self._lingers(name)]
        results.gone = sorted({*results.gone, *undone} - results.files.keys())
        rewritten = {os.path.join(self._real.path, split(name)[0]) for name in results.origins}
        results.spare = "" if all(os.access(directory, os.W_OK) for directory in rewritten) else spare
        return results

    def _lingers(self, name: str) -> bool:
        """Whether the job found it as an earlier attempt had left it, and not as its checkpoint had."""
        made, seen = self._record.made[name], self._entries.get(name, Entry("file")).seen
        if name in self._results.files:
            return any(seen and seen.real and seen.real[1:3] == each[1:3] and each.size for each in made)
        return bool(made and split(name)[0] not in self._record.made and self._view.status(name))

    def _has_new_attributes(self, name: str, seen: Version) -> bool:
        status = self._view.status(name)
        return bool(status and not alike(_version(self._view, name, status).attributes, seen.attributes))

    def _hide(self, top: str, entry: Entry, present: dict[str, os.stat_result]) -> None:
        """What this entry covers, the job has deleted: if it was there for the job to see."""
        seen, real, known = entry.seen, self._real, {split(top)[0]: self._is_same_place(top)}
        if seen and not seen.real:
            return
        # Two jobs that each make a directory of one name have deleted nothing.
        deliberate = entry.kind != "fresh" or bool(seen and seen.changed < self._record.began)
        for name, status in real.walk(lambda _: None, top):
            is_directory, old = stat.S_ISDIR(status.st_mode), status.st_ctime_ns < self._record.began
            watched = name == top and seen and seen.real and is_directory and seen.real.inode == status.st_ino
            # An empty file, such as one that told the job to stop, holds nothing to lose.
            flag = entry.kind == "gone" and stat.S_ISREG(status.st_mode) and not status.st_size and name == top
            known[name] = known[split(name)[0]] and bool(old or (watched and deliberate) or flag)
            if name in present and is_directory == stat.S_ISDIR(present[name].st_mode):
                if name != top and known[name] and not is_directory:
                    self._results.inputs[name] = _version(real, name, status, digest=True)
            elif known[name] or deliberate:
                # The removal of one name of a file changes its times, so then only its content will identify it.
                found = _version(real, name, status, digest=known[name] and status.st_nlink > 1)
                self._results.inputs[name] = found if known[name] else found._replace(ctime=0, digest="")
                self._results.gone.append(name)

    def _is_same_place(self, name: str) -> bool:
        """Whether the directories above it are those that the job was in, and not another node's, or moved here."""
        for parent in with_parents([split(name)[0]]):
            seen, status = self._entries.get(parent, Entry("directory")).seen, self._real.status(parent)
            if seen and not (seen.real and status and seen.real.inode == status.st_ino):
                return False
        return True

    def _directory(self, name: str, status: os.stat_result) -> None:
        results, ours, there = self._results, _version(self._view, name, status), self._real.status(name)
        entry = self._entries.get(name)
        seen = entry and entry.seen
        if there and stat.S_ISDIR(there.st_mode) and not (seen and not seen.real):
            base = results.inputs[name] = _version(self._real, name, there)
            before = (seen.real if seen and seen.real else base if entry else ours).attributes
            ours = ours._replace(attributes=_carry_over(before, ours.attributes, base.attributes))
        results.files[name] = ours

    def _file(self, name: str, status: os.stat_result, *, even_unchanged: bool = False) -> None:
        results, ours = self._results, self._view.version(name, status)
        droppable = ours.links == 1 and not even_unchanged
        entry, there = self._entries.get(name, Entry("file")), self._real.status(name)
        seen = entry.seen and entry.seen.real
        if there and stat.S_IFMT(there.st_mode) in KINDS and name in self._entries and self._saw(name, there):
            results.inputs[name] = _version(self._real, name, there, digest=True)
        elif entry.copied and entry.seen and seen and seen.kind == ours.kind == stat.S_IFREG:
            if droppable and entry.seen.sure and ours[1:3] == seen[1:3] and alike(ours.attributes, seen.attributes):
                return
            if there and stat.S_ISREG(there.st_mode):
                self._find_shared_start(name, ours, there, entry.seen)
        # An overlay does not mark its copy of a file that has several names.
        if (base := results.inputs.get(name)) and base.kind == ours.kind and (entry.copied or base.links > 1):
            if entry.copied or alike(ours.attributes, base.attributes):
                carried = _carry_over((seen or base).attributes, ours.attributes, base.attributes)
                ours = ours._replace(attributes=carried)
            if droppable and ours[:3] == base[:3] and self._view.version(name, status, [ours.size]).same_content(base):
                # It was only opened for writing, as SQLite does to read.
                return
            if entry.copied:
                results.origins[name] = [name]
        # Several file systems may meet here, so files get numbers of their own.
        number = self._numbers.setdefault(
            (status.st_dev, status.st_ino) if status.st_nlink > 1 else name, len(self._numbers)
        )
        results.files[name] = ours._replace(inode=number)

    def _saw(self, name: str, there: os.stat_result) -> bool:
        """Whether this is the version that was there ever since the job began."""
        if stat.S_ISDIR(there.st_mode) or there.st_ctime_ns >= self._record.began:
            return False
        if seen := self._entries[name].seen:
            return bool(seen.real and seen.real[1:3] == (there.st_size, there.st_mtime_ns))
        return self._is_same_place(name)

    def _find_shared_start(self, name: str, ours: Version, there: os.stat_result, seen: Sighting) -> None:
        """If both the job and others have only added to a file, what it then held is the job's input."""
        assert seen.real
        with self._view.open(name) as own, self._real.open(name) as other:
            size = content.shared_length(own, other, seen.real.size)
            if not seen.sure:
                size = _before_new_lines(own, size)
            elif size < seen.real.size or tail_of(own, size) != seen.tail:
                return
            if 0 <= size < ours.size:
                base = _version(self._real, name, there)._replace(size=size, digest=content.digest(own, size), ctime=0)
                self._results.inputs[name] = base


def _before_new_lines(file: int, shared: int) -> int:
    """Others wrote just as the file was copied: where the job's lines begin, or -1 if equal lines leave that open."""
    start = max(shared - content.BLOCK, 0)
    lines = os.pread(file, shared - start, start).split(b"\n")
    end = shared - len(lines.pop())
    lines.append(os.pread(file, content.BLOCK, end).partition(b"\n")[0])
    return -1 if lines[1:] and lines.count(lines[-2]) > 1 else end


def _version(tree: Tree, name: str, status: os.stat_result, *, digest: bool = False) -> Version:
    try:
        return tree.version(name, status, [status.st_size] * digest)
    except PermissionError:
        return Version.of(status, Attributes(status.st_mode, status.st_gid))


def plain(found: Attributes) -> Attributes:
    """A layer holds no ACL of NFSv4."""
    return found._replace(extended=tuple(each for each in found.extended if each[0] != NFS4_ACL))


def alike(one: Attributes, other: Attributes) -> bool:
    return plain(one) == plain(other)


def _carry_over(before: Attributes, ours: Attributes, real: Attributes) -> Attributes:
    """The real file's attributes, with the changes that the job made."""
    return real if alike(before, ours) else merge(plain(before), plain(ours), real)
