"""What goes into an archive, and where what comes out of one goes. All of it is done as the job's user."""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.recovery.remove import remove_tree
from ..delivery import attributes, copying, journal, names
from ..delivery.attributes import Attributes
from ..delivery.deliver import Delivery, deliver
from ..delivery.record import Input, Record, by_times
from ..delivery.tree import Tree, path_of
from ..delivery.versions import Results, Version
from ..job_inputs import MAX_FILES
from . import archive
from .archive import Entry

_PRIVATE = Version(Attributes(stat.S_IFDIR | 0o700, os.getegid()))


class Sent(NamedTuple):
    """Where a job was submitted, and when, in nanoseconds. For archives whose entries do not say so themselves."""

    directory: str
    time: int


def inputs(path: str) -> tuple[str, list[Entry]]:
    """The directory to pack from, and its entries: all that `path` holds, or just `path` if it is a file."""
    root, only = os.path.split(os.path.realpath(path)) if stat.S_ISREG(os.stat(path).st_mode) else (path, "")
    with Tree(root) as tree:
        describer, entries = _Describer(), list[Entry]()
        for name, status in [(only, tree.present(only))] if only else tree.walk():
            if len(entries) == MAX_FILES:
                raise NodemendError(f"{path} holds more than {MAX_FILES:,} files, the most that --input takes")
            version = tree.version(name, status)
            (mode, *_), size, mtime, inode, ctime, links, *_ = version
            if not stat.S_ISFIFO(mode) and (name or _hands_down(version.attributes)):
                was = f"{mode:o} {size} {mtime} {ctime} {inode} {links} {tree.place}"
                entries.append(describer.entry(name, version, status, was))
    return root, entries


def note_inputs(work: str, unpacked: Iterable[Entry], notes: str) -> None:
    """Give the inputs their attributes, and write to `notes` what `results` needs to know of them."""
    os.mkdir(work, 0o700)
    remove_tree(f"{notes}.linked")
    originals, record = dict[str, Version](), Record()
    with Tree(work) as tree:
        for entry in unpacked:
            wanted = entry.attributes
            with tree.handle(entry.name) as handle:
                mode = wanted.mode | 0o700 if stat.S_ISDIR(wanted.mode) else wanted.mode & ~0o6000
                copying.furnish(path_of(handle), wanted._replace(mode=mode), None)
            originals[entry.name] = Version(wanted)
            if entry.was:
                record.sent_as[entry.name] = entry.was
                if stat.S_ISREG(entry.mode) and entry.was.split()[5:6] not in ([], ["1"]):
                    tree.pin(entry.name, f"{notes}.linked")
        for name, original in originals.items():
            status = tree.present(name)
            with contextlib.suppress(PermissionError):
                copy = tree.version(name, status, [status.st_size])
                record.inputs[name] = Input(copy._replace(attributes=original.attributes), copy)
    record.save(notes)


def results(work: str, notes: str, unreadable: set[str]) -> Iterator[bytes]:
    """The archive of what the job has made or changed. What its user cannot read is added to `unreadable`."""
    if os.path.islink(work) or not os.path.isdir(work):
        return
    record = Record()
    # Without the notes, which the job can reach, the inputs go back too.
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
        record = Record.load(notes)
    # The node's disk may be full, and nothing there needs mending after a kill.
    with open(os.devnull, "r+b") as nowhere, Tree(work, journal.Journal(nowhere.fileno())) as tree:
        changes, describer, entries = record.results(tree, 0, unreadable.add), _Describer(), []
        for name, ours in changes.files.items():
            if was := record.sent_as.get(name):
                base = changes.inputs.get(name, _PRIVATE)
                was += " " + json.dumps([base.digest, name in changes.origins.get(name, ()), base.attributes])
            if ours.kind != stat.S_IFIFO and (name or was):
                entries.append(describer.entry(name, ours, tree.present(name), was))
        yield from archive.pack(tree, entries)


