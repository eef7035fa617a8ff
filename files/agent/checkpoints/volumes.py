"""The job storage, as the file server changes it.

ROOT/JOB-TIME/attempt-N          a subvolume: what that attempt reads and writes
ROOT/JOB-TIME/checkpoint-N       a subvolume, root's alone: `files`, a read-only snapshot, and each node's image
ROOT/JOB-TIME/journal            the user's: what deliveries of the job's results have done
ROOT/array-JOB-TIME              the user's: which files the tasks of an array have begun
"""

from __future__ import annotations

import os
import re

from ....plugins.module_utils import btrfs
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import SNAPSHOT, StorageRequest, StorageResult
from ....plugins.module_utils.recovery.remove import remove_tree
from ...common import job_files
from .quotas import Quotas
from .task import as_error

_JOB = r"\d+-\d{8}T\d{6}"
_PART = r"(attempt|checkpoint)-\d+"


class Volumes:
    def __init__(self, root: str, quotas: Quotas) -> None:
        self.root, self.quotas = root, quotas

    def problem(self) -> str:
        """Why no request can be done."""
        return "" if btrfs.is_btrfs(self.root) else f"{self.root} is not on BTRFS; is it mounted?"

    def do(self, request: StorageRequest) -> StorageResult:
        try:
            if problem := self.problem():
                raise NodemendError(problem)
            return getattr(self, f"_{request.action}")(request) or StorageResult()
        except (NodemendError, OSError) as error:
            return StorageResult(str(as_error(error)))

    def _path(self, *parts: str) -> str:
        """Whatever the server says, nothing but a job's own parts is touched."""
        path = "/".join(parts)
        if not re.fullmatch(f"{_JOB}(/{_PART})?", path, re.ASCII):
            raise NodemendError(f"{path!r} is not a name in the job storage")
        return os.path.join(self.root, path)

    def _create(self, request: StorageRequest) -> StorageResult:
        """A subvolume, empty or as a checkpoint has it."""
        directory, volume = self._path(request.directory), self._path(request.directory, request.target)
        os.makedirs(directory, exist_ok=True)
        os.chmod(directory, 0o711)
        if not os.path.exists(volume):
            if request.source:
                source = os.path.join(self._path(request.source), SNAPSHOT)
                if not os.path.lexists(source):
                    return StorageResult(f"the snapshot {source} is missing", source_missing=True)
                btrfs.snapshot(source, volume, read_only=False, groups=self.quotas.for_files(request.uid))
            else:
                btrfs.create(volume, self.quotas.for_files(request.uid))
        job_files.lay_out(volume, request.uid)
        return StorageResult()

    def _reserve(self, request: StorageRequest) -> None:
        path = self._path(request.directory, request.target)
        if not os.path.exists(path):
            btrfs.create(path, self.quotas.for_images(request.uid, request.size))
        os.chmod(path, 0o700)

    def _snapshot(self, request: StorageRequest) -> None:
        target = os.path.join(self._path(request.directory, request.target), SNAPSHOT)
        if not os.path.exists(target):
            btrfs.snapshot(self._path(request.source), target, groups=self.quotas.for_files(request.uid))
            # It has put the job's files on disk, so the room for the images is now known.
            self.quotas.look()

    def _remove(self, request: StorageRequest) -> None:
        for name in request.names:
            path = self._path(request.directory, name)
            self.quotas.release(path)
            # A checkpoint from before there were quotas is a plain directory.
            btrfs.delete(path if btrfs.is_subvolume(path) else os.path.join(path, SNAPSHOT), recursive=True)
            if errors := remove_tree(path).errors:
                raise NodemendError(f"cannot remove {path}: {errors[0]}")
        job_files.remove_journals(self._path(request.directory))

    def _measure(self, request: StorageRequest) -> StorageResult:
        if request.size:
            self.quotas.look_before_copy(request.uid, request.size)
        return StorageResult(sizes=[remove_tree(self._path(name), dry_run=True).bytes for name in request.names])
