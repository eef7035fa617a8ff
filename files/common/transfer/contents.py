"""What goes into an archive, and where what comes out of one goes. All of it is done as the job's user."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ....plugins.module_utils.errors import NodemendError
from .. import job_files
from ..job_files import Delivery
from .archive import Entry

STAGING = ".nodemend-fetch-"
"""Starts the name of a download that is under way."""


def inputs(path: str) -> tuple[str, list[Entry]]:
    """The directory to pack from, and its entries: all that `path` holds, or just `path` if it is a file."""
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        root, name = os.path.split(os.path.realpath(path))
        return root, [Entry.of(name, status, job_files.look(status))]
    entries: list[Entry] = []
    for name, status in job_files.walk(path):
        if len(entries) == job_files.MAX_FILES:
            raise NodemendError(f"{path} holds more than {job_files.MAX_FILES:,} files, the most that --input takes")
        if not name.startswith(STAGING):
            entries.append(Entry.of(name, status, job_files.look(status)))
    return path, entries


def note_inputs(work: str, unpacked: Iterable[Entry]) -> dict[str, list[Any]]:
    """What `results` needs to know of a job's directory before the job runs."""
    return {entry.name: [job_files.stamp(os.lstat(os.path.join(work, entry.name))), entry.was] for entry in unpacked}


def results(work: str, noted: Mapping[str, Sequence[Any]], unreadable: set[str]) -> Iterator[Entry]:
    """What the job has made or changed, and the directories. What its user cannot read is added to `unreadable`."""
    top = job_files.status_of(work)
    if top is None or not stat.S_ISDIR(top.st_mode):
        return
    os.chmod(work, 0o700)
    for name, status in job_files.walk(work, unreadable):
        stamp, was = noted.get(name, (None, None))
        directory, path = stat.S_ISDIR(status.st_mode), os.path.join(work, name)
        if directory or stamp != job_files.stamp(status):
            needed = os.R_OK | os.X_OK if directory else os.R_OK
            mode = status.st_mode | needed << 6
            if mode != status.st_mode and status.st_uid == os.geteuid():
                os.chmod(path, stat.S_IMODE(mode))
            if stat.S_ISLNK(mode) or os.access(path, needed):
                yield Entry.of(name, status, was)._replace(mode=mode)
            else:
                unreadable.add(name)


def put_in_place(staging: str, unpacked: Iterable[Entry], destination: str, job: int) -> Delivery:
    """Move results to the destination, through no link, and over nothing but the inputs as they were sent."""
    moved, count, beside = {"": destination}, 0, []
    for entry in unpacked:
        parent, _, last = entry.name.rpartition("/")
        source, wanted = os.path.join(staging, entry.name), os.path.join(moved[parent], last)
        target, there = wanted, job_files.status_of(wanted)
        if stat.S_ISDIR(entry.mode):
            while there and not stat.S_ISDIR(there.st_mode):
                target = f"{wanted}.job-{job}" if target == wanted else f"{target}+"
                there = job_files.status_of(target)
            if not there:
                os.mkdir(target, entry.mode & 0o777 | 0o700)
            moved[entry.name] = target
        else:
            status = os.lstat(source)
            if there and job_files.same(source, status, target, there):
                continue
            if there and (stat.S_ISDIR(there.st_mode) or job_files.look(there) != entry.was):
                target = job_files.free_name(f"{wanted}.job-{job}", source, status)
            _move(source, target, status, job)
            count += 1
        if target != wanted:
            beside.append(target)
    return Delivery(count, beside)


def _move(source: str, target: str, status: os.stat_result, job: int) -> None:
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with job_files.drafts([job_files.Copy(source, target, status)], job) as (draft,):
            os.replace(draft, target)
