"""Carries out a plan. Each step checks that its file is still what the plan took it for."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from ....plugins.module_utils.recovery.remove import remove_tree
from . import content, copying, databases, names
from .joining import Joining
from .journal import Journal
from .plan import Adjust, Plan, Put, Write
from .tree import ABSENT, UNLINKABLE, Tree, path_of, unless_absent, without_umask
from .versions import Results, Version, split

T = TypeVar("T")
_BATCH_FILES, _BATCH_BYTES = 2000, 64 << 20
_HELD_PATIENCE = 5
"""How long a directory waits for NFS to let go of the files that were deleted in it."""
_OVERTAKEN = (*ABSENT, errno.EEXIST, errno.ENOTEMPTY, errno.EISDIR, errno.EACCES)
"""What a step meets when someone else has changed the destination since the look."""


class Draft(NamedTuple):
    name: str
    target: str
    there: Version | None
    source: str
    staged: bool = False
    """It lies among the results, which were downloaded for this delivery."""


class Applier:
    """With `staged`, the source's files are nobody else's, and may become the results without being copied."""

    def __init__(
        self, results: Results, source: Tree, destination: Tree, journal: Journal, joining: Joining, staged: bool
    ) -> None:
        self._results, self._source, self._tree = results, source, destination
        self._journal, self._joining, self._staged = journal, joining, staged
        self._drafts: set[str] = set()
        self._touched: set[str] = set()
        """Directories whose names are not yet on the disk."""
        self.overtaken: OSError | None = None
        """Why a step was left out. The plan has to be made again."""
        self.copied = 0
        self.undeletable: list[str] = []
        self.rescued: list[str] = []
        """Versions that someone wrote in the instant in which the job's took their place."""

    def apply(self, plan: Plan) -> None:
        self.overtaken = None
        self._tree.forget()
        unneeded = list(plan.renames)
        try:
            for adjustment in plan.adjustments:
                with self._step(adjustment.target):
                    self._adjust(adjustment)
            for number, batch in enumerate(self._batches(plan)):
                if number < 2 and self.overtaken:
                    return
                self._put(batch)
            if not self.overtaken:
                self._write(plan.writes)
            self._sync()
            if not self.overtaken:
                unneeded.clear()
                self._remove(plan.removals)
            for draft, target in plan.renames.items() if not self.overtaken else ():
                with self._step(target):
                    self._tree.rename_to_free(draft, target)
                    self._touched.add(split(target)[0])
            for adjustment in reversed(plan.openings) if not self.overtaken else ():
                with self._step(adjustment.target):
                    self._adjust(adjustment)
        finally:
            self._drafts.update(unneeded)
            self._discard_drafts()
            self._sync()

    def tidy(self, leftovers: Iterable[str]) -> None:
        """Finish or undo what a killed delivery left."""
        results, tree = self._results, self._tree
        meant = (*results.files, *results.gone)
        known = {names.temporary(results.mark, name, kind): name for name in meant for kind in ("old", "next")}
        for name in leftovers:
            if name.endswith(".old"):
                self._recover(name, known.get(name))
            elif name in known and not tree.status(known[name]):
                tree.rename(name, known[name])
            elif name.endswith((".part", ".next")):
                self._discard(name)
            else:
                with tree.locked(split(name)[0]):
                    self._joining.finish(split(name)[0])

    @contextlib.contextmanager
    def _step(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            error.filename, error.filename2 = os.path.join(self._tree.path, name), None
            if error.errno not in _OVERTAKEN:
                raise
            self.overtaken = error
            self._tree.forget()

    def _batches(self, plan: Plan) -> Iterator[list[Put]]:
        """Until a batch has its names, both versions of the files that it replaces take room."""
        batch, count, size = list(plan.additions), 0, 0
        for put in plan.replacements:
            batch.append(put)
            count, size = count + 1, size + self._results.files[put.source].size
            if count == _BATCH_FILES or size >= _BATCH_BYTES:
                yield batch
                batch, count, size = [], 0, 0
        yield batch

    def _adjust(self, step: Adjust) -> None:
        tree, name = self._tree, step.target
        if not step.there:
            name = self._draft_for(step.target)
            directory, last = tree.at(name, writing=True)
            # Only a member of the group can change a mode and keep the setgid bit, so it is made with the right one.
            parent = os.fstat(directory)
            mode = (
                step.attributes.mode if parent.st_mode & stat.S_ISGID and parent.st_gid == step.attributes.group else 0
            )
            with without_umask():
                os.mkdir(last, mode & 0o1777 | 0o700, dir_fd=directory)
        else:
            self._expect(name, step.there)
            if step.there.attributes.extended != step.attributes.extended:
                tree.loosen(name)
        with tree.handle(name) as handle:
            if stat.S_IFMT(os.fstat(handle).st_mode) != stat.S_IFMT(step.attributes.mode):
                raise _changed()
            copying.furnish(path_of(handle), step.attributes, step.mtime)
        tree.restore(name, changed=True)
        if step.there:
            tree.forget()
            self.copied += not step.there.is_directory
        else:
            if tree.status(step.target):
                raise _changed()
            tree.rename(name, step.target)
            self._drafts.remove(name)
            self._touched.add(split(name)[0])

    def _put(self, batch: list[Put]) -> None:
        tree, drafts = self._tree, list[Draft]()
        for put in batch:
            with self._step(next(iter(put.targets))):
                drafts += self._make_drafts(put)
        regular = [draft for draft in drafts if self._results.files[draft.source].kind == stat.S_IFREG]
        self._source.sync([draft.name for draft in regular if draft.staged])
        tree.sync([draft.name for draft in regular if not draft.staged])
        self._joining.offer((draft.target, draft.name) for draft in regular if draft.target in self._results.files)
        tree.forget()
        clean = not self.overtaken
        for draft in drafts:
            if not draft.there:
                with self._step(draft.target):
                    self._give_name(draft)
        if replacing := [draft for draft in drafts if draft.there and not (clean and self.overtaken)]:
            self._sync()
            for directory, members in _by_directory((draft.target, draft) for draft in replacing):
                with self._step(directory), tree.locked(directory):
                    for draft in members:
                        with self._step(draft.target):
                            self._replace(draft)
        self._discard_drafts()

    def _make_drafts(self, put: Put) -> list[Draft]:
        ours, drafts = self._results.files[put.source], list[Draft]()
        tree, twin = self._tree, put.twin
        if twin:
            self._expect(twin, put.twin_version)
        elif self._staged:
            with self._source.handle(put.source) as handle:
                copying.furnish(path_of(handle), put.attributes, ours.mtime)
            if not any(put.targets.values()):
                return [Draft(put.source, target, None, put.source, staged=True) for target in put.targets]
        for target, there in put.targets.items():
            name = self._draft_for(target)
            linked = (
                self._link(tree, twin, name) if twin else self._staged and self._link(self._source, put.source, name)
            )
            if not linked:
                copying.copy(self._source, put.source, ours, tree, name, put.attributes)
                twin = name
            drafts.append(Draft(name, target, there, put.source))
        return drafts

    def _link(self, source: Tree, name: str, new: str) -> bool:
        try:
            self._tree.link(source, name, new)
        except OSError as error:
            if error.errno not in UNLINKABLE:
                raise
            return False
        return True

    def _give_name(self, draft: Draft) -> None:
        if not draft.staged:
            self._tree.rename_to_free(draft.name, draft.target)
            self._drafts.remove(draft.name)
        elif not self._link(self._source, draft.name, draft.target):
            self._staged = False
            raise _changed()
        self._touched.add(split(draft.target)[0])
        self.copied += 1

    def _replace(self, draft: Draft) -> None:
        """The name is never missing, and what had it is looked at once more before it goes."""
        assert draft.there
        tree, old = self._tree, names.temporary(self._results.mark, draft.target, "old")
        self._expect(draft.target, draft.there)
        if databases.is_database(tree, draft.target, draft.there) and databases.is_in_use(tree, draft.target):
            raise _changed()
        tree.rename(draft.name, old)
        if not tree.exchange(old, draft.target):
            tree.rename(old, draft.name)
            self._link(tree, draft.target, old)
            try:
                tree.rename(draft.name, draft.target)
            except OSError:
                self._drafts.add(old)
                raise
        self._drafts.remove(draft.name)
        self._touched.add(split(old)[0])
        self.copied += 1
        self._let_go(old, draft.target, draft.there)

    def _write(self, writes: list[Write]) -> None:
        for via, steps in _by_directory((f"{step.via}/", step) for step in writes):
            drafts = {step.source: self._draft_for(os.path.join(via, step.source.replace("/", "\0"))) for step in steps}
            with self._step(via):
                for step in steps:
                    self._draft_write(step, drafts[step.source])
                self._tree.sync(list(drafts.values()))
                self._joining.offer((step.source, drafts[step.source]) for step in steps if step.growth)
                with self._joining.locked(via):
                    for step in steps:
                        with self._step(step.source):
                            self._write_one(step, drafts[step.source])
                    self._joining.finish(via)
                    for step in steps if not self.overtaken else ():
                        self._date(step)
        self._discard_drafts()

    def _draft_write(self, step: Write, draft: str) -> None:
        if step.growth:
            self._joining.write_draft(step.source, step.growth, draft)
        else:
            with self._source.open(step.source) as result, self._tree.create(draft) as file:
                content.copy(result, file, self._results.files[step.source].size)

    def _write_one(self, step: Write, draft: str) -> None:
        tree, name = self._tree, step.source
        with tree.open(name, os.O_RDWR) as file:
            if not step.growth:
                self._journal.add([("overwriting", tree.place, name)])
                self._expect(name, step.there)
                os.ftruncate(file, 0)
            elif not (stat.S_ISREG(os.fstat(file).st_mode) and self._joining.promise(name, step.growth, draft)):
                raise _changed()
            if step.attributes != step.there.attributes:
                copying.furnish(file, step.attributes, None)
            if not step.growth:
                try:
                    self._overwrite(name, file)
                except OSError:
                    # The draft has held the room for this.
                    tree.unlink(draft)
                    self._overwrite(name, file)
                self._journal.add([("overwritten", tree.place, name)], durable=False)
        self.copied += 1

    def _overwrite(self, name: str, file: int) -> None:
        os.ftruncate(file, 0)
        os.lseek(file, 0, os.SEEK_SET)
        with self._source.open(name) as result:
            content.copy(result, file, self._results.files[name].size)
        os.fsync(file)

    def _date(self, step: Write) -> None:
        """A file that holds only what the job left gets the job's time, and the setuid bit that a write takes."""
        ours = self._results.files[step.source]
        with self._tree.open(step.source) as file:
            status = os.fstat(file)
            if status.st_size == ours.size and status.st_mode | 0o6000 == step.attributes.mode | 0o6000:
                copying.furnish(file, step.attributes, ours.mtime)

    def _remove(self, removals: dict[str, Version]) -> None:
        tree = self._tree
        tree.forget()
        files = ((name, name) for name, there in removals.items() if not there.is_directory)
        for directory, members in _by_directory(files):
            left = set(members)
            with self._step(directory), contextlib.suppress(PermissionError), tree.locked(directory):
                self._touched.add(directory)
                for name in members:
                    with self._step(name), contextlib.suppress(PermissionError):
                        self._expect(name, removals[name])
                        tree.rename(name, old := names.temporary(self._results.mark, name, "old"))
                        left.remove(name)
                        self._let_go(old, name, removals[name])
            self.undeletable += sorted(left) if not self.overtaken else ()
        patience = time.monotonic() + _HELD_PATIENCE
        for name in (name for name, there in removals.items() if there.is_directory):
            # If something new is in it, it stays.
            with contextlib.suppress(OSError):
                while any(map(names.is_nfs_placeholder, tree.listing(name))) and time.monotonic() < patience:
                    time.sleep(0.05)
                parent, last = tree.at(name, writing=True)
                os.rmdir(last, dir_fd=parent)
                self._touched.add(split(name)[0])

    def _expect(self, name: str, version: Version | None) -> None:
        """Raise unless it is still there. A new link to it, or a new mode, is no change."""
        tree = self._tree
        status = tree.status(name)
        if status and version and stat.S_IFMT(status.st_mode) == version.kind and status.st_ino == version.inode:
            if version.kind != stat.S_IFREG:
                if version.is_directory or status.st_mtime_ns == version.mtime:
                    return
            else:
                with tree.open(name) as file:
                    status = os.fstat(file)
                    if version.untouched(status) or version.digest == content.digest(file, status.st_size):
                        return
        raise _changed()

    def _let_go(self, old: str, name: str, version: Version) -> None:
        if status := self._tree.status(old):
            if (status.st_size, status.st_mtime_ns, status.st_ino) == version[1:4] or self._is_spare(old, name):
                self._tree.unlink(old)
            else:
                self._put_back(old, name)

    def _recover(self, old: str, name: str | None) -> None:
        if name and self._is_spare(old, name):
            self._tree.unlink(old)
        else:
            self._put_back(old, name or os.path.join(split(old)[0], "recovered"))

    def _is_spare(self, old: str, name: str) -> bool:
        """Whether it is a version that the job saw or made, or merely a second name."""
        tree, ours = self._tree, self._results.files.get(name)
        status, there = tree.status(old), tree.status(name)
        if not status or stat.S_ISDIR(status.st_mode):
            return False
        if there and there.st_ino == status.st_ino:
            return True
        found = tree.version(old, status, [status.st_size])
        if ours and not ours.digest and (ours.kind, ours.size) == (stat.S_IFREG, found.size):
            with self._source.open(name) as file:
                ours = ours._replace(digest=content.digest(file, ours.size))
        # Renaming it has changed its ctime.
        return bool(ours and ours.same_content(found)) or self._results.may_replace(name, found._replace(ctime=0))

    def _put_back(self, old: str, name: str) -> None:
        others = names.beside(name, f"before-job-{self._results.job}")
        new = name
        while True:
            with contextlib.suppress(FileExistsError):
                self._tree.rename_to_free(old, new)
                break
            new = next(others)
        self._touched.add(split(new)[0])
        if new == name:
            self.overtaken = _changed(name)
        else:
            self.rescued.append(new)

    def _draft_for(self, target: str) -> str:
        self._drafts.add(name := names.temporary(self._results.mark, target, "part"))
        return name

    def _discard_drafts(self) -> None:
        self._joining.settle()
        while self._drafts:
            self._discard(self._drafts.pop())

    def _discard(self, name: str) -> None:
        with unless_absent():
            self._tree.restore()
            directory, last = self._tree.at(name, writing=True)
            if errors := remove_tree(os.path.join(path_of(directory), last)).errors:
                raise OSError(errno.EIO, errors[0].rpartition(": ")[2], os.path.join(self._tree.path, name))

    def _sync(self) -> None:
        self._tree.sync(sorted(self._touched))
        self._touched.clear()


def _changed(name: str = "") -> OSError:
    return OSError(errno.ESTALE, "it keeps changing", name)


def _by_directory(items: Iterable[tuple[str, T]]) -> Iterable[tuple[str, list[T]]]:
    grouped: dict[str, list[T]] = {}
    for name, item in items:
        grouped.setdefault(split(name)[0], []).append(item)
    return grouped.items()
