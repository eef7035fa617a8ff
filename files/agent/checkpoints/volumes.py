"""The job storage, as the file server changes it.

ROOT/JOB-TIME/attempt-N          a subvolume: what that attempt reads and writes
ROOT/JOB-TIME/checkpoint-N       a subvolume, root's alone: `files`, a read-only snapshot, each node's image, and the
                                 link `packs`
ROOT/JOB-TIME/images             a subvolume, root's alone, with a directory of packs for each checkpoint; hard links
                                 could not join those in subvolumes of their own
ROOT/JOB-TIME/journal            the user's: what deliveries of the job's results have done
ROOT/JOB-TIME/claims             the user's: which real files follow the job's output
ROOT/array-JOB-TIME              the user's: which files the tasks of an array have begun

Without BTRFS, each of those subvolumes is a plain directory.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time

from ....plugins.module_utils import btrfs
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import PACKS, SNAPSHOT, StorageRequest, StorageResult
from ....plugins.module_utils.recovery.remove import remove_tree
from ...common import job_files
from . import plain_directories, site_directory
from .quotas import Quotas
from .task import as_error

_JOB = r"\d+-\d{8}T\d{6}"
_PART = r"(attempt|checkpoint)-\d+"
_IMAGES = "images"
_REMEMBERED = 100


class Volumes:
    def __init__(self, root: str, quotas: Quotas, site: str = "") -> None:
        """`site` is the directory for new checkpoints' packs, if they are not to lie in the job storage."""
        self.root, self.quotas, self._site = root, quotas, site
        self._kind = btrfs if quotas.subvolumes else plain_directories
        self._arrays: dict[tuple[int, int], list[str]] = {}
        """The subvolumes of each array's tasks, oldest first."""
        self._arrays_lock = threading.Lock()

    def problem(self) -> str:
        """Why no request can be done."""
        if self.quotas.subvolumes:
            return "" if btrfs.is_btrfs(self.root) else f"{self.root} is not on BTRFS; is it mounted?"
        try:
            site_directory.vet(self.root, plain_directories.MARKER, 0o755)
        except (NodemendError, OSError) as error:
            return str(as_error(error))
        return ""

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
        """A subvolume: empty, as a checkpoint has it, or with the copy that another task of its array has."""
        directory, volume = self._path(request.directory), self._path(request.directory, request.target)
        os.makedirs(directory, exist_ok=True)
        os.chmod(directory, 0o711)
        if not os.path.exists(volume):
            if request.source:
                source, packs = (os.path.join(self._path(request.source), name) for name in (SNAPSHOT, PACKS))
                if not os.path.lexists(source):
                    return StorageResult(f"the snapshot {source} is missing", source_missing=True)
                site = site_directory.of(packs, request.source)
                if os.path.islink(packs) and not os.path.exists(packs) and (not site or site_directory.is_there(site)):
                    return StorageResult(f"{os.path.realpath(packs)} is missing", source_missing=True)
                self._kind.snapshot(source, volume, read_only=False, groups=self.quotas.for_files(request.uid))
            elif request.array and self.quotas.subvolumes:
                while not self._share_copy(request, volume):
                    time.sleep(0.1)
            else:
                self._kind.create(volume, self.quotas.for_files(request.uid))
        # Also when the request is repeated, since the agent may have died in between.
        for name in (job_files.OUTPUT, job_files.STATE, job_files.OUTSIDE) if request.array else ():
            if os.path.exists(self._unready(volume)):
                remove_tree(os.path.join(volume, name))
        job_files.lay_out(volume, request.uid)
        remove_tree(self._unready(volume))
        return StorageResult()

    def _share_copy(self, request: StorageRequest, volume: str) -> bool:
        """False while another task is making the copy. The node undoes what that one has done to it since."""
        with self._arrays_lock:
            self._arrays = {key: paths for key, paths in self._arrays.items() if any(map(os.path.exists, paths[::-1]))}
            known = self._arrays.get(key := (request.uid, request.array), [])
            others = (path for path in reversed(known) if os.path.dirname(path) != os.path.dirname(volume))
            groups, awaited = self.quotas.for_files(request.uid), False
            for other in others:
                with contextlib.suppress(FileNotFoundError):
                    if awaited := not os.path.getsize(os.path.join(other, job_files.RECORD)):
                        break
                    os.makedirs(self._unready(volume), exist_ok=True)
                    btrfs.snapshot(other, volume, read_only=False, skip_nested=True, groups=groups)
                    break
            if not (awaited or os.path.exists(volume)):
                btrfs.create(volume, groups)
                job_files.lay_out(volume, request.uid)
            self._arrays[key] = known if awaited else [*known[-_REMEMBERED:], volume]
            return not awaited

    @staticmethod
    def _unready(volume: str) -> str:
        """Is there while a snapshot still holds another task's output."""
        return f"{volume}.unready"

    def _reserve(self, request: StorageRequest) -> None:
        path, images = self._path(request.directory, request.target), self._images(request)
        name, link = f"{request.directory}/{request.target}", os.path.join(path, PACKS)
        if self._site:
            site_directory.vet(self._site)
        groups = self.quotas.for_images(request.uid, 0 if self._site else request.size)
        for each in (path,) if self._site else (path, images):
            if not os.path.exists(each):
                self._kind.create(each, groups)
            os.chmod(each, 0o700)
        # The link comes first, since a removal goes by it.
        with contextlib.suppress(FileExistsError):
            os.symlink(os.path.join(self._site, name) if self._site else f"../{_IMAGES}/{request.target}", link)
        if self._site:
            site_directory.make(self._site, name)
        else:
            # It may be older than the quotas.
            self.quotas.include(images, groups)
            os.makedirs(os.path.join(images, request.target), 0o700, exist_ok=True)

    def _images(self, request: StorageRequest) -> str:
        return os.path.join(self._path(request.directory), _IMAGES)

    def _snapshot(self, request: StorageRequest) -> None:
        target = os.path.join(self._path(request.directory, request.target), SNAPSHOT)
        if not os.path.exists(target):
            self._kind.snapshot(self._path(request.source), target, groups=self.quotas.for_files(request.uid))
            # It has put the job's files on disk, so the room for the images is now known.
            self.quotas.look()

    def _remove(self, request: StorageRequest) -> None:
        images = self._images(request)
        for name in request.names:
            path = self._path(request.directory, name)
            if site := site_directory.of(os.path.join(path, PACKS), f"{request.directory}/{name}"):
                site_directory.remove(site, f"{request.directory}/{name}")
            self.quotas.release(path)
            remove_tree(self._unready(path))
            # A checkpoint from before there were quotas is a plain directory.
            for each in filter(btrfs.is_subvolume, (path, os.path.join(path, SNAPSHOT))):
                btrfs.delete(each, recursive=True)
            for each in (path, plain_directories.draft_of(path), os.path.join(images, name)):
                if errors := remove_tree(each).errors:
                    raise NodemendError(f"cannot remove {each}: {errors[0]}")
        if os.path.exists(images) and not os.listdir(images):
            (btrfs.delete if btrfs.is_subvolume(images) else os.rmdir)(images)
        job_files.remove_journals(self._path(request.directory))

    def _measure(self, request: StorageRequest) -> StorageResult:
        if request.size:
            self.quotas.look_before_copy(request.uid, request.size)
        return StorageResult(sizes=[remove_tree(self._path(name), dry_run=True).bytes for name in request.names])
