"""A checkpointed job's subvolume: copies the job's files into it, and its results back, both as the job's user."""

from __future__ import annotations

import contextlib
import os
import stat

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.units import format_size
from .delivery import attributes, content, copying, journal
from .delivery import deliver as delivery
from .delivery.attributes import Attributes
from .delivery.record import Input, Record
from .delivery.tree import Tree, path_of
from .delivery.versions import Version

WORK = "work"
"""The names in a subvolume: what the job sees as its directory, its output, its engine's files, and the record."""
OUTPUT = "output"
STATE = "state"
RECORD = "copied"
LINKED = "linked"
"""Holds a second name of each input that has several."""
JOURNAL = "journal"
"""Beside a job's subvolumes, since it must not be rolled back."""
MAX_FILES = 1_000_000
_BLOCK, _PER_FILE = 4096, 1024
"""What BTRFS rounds a file up to, and roughly what its metadata takes."""


def lay_out(volume: str, uid: int) -> None:
    """As root: give a new subvolume its parts, and shut other users out of it."""
    for name in (WORK, STATE, LINKED):
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(volume, name), 0o700)
        os.chown(os.path.join(volume, name), uid, -1)
    for name in (OUTPUT, RECORD):
        _provide(os.path.join(volume, name), uid)
    if not attributes.admit_only(volume, uid):
        os.chmod(volume, 0o711)


def provide_journals(volume: str, uid: int, earlier: str | None, array: int | None) -> str:
    """As root. A job shares the journal of the one in whose directory `earlier` its checkpoint lies.

    Returns the name of its array's journal, if it has one.
    """
    directory = os.path.dirname(volume)
    if earlier:
        with contextlib.suppress(FileExistsError, FileNotFoundError):
            os.link(os.path.join(earlier, JOURNAL), os.path.join(directory, JOURNAL))
    _provide(os.path.join(directory, JOURNAL), uid)
    if array is None:
        return ""
    root, name = os.path.split(directory)
    _provide(shared := os.path.join(root, f"array-{array}-{name.partition('-')[2]}"), uid)
    return os.path.basename(shared)


def remove_journals(directory: str) -> None:
    """As root: remove a job's directory if only its journal is left, and its array's journal with the last task."""
    root, name = os.path.split(directory)
    with contextlib.suppress(OSError):
        if os.listdir(directory) == [JOURNAL]:
            os.unlink(os.path.join(directory, JOURNAL))
        os.rmdir(directory)
        together = [each for each in os.listdir(root) if each.endswith(f"-{name.partition('-')[2]}")]
        if all(each.startswith("array-") for each in together):
            for each in together:
                os.unlink(os.path.join(root, each))


def measure(source: str, limit: int) -> int:
    """The room that a copy would take. Stops at once if it would read more bytes than the limit."""
    total = room = 0
    with Tree(source) as tree:
        for count, (_, status) in enumerate(tree.walk()):
            size = status.st_size if stat.S_ISREG(status.st_mode) else 0
            total, room = total + size, room + size + -size % _BLOCK + _PER_FILE
            if total > limit or count > MAX_FILES:
                what = format_size(limit) if total > limit else f"{MAX_FILES:,} files"
                raise NodemendError(
                    f"{source} holds more than {what}, the most that is copied for a checkpointed job "
                    "(see your quota in `nodemend usage`); "
                    "name a smaller directory with --input"
                )
    return room


def copy_in(source: str, home: str, volume: str, limit: int, job: int, array: str = "") -> None:
    """`home` is the submit directory, to which the results will go."""
    measure(source, limit)
    with Tree(source) as inputs, Tree(home) as top, Tree(os.path.join(volume, WORK)) as work:
        record = Record(home=[top.place, top.place_as(home)], copy=_label(volume), job=job, array=array)
        record.mirror, copier = top.place == inputs.place, _Copier(work, volume)
        for name, status in inputs.walk():
            with contextlib.suppress(FileNotFoundError):
                copier.add(inputs if name else top, name, status if name else os.stat(home))
        record.inputs = copier.finish()
    record.save(os.path.join(volume, RECORD))


def adopt(volume: str, earlier: str) -> None:
    """Results may go back from the subvolume `earlier`, or have. They are the job's own, for later ones to undo."""
    record = Record.load(os.path.join(volume, RECORD))
    if _label(earlier) in record.adopted:
        return
    before = Record.load(os.path.join(earlier, RECORD))
    with journal.opened(_journal(earlier)) as notes, Tree(os.path.join(earlier, WORK), notes) as work:
        results = before.results(work, before.job)
        for name, ours in results.files.items():
            if ours.kind == stat.S_IFREG:
                with work.open(name) as file:
                    ours = ours._replace(digest=content.digest(file, ours.size))
            before.made.setdefault(name, []).append(ours)
    for name in results.gone if before.mirror else ():
        before.made.setdefault(name, [])
    for name, versions in before.made.items():
        record.made[name] = list(dict.fromkeys((*record.made.get(name, ()), *versions)))
    record.adopted.append(_label(earlier))
    record.save(os.path.join(volume, RECORD))


