"""Where a checkpointed job's files are kept: what is copied, what is written to private layers, and the way back."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import select
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from .....plugins.module_utils import durable, state_file
from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.messages.checkpoints import Instruction
from .....plugins.module_utils.recovery.remove import remove_tree
from ....common import job_files, job_inputs
from ....common.delivery import changes, journal
from ....common.delivery.tree import Tree, path_of
from ....common.delivery.versions import Results
from ...checkpoints import view
from ...checkpoints.account import Account
from ...checkpoints.enclosed_job import EnclosedJob
from ...checkpoints.engines import engine_named
from ...checkpoints.layers import Privacy
from ...checkpoints.sightings import REFRESH_EVERY, Watch
from ...checkpoints.task import Setback, Task, as_error
from ..context import Context

_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.ESTALE, errno.EIO, errno.EROFS)


@dataclass
class Places:
    """What a node needs to build the job's view. The paths have no links in them."""

    directory: str
    writable: list[str]
    shared: dict[str, str]
    """The copy of each."""
    in_place: bool
    left: list[str]
    privacy: Privacy
    outputs: list[str] = field(default_factory=list)


class JobFiles:
    """One node's share of that. Each public method blocks and ends as the user, so it needs a process of its own."""

    def __init__(self, context: Context, account: Account, instruction: Instruction) -> None:
        assert context.spec.checkpoint
        self._context, self._account, self._instruction = context, account, instruction
        self._wish, self._settings = context.spec.checkpoint, context.config.sections["checkpoints"]
        self._storage: str = context.config.sections["storage"].root
        self._volume = os.path.join(self._storage, instruction.volume)
        self._outside = os.path.join(self._volume, job_files.OUTSIDE)
        self._first, self._alone = not context.assignment.rank, len(context.assignment.nodes) == 1
        self._layered = engine_named(self._wish.engine or "criu").confined

    def measure(self) -> int:
        """Decide what is copied. Returns the room that this takes, which is never 0."""
        self._become_user()
        with _users_fault():
            directory, limit = view.resolve(self._context.spec.directory), self._instruction.copy_limit
            layout = self._choose_layout(directory)
            state_file.save(os.path.join(self._outside, job_files.LAYOUT), layout)
            needs = 1
            for source, _, part, left in self._copies(directory, layout):
                job_inputs.thin_out(source, part)
                needs += job_inputs.measure(source, limit, part, left)
            return needs

    def bring(self) -> Places:
        instruction, given, array = self._instruction, self._context.assignment, ""
        if self._first and os.path.isdir(self._volume):
            earlier = (
                os.path.join(self._storage, instruction.image.path.partition("/")[0]) if instruction.image else None
            )
            array = job_files.provide_journals(self._volume, given.uid, earlier, given.array_job)
        self._become_user()
        if not (self._first or instruction.image):
            job_inputs.await_copy(self._volume)
        layout = job_files.layout(self._volume)
        with _users_fault():
            directory, *writable = map(view.resolve, (self._context.spec.directory, *self._wish.writable))
            shared = job_files.shared_parts(self._volume) if instruction.image else self._shared(directory)
            if self._first:
                self._fill(directory, layout, array)
            copies = {view.resolve(path): os.path.join(part, job_files.WORK) for path, part in shared.items()}
            left = [os.path.join(directory, name) for name in layout.left]
            places = Places(directory, writable, copies, layout.in_place, left, Privacy(self._settings.max_private))
            self._choose_layers(places)
        if self._first and instruction.image and instruction.delivered:
            with contextlib.suppress(FileNotFoundError):
                job_files.adopt(self._volume, os.path.join(self._storage, instruction.delivered))
            places.privacy.delivered_since = job_files.load_record(self._outside).began
        return places

    def export(self, job: EnclosedJob) -> list[str]:
        """Put what the job wrote to its layers into the job storage, once it has ended.

        Returns the parts for which that has no room, in the order in which they can go back straight from the node.
        """
        assert job.layers
        Watch(job.layers, self._account).once()
        entries, tops = job.layers.entries(), self._become_user_beside(job)
        spare = os.path.join(os.path.realpath(self._account.home), ".cache", "nodemend")
        staying, hazards = list[str](), 0
        for name, (top, layer) in tops.items():
            part, own = os.path.join(self._volume, name), [path for path in entries if view.within(path, [top])]
            inside = {path[len(top) :].lstrip("/"): entries.pop(path) for path in own}
            record, work = job_files.load_record(part), os.path.join(part, job_files.WORK)
            _empty(work)
            with (
                journal.opened(f"{layer.changes}.loosened") as notes,
                Tree(layer.view, notes) as files,
                Tree(top) as real,
            ):
                results = changes.find(inside, files, real, record, spare[1:] if name else "")
                changes.save(results, layer.changes)
                if record.lingering:
                    record.save(os.path.join(part, job_files.RECORD))
                if self._copy_out(name, results, files, work):
                    continue
                # A file in a renamed directory is read from its old place, so it must go before anything is replaced.
                moved = [each for each, ours in results.files.items() if not (ours.is_directory or each in inside)]
                hazards += bool(moved) + any(map(real.status, moved))
                staying.insert(0 if moved else len(staying), name)
        if hazards > 1:
            raise NodemendError("it has no room for the directories that the job renamed")
        return staying

    def deliver(self, job: EnclosedJob | None, staying: list[str]) -> tuple[list[str], str]:
        """What the user has to be told, and why the job has failed, if it has."""
        task = Task(lambda: self._deliver(job, staying))
        # An overlay holds on to the real files that were read through it, and NFS cannot delete what is held.
        while job and job.layers and not select.select([task], [], [], REFRESH_EVERY)[0]:
            job.layers.refresh()
        return task.result()

    def _deliver(self, job: EnclosedJob | None, staying: list[str]) -> tuple[list[str], str]:
        tops = self._become_user_beside(job)
        layers = {name: tops[name][1] for name in staying}
        done = job_files.deliver(self._volume, self._context.spec.directory, self._context.assignment.job, None, layers)
        return done.notes(), done.failure()

    def _copy_out(self, name: str, results: Results, files: Tree, work: str) -> bool:
        """It leaves room in the quota for the user's other jobs. Over NFS, a lack of room may show as any error."""
        with contextlib.suppress(OSError):
            changes.save(results, found := job_files.changes_of(self._volume, name, copied=False))
            if sum(ours.size for ours in results.files.values()) <= self._instruction.copy_limit // 2:
                with Tree(work) as target:
                    changes.copy(results, files, target)
                if len(results.files) > 1:
                    durable.sync_file_system(work)
                os.rename(found, job_files.changes_of(self._volume, name))
                return True
        _empty(work)
        return False

    def _become_user_beside(self, job: EnclosedJob | None) -> dict[str, tuple[str, job_files.Layer]]:
        """For each part that is filled from the job's layers: its directory, and where the node has its results."""
        tops = {}
        if job and job.layers:
            os.makedirs(lists := job.enclosure.path(f"{view.VAULT}/changes"), exist_ok=True)
            os.chown(lists, self._account.uid, -1)
            root, lists = (path_of(os.open(path, os.O_PATH)) for path in (job.enclosure.path("/"), lists))
            seen = job.enclosure.view
            for name, top in (*[("", seen.directory)] * seen.in_place, (job_files.OUTSIDE, "/")):
                tops[name] = top, job_files.Layer(root + top, f"{lists}/{name or 'directory'}")
        self._account.become()
        return tops

    def _become_user(self) -> None:
        if not os.path.isdir(self._volume):
            raise NodemendError(f"{self._volume} is not there; is the job storage mounted?")
        job_files.provide_parts(self._volume, self._account.uid)
        self._account.become()

    def _choose_layout(self, directory: str) -> job_files.Layout:
        small, limit = self._settings.max_small, self._instruction.copy_limit
        if self._wish.input or not self._layered or directory in map(os.path.realpath, self._wish.shared):
            return job_files.Layout()
        if not self._context.config.sections["storage"].subvolumes:
            return job_files.Layout(in_place=True)
        if self._alone:
            size = job_inputs.size_within(directory, min(small, limit // 2), job_inputs.SMALL_FILES)
            return job_files.Layout(in_place=size is None)
        return job_files.Layout(left=job_inputs.leave_out(directory, limit, small))

    def _copies(self, directory: str, layout: job_files.Layout) -> Iterator[tuple[str, str, str, list[str]]]:
        """What is copied, where its results go, its part of the subvolume, and the entries that are left out."""
        home = self._context.spec.directory
        if not layout.in_place:
            yield self._wish.input or home, home, self._volume, layout.left
        for path, part in self._shared(directory).items():
            yield path, path, part, []

    def _shared(self, directory: str) -> dict[str, str]:
        """The part for each directory that the user or the site names. The site's are for jobs on several nodes."""
        paths = list(map(view.resolve, self._wish.shared))
        paths += self._of_site([] if self._alone else self._settings.shared)
        through = list(map(os.path.realpath, self._wish.writable))
        chosen = (path for path in paths if path != directory and not view.within(path, through))
        return {path: job_files.shared_part(self._volume, path) for path in chosen}

    def _of_site(self, patterns: list[str]) -> Iterator[str]:
        """Those that the user has, or can make."""
        for path in self._expand(patterns):
            with contextlib.suppress(NodemendError, OSError):
                if path.startswith("/"):
                    os.makedirs(path, 0o700, exist_ok=True)
                    yield view.resolve(path)

    def _expand(self, patterns: list[str]) -> Iterator[str]:
        for pattern in patterns:
            path = pattern.replace("%u", self._account.name)
            path = self._account.home + path[1:] if path.startswith("~") else path
            yield os.path.realpath(path) if path.startswith("/") else path

    def _fill(self, directory: str, layout: job_files.Layout, array: str) -> None:
        """Copy the inputs, unless a checkpoint has them. The submit directory's record comes last."""
        instruction, job = self._instruction, self._context.assignment.job
        work = os.path.join(self._outside, job_files.WORK)
        os.makedirs(work, 0o700, exist_ok=True)
        for shown in (work, *[os.path.join(self._volume, job_files.WORK)] * layout.in_place):
            _empty(shown)
        # A checkpoint from before there were layers has no record for them.
        if self._layered and not job_files.load_record(self._outside).began:
            self._begin_layer(self._outside, None, array)
        if instruction.image:
            return
        for source, home, part, left in reversed(list(self._copies(directory, layout))):
            job_inputs.copy_in(source, home, part, instruction.copy_limit, job, array, left)
        if layout.in_place:
            self._begin_layer(self._volume, self._context.spec.directory, array)

    def _begin_layer(self, part: str, home: str | None, array: str) -> None:
        record = job_files.begin_record(part, home, self._context.assignment.job, array)
        record.began, record.caches = time.time_ns(), list(self._expand(self._settings.caches))
        record.save(os.path.join(part, job_files.RECORD))

    def _choose_layers(self, places: Places) -> None:
        privacy, copied = places.privacy, [*places.shared, *[places.directory] * (not places.in_place)]
        privacy.everywhere, privacy.spared = self._alone, [self._storage]
        privacy.caches = list(self._expand(self._settings.caches))
        privacy.places = [places.directory] * places.in_place
        spec, array = self._context.spec, self._context.assignment.array_job
        patterns = zip(self._context.stdio_paths(), (spec.output, spec.error)) if self._first else ()
        for path, pattern in {os.path.realpath(path): pattern or "" for path, pattern in patterns if path}.items():
            own = max(filter(lambda top: view.within(path, [top]), (*copied, *places.writable)), key=len, default="")
            if own not in places.writable and (os.path.isfile(path) or not os.path.lexists(path)):
                # The lines of tasks that share one file are joined as each ends.
                if array is None or re.search(r"%\d*[ajJ]", pattern):
                    places.outputs.append(path)
                if self._layered and not (own or self._alone):
                    # Only this file is private, since the other nodes would not see what else was written beside it.
                    os.umask(spec.umask)
                    if spec.for_slurm:
                        os.makedirs(os.path.dirname(path), exist_ok=True)
                    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
                    privacy.files.append(path)
        if not self._alone:
            caches = self._of_site(self._settings.caches)
            privacy.places = [
                path
                for path in caches
                if not view.within(path, (*places.shared, *places.writable))
                and (view.within(path, places.left) or not view.within(path, [places.directory]))
            ]


def _empty(directory: str) -> None:
    for name in os.listdir(directory):
        remove_tree(os.path.join(directory, name))


@contextlib.contextmanager
def _users_fault() -> Iterator[None]:
    try:
        yield
    except (NodemendError, OSError) as error:
        if isinstance(error, OSError) and error.errno in _STORAGE_ERRORS:
            raise
        raise Setback("refused", str(as_error(error))) from None
