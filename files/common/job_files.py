"""A checkpointed job's subvolume: what lies where in it, and how its results come back, as the job's user.

It has a part for each directory that results go to: its top for the submit directory, `shared/*` for those that were
named, and `outside` for all that the job wrote to its private layers. Each part has its `work` and its record.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...plugins.module_utils import state_file
from . import live_output
from .delivery import attributes, changes, content, journal, names
from .delivery import deliver as delivery
from .delivery.record import Record
from .delivery.tree import Tree
from .delivery.versions import Results

WORK = "work"
"""The names in a subvolume: what the job sees as its directory, its output, its engine's files, and the record."""
OUTPUT = "output"
STATE = "state"
ERRORS = "errors"
"""In STATE: the standard error of a `nodemend run`, where the script keeps that apart."""
RECORD = "copied"
LINKED = "linked"
"""Holds a second name of each input that has several."""
OUTSIDE, SHARED = "outside", "shared"
LAYOUT = "layout"
"""Within `OUTSIDE`."""
JOURNAL, CLAIMS = "journal", "claims"
"""Beside a job's subvolumes, since they must not be rolled back."""
_PATH = "path"


@dataclass
class Layout:
    """How much of the submit directory was copied."""

    in_place: bool = False
    """Nothing: the job writes to a layer above it."""
    left: list[str] = field(default_factory=list)
    """All but these entries, which the job can only read."""


class Layer(NamedTuple):
    """A part whose results are still on the node."""

    view: str
    """Its directory, as the job saw it."""
    changes: str
    """The file that lists them."""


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
    for name in (JOURNAL, CLAIMS):
        if earlier:
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                os.link(os.path.join(earlier, name), os.path.join(directory, name))
        _provide(os.path.join(directory, name), uid)
    if array is None:
        return ""
    root, name = os.path.split(directory)
    _provide(shared := os.path.join(root, f"array-{array}-{name.partition('-')[2]}"), uid)
    return os.path.basename(shared)


def remove_journals(directory: str) -> None:
    """As root: remove a job's directory if only its journal is left, and its array's journal with the last task."""
    root, name = os.path.split(directory)
    with contextlib.suppress(OSError):
        left = set(os.listdir(directory))
        for each in left if left <= {JOURNAL, CLAIMS} else ():
            os.unlink(os.path.join(directory, each))
        os.rmdir(directory)
        together = [each for each in os.listdir(root) if each.endswith(f"-{name.partition('-')[2]}")]
        if all(each.startswith("array-") for each in together):
            for each in together:
                os.unlink(os.path.join(root, each))


def provide_parts(volume: str, uid: int) -> None:
    """As root."""
    for name in (OUTSIDE, SHARED):
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.join(volume, name), 0o700)
        os.chown(os.path.join(volume, name), uid, -1)


def layout(volume: str) -> Layout:
    return state_file.load(Layout, os.path.join(volume, OUTSIDE, LAYOUT)) or Layout()


def changes_of(volume: str, name: str, *, copied: bool = True) -> str:
    """The file that lists the results of a part that is filled from a layer. It is renamed once they are there."""
    return os.path.join(volume, OUTSIDE, f"{'changes' if copied else 'found'}-{name or 'directory'}")


