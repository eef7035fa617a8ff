"""Copies a checkpointed job's files into its subvolume, and its results back. Both are done as the job's user.

The subvolume records what each file looked like when it was copied in. A file in the submit directory that no longer
looks so was changed by someone else meanwhile, and is neither overwritten nor deleted.
"""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...plugins.module_utils import durable
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.text import some
from ...plugins.module_utils.units import format_size

WORK = "work"
"""The names in a subvolume: what the job sees as its directory, its output, its engine's files, and the record."""
OUTPUT = "output"
STATE = "state"
RECORD = "copied"
MAX_FILES = 1_000_000
_DIRECTORY = "directory"
_BATCH_FILES, _BATCH_BYTES, _FEW = 2000, 64 << 20, 20


class Copy(NamedTuple):
    source: str
    target: str
    status: os.stat_result


class Delivery(NamedTuple):
    copied: int
    beside: list[str]
    """Results that got another name, because the file in their place is newer."""


@dataclass
class _Record:
    copies: dict[str, str] = field(default_factory=dict)
    """What each copy was when it was made, to tell whether the job has touched it."""
    looks: dict[str, list[str]] = field(default_factory=dict)
    """The versions of each file at the destination that the job has seen or made, and so may replace or delete."""
    since: int = 0
    """If the copies came from elsewhere: when. What the destination held before then is older than any result."""

    def may_replace(self, name: str, there: os.stat_result) -> bool:
        older = not stat.S_ISDIR(there.st_mode) and there.st_ctime_ns < self.since
        return older or look(there) in self.looks.get(name, ())


def lay_out(volume: str, uid: int) -> None:
    """Give a new subvolume its parts. This alone is done by root."""
    for name in (WORK, STATE):
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(volume, name), 0o700)
    for name in (OUTPUT, RECORD):
        os.close(os.open(os.path.join(volume, name), os.O_WRONLY | os.O_CREAT, 0o600))
    for name in (WORK, STATE, OUTPUT, RECORD):
        os.chown(os.path.join(volume, name), uid, -1)
    os.chmod(volume, 0o711)


def measure(source: str, limit: int) -> int:
    """The bytes that copying would take. Stops at once past the limit."""
    total = 0
    for count, (_, status) in enumerate(walk(source)):
        total += status.st_size if stat.S_ISREG(status.st_mode) else 0
        if total > limit or count >= MAX_FILES:
            what = format_size(limit) if total > limit else f"{MAX_FILES:,} files"
            raise NodemendError(
                f"{source} holds more than {what}, the most that is copied for a checkpointed job; "
                "name a smaller directory with --input"
            )
    return total


def copy_in(source: str, volume: str, limit: int, *, mirror: bool) -> None:
    """`mirror` says that the source is where the results will go, so what the job deletes is deleted there too."""
    measure(source, limit)
    work = os.path.join(volume, WORK)
    record, directories = _Record(since=0 if mirror else time.time_ns()), []
    for name, status in walk(source):
        target = os.path.join(work, name)
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(target, 0o700)
            directories.append((target, status))
        else:
            try:
                _copy(os.path.join(source, name), target, status)
            except FileNotFoundError:
                continue
        record.copies[name] = _identity(os.lstat(target))
        if mirror:
            record.looks[name] = [look(status)]
    for target, status in reversed(directories):
        os.chmod(target, stat.S_IMODE(status.st_mode))
    _save_record(volume, record)


def adopt(volume: str, delivered: str) -> None:
    """Results have gone back from the subvolume `delivered`. They are the job's own, to overwrite with later ones."""
    record = _read_record(volume)
    for name, status in walk(os.path.join(delivered, WORK)):
        if record.copies.get(name) != _identity(status):
            record.looks.setdefault(name, []).append(look(status))
            record.copies.pop(name, None)
    _save_record(volume, record)


def deliver(volume: str, destination: str, job: int) -> Delivery:
    """Make the destination what the job would have left there. It can be repeated, and is on disk when it returns."""
    work, record = os.path.join(volume, WORK), _read_record(volume)
    results = {name: status for name, status in walk(work) if not is_nfs_placeholder(name)}
    os.makedirs(destination, exist_ok=True)
    for name in sorted(record.looks, reverse=True):
        if name not in results or stat.S_ISDIR(results[name].st_mode) != (_DIRECTORY in record.looks[name]):
            _delete_if_unchanged(os.path.join(destination, name), record.looks[name])
    moved, beside, made, changed = {"": destination}, [], [], []
    for name, status in results.items():
        source = os.path.join(work, name)
        target = os.path.join(moved[os.path.dirname(name)], os.path.basename(name))
        untouched, there = record.copies.get(name) == _identity(status), status_of(target)
        if stat.S_ISDIR(status.st_mode):
            if there and not os.path.isdir(target):
                if record.may_replace(name, there):
                    os.unlink(target)
                else:
                    target = f"{target}.job-{job}"
                    beside.append(target)
            moved[name] = target
            if not untouched and not os.path.isdir(target):
                os.mkdir(target, 0o700)
                made.append((target, status))
        elif not (untouched or (there and same(source, status, target, there))):
            changed.append(Copy(source, target, status))
    for batch in _batches(changed):
        with drafts(batch, job) as written:
            for draft, (source, target, status) in zip(written, batch):
                there, name = status_of(target), source.removeprefix(os.path.join(work, ""))
                if there and (stat.S_ISDIR(there.st_mode) or not record.may_replace(name, there)):
                    target = free_name(f"{target}.job-{job}", source, status)
                    beside.append(target)
                os.replace(draft, target)
    for target, status in reversed(made):
        os.chmod(target, stat.S_IMODE(status.st_mode))
    _sync_all({os.path.dirname(path) for path in (*(path for path, _ in made), *(each.target for each in changed))})
    return Delivery(len(changed), beside)