def receive(unpack: Callable[[str], list[Entry]], label: str, destination: str, job: int, sent: Sent) -> Delivery:
    """Have `unpack` fill a hidden directory, and deliver from there. What a failure leaves is used the next time."""
    staging = os.path.join(destination, names.STAGING + label)
    files, notes = os.path.join(staging, "files"), os.path.join(staging, "journal")
    os.makedirs(staging, 0o700, exist_ok=True)
    with journal.opened(notes) as own, Tree(destination, own) as tree:
        os.makedirs(staging, 0o700, exist_ok=True)
        try:
            entries = unpack(files)
        except archive.Damaged:
            remove_tree(staging)
            raise
        with Tree(files, own) as source:
            found = _results(entries, source, tree, job, sent)
            found.mark = f"{job}_{label[:8]}"
            delivery = deliver(found, source, tree, own, staged=True)
        remove_tree(files)
    remove_tree(staging)
    return delivery


def _results(entries: list[Entry], source: Tree, destination: Tree, job: int, sent: Sent) -> Results:
    found, links = Results(job, {"": _PRIVATE}), Counter(entry.link or entry.name for entry in entries)
    for number, entry in enumerate(entries):
        name, wanted = entry.name, entry.attributes
        if stat.S_ISDIR(entry.mode):
            found.files[name] = Version(wanted)
        elif stat.S_ISLNK(entry.mode):
            found.files[name] = source.version(name, source.present(name))._replace(attributes=wanted, inode=number)
        else:
            own = Version(
                wanted._replace(mode=wanted.mode & ~0o6000), entry.size, entry.mtime_ns, number, 0, links[name]
            )
            found.files[name] = found.files[entry.link] if entry.link else own._replace(holes=entry.holes)
        if entry.was:
            with contextlib.suppress(ValueError, TypeError, LookupError):
                _note_original(found, name, entry.was, destination, sent)
    origins: dict[int, list[str]] = {}
    for name in found.origins:
        origins.setdefault(found.files[name].inode, []).append(name)
    found.origins = {
        name: origins[ours.inode]
        for name, ours in found.files.items()
        if ours.inode in origins and not ours.is_directory
    }
    return found


def _note_original(found: Results, name: str, was: str, destination: Tree, sent: Sent) -> None:
    """`was` is the submitter's description of an input, and then the node's."""
    described, _, by_node = was.partition(" [")
    original, words = by_times(described, sent.time), described.split()[3:]
    if words:
        original = original._replace(ctime=int(words[0]), inode=int(words[1]), links=int(words[2]))
    if destination.place == (words[3] if words else destination.place_as(sent.directory)):
        if by_node:
            digest, same_file, base = json.loads(f"[{by_node}")
            original = original._replace(attributes=Attributes.load(base), digest=digest)
            if same_file and not original.is_directory:
                found.origins[name] = [name]
        found.inputs[name], found.saw_destination = original, True


class _Describer:
    """Makes entries, and knows a file again under a second name."""

    def __init__(self) -> None:
        self._names = dict[tuple[int, int], str]()

    def entry(self, name: str, version: Version, status: os.stat_result, was: str | None) -> Entry:
        (mode, group, extended), more = version.attributes, dict[str, object]()
        if group != os.getegid():
            more["group"] = group
        if extended:
            more["extended"] = dict(extended)
        linked = stat.S_ISREG(mode) and version.links > 1
        if linked and (first := self._names.setdefault((status.st_dev, status.st_ino), name)) != name:
            return Entry(name, mode, 0, version.mtime, was, {**more, "link": first})
        if version.holes:
            more["holes"] = True
        return Entry(name, mode, version.size, version.mtime, was, more or None)


def _hands_down(top: Attributes) -> bool:
    return bool(top.mode & stat.S_ISGID) or attributes.DEFAULT_ACL in dict(top.extended)
