"""The job storage, as the file server changes it.

ROOT/JOB-TIME/attempt-N          a subvolume: what that attempt reads and writes
ROOT/JOB-TIME/checkpoint-N       root's alone: `files`, a read-only snapshot, and one image for each node
"""

from __future__ import annotations

import contextlib
import os
import re

from ....plugins.module_utils import btrfs
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import SNAPSHOT, Chore, ChoreResult
from ....plugins.module_utils.recovery.remove import remove_tree
from ...common import job_files
from .task import as_error

_JOB = r"\d+-\d{8}T\d{6}"
_PART = r"(attempt|checkpoint)-\d+"


class Volumes:
    def __init__(self, root: str) -> None:
        self.root = root

    def problem(self) -> str:
        """Why no chore can be done."""
        return "" if btrfs.is_btrfs(self.root) else f"{self.root} is not on BTRFS; is it mounted?"

    def do(self, chore: Chore) -> ChoreResult:
        try:
            if problem := self.problem():
                raise NodemendError(problem)
            return getattr(self, f"_{chore.action}")(chore) or ChoreResult()
        except (NodemendError, OSError) as error:
            return ChoreResult(str(as_error(error)))

    def _path(self, *parts: str) -> str:
        """Whatever the server says, nothing but a job's own parts is touched."""
        path = "/".join(parts)
        if not re.fullmatch(f"{_JOB}(/{_PART})?", path, re.ASCII):
            raise NodemendError(f"{path!r} is not a name in the job storage")
        return os.path.join(self.root, path)

    def _create(self, chore: Chore) -> ChoreResult:
        """A subvolume, empty or as a checkpoint has it."""
        directory, volume = self._path(chore.directory), self._path(chore.directory, chore.target)
        os.makedirs(directory, exist_ok=True)
        os.chmod(directory, 0o711)
        if not os.path.exists(volume):
            if chore.source:
                source = os.path.join(self._path(chore.source), SNAPSHOT)
                if not os.path.lexists(source):
                    return ChoreResult(f"the snapshot {source} is missing", source_missing=True)
                btrfs.snapshot(source, volume, read_only=False)
            else:
                btrfs.create(volume)
        job_files.lay_out(volume, chore.uid)
        return ChoreResult()

    def _reserve(self, chore: Chore) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._path(chore.directory, chore.target), 0o700)

    def _snapshot(self, chore: Chore) -> None:
        target = os.path.join(self._path(chore.directory, chore.target), SNAPSHOT)
        if not os.path.exists(target):
            btrfs.snapshot(self._path(chore.source), target)

    def _remove(self, chore: Chore) -> None:
        for name in chore.names:
            path = self._path(chore.directory, name)
            btrfs.delete(os.path.join(path, SNAPSHOT) if name.startswith("checkpoint") else path, recursive=True)
            if errors := remove_tree(path).errors:
                raise NodemendError(f"cannot remove {path}: {errors[0]}")
        with contextlib.suppress(OSError):
            os.rmdir(self._path(chore.directory))

    def _measure(self, chore: Chore) -> ChoreResult:
        return ChoreResult(sizes=[remove_tree(self._path(name), dry_run=True).bytes for name in chore.names])