def is_nfs_placeholder(path: str) -> bool:
    """The name that an NFS client gives a file that is deleted while open."""
    return bool(re.fullmatch(r"\.nfs[0-9a-f]{24}", os.path.basename(path)))


def explain_renaming(beside: list[str]) -> str:
    return f"newer files were kept, and the job's are beside them: {some(beside)}"


def walk(root: str, shut: Container[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Directories, files and links, each directory before what it holds. Enters no link, and nothing in `shut`."""
    waiting = [""]
    while waiting:
        directory = waiting.pop()
        with os.scandir(os.path.join(root, directory)) as entries:
            for entry in entries:
                name, status = os.path.join(directory, entry.name), status_of(entry.path)
                if status and stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                    yield name, status
                    if stat.S_ISDIR(status.st_mode) and name not in shut:
                        waiting.append(name)


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def look(status: os.stat_result) -> str:
    """Enough to tell that a file was changed."""
    if stat.S_ISDIR(status.st_mode):
        return _DIRECTORY
    return f"{status.st_mode:o} {status.st_size} {status.st_mtime_ns}"


def stamp(status: os.stat_result) -> str:
    """Snapshots keep this, and no change to a file does, not even moving another of its size and age into its place."""
    return f"{look(status)} {status.st_ino} {status.st_ctime_ns}"


def same(source: str, status: os.stat_result, target: str, there: os.stat_result) -> bool:
    if (status.st_mode, status.st_size) != (there.st_mode, there.st_size):
        return False
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(source) == os.readlink(target)
    filecmp.clear_cache()
    return filecmp.cmp(source, target, shallow=False)


def free_name(wanted: str, source: str, status: os.stat_result) -> str:
    while (there := status_of(wanted)) and not same(source, status, wanted, there):
        wanted += "+"
    return wanted


def _copy(source: str, target: str, status: os.stat_result) -> None:
    shutil.copyfile(source, target, follow_symlinks=False)
    if stat.S_ISREG(status.st_mode):
        os.chmod(target, stat.S_IMODE(status.st_mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


@contextlib.contextmanager
def drafts(copies: Sequence[Copy], job: int) -> Iterator[list[str]]:
    """A copy of each source that is on the disk, beside its target. The block renames them; if it fails, they go.

    Their names depend on the targets alone, so a second try replaces what a killed one left.
    """
    paths = []
    try:
        for source, target, status in copies:
            directory, name = os.path.split(target)
            mark = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
            paths.append(draft := os.path.join(directory, f".nodemend-{job}-{mark}.part"))
            os.makedirs(directory, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
            _copy(source, draft, status)
        _sync_all([path for path, copy in zip(paths, copies) if stat.S_ISREG(copy.status.st_mode)])
        yield paths
    except BaseException:
        for path in paths:
            with contextlib.suppress(OSError):
                os.unlink(path)
        raise


def _batches(copies: list[Copy]) -> Iterator[list[Copy]]:
    """Until a batch is renamed, both versions of its files take room."""
    batch, size = [], 0
    for copy in copies:
        batch.append(copy)
        size += copy.status.st_size
        if len(batch) == _BATCH_FILES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _sync_all(paths: Collection[str]) -> None:
    """For many files one commit of the whole file system is far quicker, and leaves their own syncs nothing to do."""
    if len(paths) > _FEW:
        with contextlib.suppress(OSError):
            durable.sync_file_system(next(iter(paths)))
    for path in paths:
        durable.sync(path)


def _delete_if_unchanged(path: str, looks: list[str]) -> None:
    there = status_of(path)
    if there and look(there) in looks:
        with contextlib.suppress(OSError):
            (os.rmdir if stat.S_ISDIR(there.st_mode) else os.unlink)(path)


def _identity(status: os.stat_result) -> str:
    return _DIRECTORY if stat.S_ISDIR(status.st_mode) else stamp(status)


def _read_record(volume: str) -> _Record:
    with open(os.path.join(volume, RECORD), encoding="ascii") as file:
        return _Record(**json.loads(file.read() or "{}"))


def _save_record(volume: str, record: _Record) -> None:
    with open(os.path.join(volume, RECORD), "w", encoding="ascii") as file:
        file.write(json.dumps(vars(record)))