def shared_part(volume: str, path: str) -> str:
    """Make the part that stands for this directory. Each of the job's nodes does."""
    part = os.path.join(volume, SHARED, hashlib.sha256(os.fsencode(path)).hexdigest()[:16])
    for directory in (part, os.path.join(part, WORK)):
        os.makedirs(directory, 0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.symlink(path, os.path.join(part, _PATH))
    return part


def shared_parts(volume: str) -> dict[str, str]:
    """By the directory that each stands for."""
    parts = glob.glob(os.path.join(glob.escape(volume), SHARED, "*", _PATH))
    return {os.readlink(link): os.path.dirname(link) for link in sorted(parts)}


def parts(volume: str, home: str) -> dict[str, str]:
    """The directory that each part stands for, by its path within the subvolume. The submit directory's is first."""
    others = {os.path.relpath(part, volume): path for path, part in shared_parts(volume).items()}
    return {"": home, **others, **({OUTSIDE: "/"} if os.path.exists(os.path.join(volume, OUTSIDE, RECORD)) else {})}


def begin_record(part: str, home: str | None, job: int, array: str) -> Record:
    """For a part whose results will go to the directory `home`. The root is the same place on every host."""
    record = Record(copy=_label(part), job=job, array=array, mirror=True)
    if home:
        with Tree(home) as top:
            record.home = [top.place, top.place_as(home)]
    return record


def load_record(part: str) -> Record:
    return Record.load(path) if os.path.exists(path := os.path.join(part, RECORD)) else Record()


def adopt(volume: str, earlier: str) -> None:
    """Results may go back from the subvolume `earlier`, or have. They are the job's own, for later ones to undo."""
    for name in parts(volume, ""):
        record, part = load_record(os.path.join(volume, name)), os.path.join(earlier, name)
        if _label(earlier) in record.adopted or not os.path.exists(os.path.join(part, RECORD)):
            continue
        before = load_record(part)
        with journal.opened(_journal(earlier), name) as notes, Tree(os.path.join(part, WORK), notes) as work:
            results = _results(earlier, name, before, work, before.job) or Results(0, {})
            for path, ours in results.files.items():
                if ours.kind == stat.S_IFREG:
                    with work.open(path) as file:
                        ours = ours._replace(digest=content.digest(file, ours.size))
                # In a layer, a directory is most often only on the way to a file.
                if not (before.began and ours.is_directory and path in results.inputs):
                    before.made.setdefault(path, []).append(ours)
        for path in results.gone if before.mirror else ():
            before.made.setdefault(path, [])
        for path, versions in before.made.items():
            record.made[path] = list(dict.fromkeys((*record.made.get(path, ()), *versions)))
        record.adopted.append(_label(earlier))
        record.save(os.path.join(volume, name, RECORD))


def deliver(
    volume: str, home: str, job: int, destination: str | None = None, layers: Mapping[str, Layer] | None = None
) -> delivery.Delivery:
    """Bring the results to the submit directory `home` and wherever else the job wrote.

    Or copy them to another directory, where nothing is replaced. `layers` says where to read those parts that are
    still on this node, and they go first.

    A part that has come back before only gets what it lacks. So do all while one is stranded, since the job may have
    moved files there.
    """
    done, layers, places = delivery.Delivery(), layers or {}, parts(volume, home)
    with journal.opened(_journal(volume)) as notes:
        back = {name for _, label, name in notes.entries("delivered") if label == _label(volume)}
        missing = [name for name in places if name not in layers and _is_unexported(volume, name)]
        done.stranded = [
            os.path.join(volume, name, WORK) for name in missing if name not in back and _was_used(volume, name)
        ]
        for name, path in ((name, places[name]) for name in {**layers, **places} if name not in missing):
            elsewhere = f"{destination}/{OUTSIDE}.job-{job}{path}" if destination and name else destination
            adds_only = name in back or bool(done.stranded)
            done.add(_deliver_part(volume, name, path, job, elsewhere, notes, layers.get(name), adds_only))
    return done


def claims(volume: str) -> live_output.Claims:
    return live_output.Claims(os.path.join(os.path.dirname(volume), CLAIMS))


def _is_unexported(volume: str, name: str) -> bool:
    """Whether the part stands for a layer that was never brought here."""
    layered = name == OUTSIDE or (not name and layout(volume).in_place and load_record(volume).began)
    return bool(layered) and not os.path.exists(changes_of(volume, name))


def _was_used(volume: str, name: str) -> bool:
    """Whether the job may have written to that layer."""
    shown = os.listdir(os.path.join(volume, name, WORK))
    return bool(not name or shown or os.path.exists(changes_of(volume, name, copied=False)))


def _deliver_part(
    volume: str,
    name: str,
    home: str,
    job: int,
    elsewhere: str | None,
    whole: journal.Journal,
    layer: Layer | None,
    adds_only: bool,
) -> delivery.Delivery:
    part, destination, notes = os.path.join(volume, name), elsewhere or home, whole.within(name)
    record, caches = load_record(part), load_record(os.path.join(volume, OUTSIDE)).caches
    with Tree(layer.view if layer else os.path.join(part, WORK), notes) as work:
        results = changes.load(layer.changes, job) if layer else _results(volume, name, record, work, job)
        assert results
        if name and len(results.files) < 2 and not (results.gone or record.made):
            return delivery.Delivery()
        mode = record.inputs[""].original.attributes.mode if "" in record.inputs else 0o777
        os.makedirs(destination, mode & 0o777 | 0o700, exist_ok=True)
        results.mark, results.adds_only = str(record.job or job) + os.path.basename(name), adds_only
        with Tree(destination, notes) as tree:
            if tree.place in record.home if record.home else tree.place == tree.place_as(os.path.realpath(home)):
                results.saw_destination, results.made, results.joins = record.mirror, record.made, True
                results.strict = bool(name)
                live_output.complete(claims(volume), name, results, work, tree, bool(record.began))
            results.gone = [each for each in results.gone if results.own_versions(each)]
            changed = (*results.files, *results.gone)
            results.cached = {each for each in changed if names.in_cache(os.path.join(home, each), caches)}
            if results.spare:
                os.makedirs(os.path.join(destination, results.spare), 0o700, exist_ok=True)
            array = os.path.join(os.path.dirname(os.path.dirname(volume)), record.array)
            done = delivery.deliver(results, work, tree, notes, array=array if os.path.isfile(array) else None)
    if results.joins:
        whole.add([("delivered", _label(volume), name)])
    done.lingering, done.parted = (
        [path for each in told if not names.in_cache(path := os.path.join(home, each), caches)]
        for told in (record.lingering, changes.parted(results) if record.began else [])
    )
    return done


def _results(volume: str, name: str, record: Record, work: Tree, job: int) -> Results | None:
    """None if they are in a layer that was never brought here."""
    return changes.load(changes_of(volume, name), job) if record.began else record.results(work, job)


def _label(volume: str) -> str:
    return "/".join(re.split(f"/(?:{OUTSIDE}|{SHARED}/\\w+)$", volume)[0].split("/")[-2:])


def _provide(path: str, uid: int) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    os.chown(path, uid, -1)


def _journal(volume: str) -> str:
    """Where root has provided none, the user can make one only inside the subvolume."""
    shared = os.path.join(os.path.dirname(volume), JOURNAL)
    return shared if os.path.exists(shared) else os.path.join(volume, STATE, JOURNAL)
