"""Adds a job's lines to a file that others add to as well, exactly once.

The file cannot tell whose lines it has, since two jobs may add the same ones. So the lines first go into a draft, the
journal says that this is offered, and renaming the draft decides. From then on whoever next locks the directory
finishes the work, before anyone adds anything else.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any

from . import content, journal, names
from .journal import Journal
from .plan import Growth, Scene
from .tree import Tree, unless_absent
from .versions import Prefix, Results, Version, join, split

_NOTHING = Prefix(0, str(content.Digest()))


class Joining:
    """`array` is the journal in which the tasks of an array say which files they began."""

    def __init__(self, results: Results, source: Tree, destination: Tree, own: Journal, array: str | None) -> None:
        self._results, self._source, self._destination = results, source, destination
        self._journal, self._array = own, array
        self._joinable: dict[str, bool] = {}
        self._promised: dict[str, int] = {}

    def growth(self, scene: Scene) -> dict[str, Growth]:
        """The files to which lines can be added. Each is read under its lock, and so with no line half written."""
        joined = self._journal.entries("joined")
        sent = {name: Prefix(*prefix) for _, name, *prefix, copy in joined if copy == self._results.copy}
        places: dict[str, list[str]] = {}
        for name, there in scene.files.items():
            if there.kind == stat.S_IFREG and name not in scene.shut and self._is_joinable(name):
                places.setdefault(scene.writable_above(name), []).append(name)
        found = {}
        for directory, shared in places.items():
            with unless_absent(), self.locked(directory):
                begun = self._begun_by_array() if not all(map(self._base, shared)) else {}
                for name in shared:
                    with unless_absent(), contextlib.suppress(PermissionError):
                        if growth := self._growth(name, begun.get(name, []), sent.get(name)):
                            found[name] = growth
        return found

    def write_draft(self, name: str, growth: Growth, draft: str) -> None:
        """The file's name as seen from the draft and what it must begin with, on one line; then the lines."""
        header = json.dumps([os.path.relpath(f"/{name}", f"/{split(draft)[0]}"), *growth.shared])
        with self._source.open(name) as result, self._destination.create(draft) as file:
            content.write(file, f"{header}\n".encode())
            for block in content.blocks(result, growth.start, self._results.files[name].size):
                content.write(file, block)

    def offer(self, drafts: Iterable[tuple[str, str]]) -> None:
        """Write down that these results are about to arrive through these drafts. `settle` must follow."""
        offers = []
        for name, draft in drafts if self._results.joins else ():
            if self._is_joinable(name) and (status := self._destination.status(draft)):
                ours = self._results.files[name]
                with self._source.open(name) as file:
                    whole = ours.size, content.digest(file, ours.size)
                offers.append(("offered", name, *whole, self._results.copy, draft, status.st_ino))
        self._journal.add(offers)
        if self._array and (begun := [("begun", *offer[1:4]) for offer in offers if not self._base(offer[1])]):
            with journal.opened(self._array, self._journal.scope) as array:
                array.add(begun)

    def settle(self) -> None:
        """Write down which offers were taken. The others still have their drafts, which may go after this."""
        offers: list[list[Any]] = []
        for kind, *offer in self._journal.entries("offered", "settled") if self._results.joins else ():
            if kind == "settled":
                offers.clear()
            else:
                offers.append(offer)
        self._destination.forget()
        taken = [
            ("joined", name, *what)
            for name, *what, draft, inode in offers
            if self._has_inode(name, inode)
            or not any(self._has_inode(each, inode) for each in (draft, f"{draft.removesuffix('part')}old"))
        ]
        self._journal.add([*taken, ("settled", len(offers))] if offers else [])

    def promise(self, name: str, growth: Growth, draft: str) -> bool:
        """Under the lock. False if the file no longer takes the lines; otherwise `finish` adds them."""
        with self._destination.open(name) as file:
            size = os.fstat(file).st_size
            whole = size == growth.shared.size or (growth.shared.size and os.pread(file, 1, max(size - 1, 0)) == b"\n")
            if not (whole and content.starts_with(file, growth.shared)):
                return False
        self._destination.rename(draft, promise := f"{draft.removesuffix('part')}join{size}")
        self._promised[promise] = size
        return True

    @contextlib.contextmanager
    def locked(self, directory: str) -> Iterator[None]:
        """The directory's lock, with no promise open."""
        with self._destination.locked(directory):
            self.finish(directory)
            yield

    def finish(self, directory: str) -> None:
        """Under the lock: add all lines that this user's jobs have promised here."""
        tree, promises, self._promised = self._destination, self._promised, {}
        listed = []
        with contextlib.suppress(PermissionError):
            listed = tree.listing(directory)
        for last in listed:
            found = last.startswith(names.PREFIX) and names.TEMPORARY.fullmatch(last)
            status = found and found["offset"] and tree.status(join(directory, last))
            if found and status and status.st_uid == os.geteuid() and stat.S_ISREG(status.st_mode):
                promises[join(directory, last)] = int(found["offset"])
        if promises:
            tree.sync([directory])
            tree.sync([self._keep_promise(promise, offset) for promise, offset in promises.items()])
            for promise in promises:
                tree.unlink(promise)
            tree.sync([directory])

    def _keep_promise(self, promise: str, offset: int) -> str:
        """If the file has gone or been rewritten, nothing is added, and the job's next delivery sees a conflict."""
        tree = self._destination
        with tree.open(promise) as held, mmap.mmap(held, 0, prot=mmap.PROT_READ) as lines:
            relative, *shared = json.loads(lines.readline())
            name = os.path.normpath(f"/{join(split(promise)[0], relative)}")[1:]
            with unless_absent():
                if (status := tree.status(name)) and stat.S_ISREG(status.st_mode):
                    with tree.open(name, os.O_RDWR | os.O_APPEND) as file:
                        if content.starts_with(file, Prefix(*shared)):
                            _append(file, lines, lines.tell() + _arrived(file, offset, lines))
                    return name
        return promise

    def _base(self, name: str) -> Prefix | None:
        """What the job began with, unless that was nothing."""
        base = self._results.inputs.get(name)
        return Prefix(base.size, base.digest) if base and (base.size or base.kind != stat.S_IFREG) else None

    def _is_joinable(self, name: str) -> bool:
        """Whether the job's file is text, and what it began with plus whole lines."""
        if name not in self._joinable:
            ours, base = self._results.files.get(name), self._base(name)
            self._joinable[name] = False
            if ours and ours.kind == stat.S_IFREG and (_may_extend(ours, base) if base else self._array):
                with self._source.open(name) as file:
                    base = base or _NOTHING
                    self._joinable[name] = content.is_lines(file, base.size) and content.starts_with(file, base)
        return self._joinable[name]

    def _growth(self, name: str, begun: list[Prefix], sent: Prefix | None) -> Growth | None:
        base = self._base(name)
        with self._destination.open(name) as there, self._source.open(name) as ours:
            size, start = os.fstat(there).st_size, base.size if base else 0
            if base:
                beginnings = [base]
            elif size:
                beginnings = [prefix for prefix in begun if prefix.size]
            else:
                beginnings = [_NOTHING] if name in self._results.inputs or _NOTHING in begun else []
            shared = next((prefix for prefix in beginnings if content.starts_with(there, prefix)), None)
            if not shared or not content.is_lines(there, shared.size):
                return None
            if sent and size >= sent.size:
                if not content.starts_with(ours, sent):
                    return None
                start = sent.size
        return Growth(shared, start, guessed=not base and size > start)

    def _begun_by_array(self) -> dict[str, list[Prefix]]:
        begun: dict[str, list[Prefix]] = {}
        assert self._array
        with journal.opened(self._array, self._journal.scope) as array:
            for _, name, *prefix in array.entries("begun"):
                begun.setdefault(name, []).append(Prefix(*prefix))
        return begun

    def _has_inode(self, name: str, inode: int) -> bool:
        status = self._destination.status(name)
        return status is not None and status.st_ino == inode