def deliver(volume: str, home: str, job: int, destination: str | None = None) -> delivery.Delivery:
    """Bring the results to the submit directory `home`, or copy them to another, where nothing is replaced."""
    record, destination = Record.load(os.path.join(volume, RECORD)), destination or home
    mode = record.inputs[""].original.attributes.mode if "" in record.inputs else 0o777
    os.makedirs(destination, mode & 0o777 | 0o700, exist_ok=True)
    with journal.opened(_journal(volume)) as notes, Tree(os.path.join(volume, WORK), notes) as work:
        results = record.results(work, job)
        results.mark = str(record.job or job)
        with Tree(destination, notes) as tree:
            if tree.place in record.home if record.home else tree.place == tree.place_as(os.path.realpath(home)):
                results.saw_destination, results.made, results.joins = record.mirror, record.made, True
            results.gone = [name for name in results.gone if results.own_versions(name)]
            array = os.path.join(os.path.dirname(os.path.dirname(volume)), record.array)
            return delivery.deliver(results, work, tree, notes, array=array if os.path.isfile(array) else None)


class _Copier:
    """Copies inputs so that the job finds them as it would the originals."""

    def __init__(self, work: Tree, volume: str) -> None:
        self._work, self._pins = work, os.path.join(volume, LINKED)
        self._shielded = not os.stat(volume).st_mode & stat.S_IXOTH
        self._originals: dict[str, Version] = {}
        self._copies: dict[str, Attributes] = {}
        self._linked: dict[tuple[int, ...], str] = {}

    def add(self, source: Tree, name: str, status: os.stat_result) -> None:
        work, identity = self._work, (status.st_dev, status.st_ino, status.st_mtime_ns)
        if first := self._linked.get(identity):
            work.link(work, first, name)
            self._originals[name], self._copies[name] = self._originals[first], self._copies[first]
            return
        if stat.S_ISREG(status.st_mode):
            with source.open(name) as original, work.create(name) as file:
                status, digest = os.fstat(original), content.Digest()
                content.copy(original, file, status.st_size, digest)
                version = Version.of(status, attributes.read(original, status), str(digest))
                copying.furnish(file, _as_owner(source, name, status, version.attributes), version.mtime)
                self._copies[name] = attributes.read(file, os.fstat(file))
        else:
            version = source.version(name, status)
            self._copies[name] = _as_owner(source, name, status, version.attributes)
            if not version.is_directory:
                copying.copy(source, name, version, work, name, self._copies[name])
                self._copies[name] = work.version(name, work.present(name)).attributes
            elif name:
                directory, last = work.at(name)
                os.mkdir(last, 0o700, dir_fd=directory)
        self._originals[name] = version
        if version.links > 1:
            self._linked[identity] = name
            work.pin(name, self._pins)

    def finish(self) -> dict[str, Input]:
        """A directory gets its attributes last, since they may shut it or be handed down."""
        inputs = {}
        for name, original in reversed(self._originals.items()):
            found = self._copies[name]
            if original.is_directory:
                if not (name or self._shielded):
                    found = found._replace(mode=found.mode & ~0o077)
                with self._work.open(name) as directory:
                    copying.furnish(directory, found, None)
                    found = attributes.read(directory, os.fstat(directory))
            inputs[name] = Input(original, Version.of(self._work.present(name), found))
        return inputs


def _as_owner(source: Tree, name: str, status: os.stat_result, wanted: Attributes) -> Attributes:
    """The copy of someone else's file is the user's own, and gives them the rights that they have to the original."""
    if status.st_uid == os.geteuid() or stat.S_ISLNK(status.st_mode):
        return wanted
    with source.handle(name) as handle:
        rights = sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(path_of(handle), right))
    return wanted._replace(mode=wanted.mode & ~0o700 | rights << 6)


def _label(volume: str) -> str:
    return "/".join(volume.split("/")[-2:])


def _provide(path: str, uid: int) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    os.chown(path, uid, -1)


def _journal(volume: str) -> str:
    """Where root has provided none, the user can make one only inside the subvolume."""
    shared = os.path.join(os.path.dirname(volume), JOURNAL)
    return shared if os.path.exists(shared) else os.path.join(volume, STATE, JOURNAL)