def _may_extend(ours: Version, base: Prefix) -> bool:
    return bool(base.digest) and (ours.size > base.size or ours.digest == base.digest)


def _arrived(file: int, offset: int, lines: mmap.mmap) -> int:
    """How many bytes of the lines a killed delivery has added, from `offset` on."""
    first, size = lines.tell(), os.fstat(file).st_size
    if size <= offset:
        return 0
    with mmap.mmap(file, size, prot=mmap.PROT_READ) as text:
        if text[offset:] == lines[first : first + size - offset]:
            return size - offset
        # A program that knows nothing of the lock has added its own, between one of our writes and the next.
        done = first
        while done < len(lines) and (at := text.find(piece := _piece(lines, done), offset)) >= 0:
            done, offset = done + len(piece), at + len(piece)
        return done - first


def _append(file: int, lines: mmap.mmap, start: int) -> None:
    """A full disk leaves no half line."""
    while start < len(lines):
        piece, size = _piece(lines, start), os.fstat(file).st_size
        try:
            content.write(file, piece)
        except OSError:
            if piece.startswith(os.pread(file, len(piece) + 1, size)):
                os.ftruncate(file, size)
            raise
        start += len(piece)


def _piece(lines: mmap.mmap, start: int) -> bytes:
    """Whole lines, for one write."""
    return lines[start : lines.find(b"\n", start + content.BLOCK) + 1 or len(lines)]
