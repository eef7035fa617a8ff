"""Uploads a job's inputs, and fetches the results of a job that ran on a copy of them."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...plugins.module_utils.client import Client
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.messages.jobs import LIVE_STATES
from ...plugins.module_utils.text import some
from ..common.delivery.deliver import Delivery
from ..common.transfer import archive, contents
from ..common.transfer.wire import Download, Line, upload
from . import show
from .server import WHILE_WAITING, connect


class Fetched(NamedTuple):
    delivery: Delivery
    problems: list[str]
    """Why some results did not come. The user has been told of these, and of the delivery's notes."""


def upload_inputs(client: Client, path: str) -> str:
    """Returns the checksum by which a job names them."""
    with _plainly("cannot read"):
        root, entries = contents.inputs(path)
        client.get("/v1/upload-limit", size=sum(entry.size for entry in entries))
        if outside := [entry.name for entry in entries if stat.S_ISLNK(entry.mode) and _leaves(root, entry.name)]:
            show.note(f"links are sent as links, and these lead out of {path}: {some(outside)}")
        return upload(_line(), "/v1/inputs", lambda: archive.pack(root, entries))


def fetch_results(client: Client, job: str | int, destination: str) -> Fetched:
    """Fetch what a job, or each ended task of an array, made."""
    delivery, line, submission = Delivery(), _line(), client.get(f"/v1/jobs/{job}")
    sent = contents.Sent(submission["directory"], int(submission["submitted"] * 1e9))
    live, missing = [], []
    for task in _tasks(client, job):
        if task["state"] in LIVE_STATES:
            live.append(str(task["job"]))
            continue
        own = Delivery()
        for result in task["results"]:
            own.add(_download(line, result, destination, sent))
        delivery.add(own)
        missing += [f"job {task['job']} on {node}" for node in task["missing"]]
        client.post(f"/v1/jobs/{task['job']}/results/release", {"conflicts": own.notes()})
    problems = [f"not yet ended: job {some(live)}"] if live else []
    if missing:
        problems.append(f"no results of {some(missing)}: they were discarded, expired after a fetch, or never arrived")
    for note in (*delivery.notes(), *problems):
        show.note(note)
    return Fetched(delivery, problems)


def discard_results(client: Client, job: str) -> None:
    """Have the server delete the results of a job, or of each task of an array."""
    for task in _tasks(client, job):
        client.post(f"/v1/jobs/{task['job']}/results/release", {"discard": True})


def _tasks(client: Client, job: str | int) -> Iterator[dict[str, Any]]:
    start = 0
    while page := client.get(f"/v1/jobs/{job}/results", start=start):
        yield from page
        start = page[-1]["job"] + 1


def _download(line: Line, result: dict[str, Any], destination: str, sent: contents.Sent) -> Delivery:
    """The archive is checked whole before any of its files is put in place. Run again, it goes on where it stopped."""
    source = Download(line, f"/v1/jobs/{result['job']}/results/{result['sha256']}", result["sha256"])

    def unpack(staging: str) -> list[archive.Entry]:
        return list(archive.unpack(source, staging, source.skip))

    with _plainly("cannot write"):
        os.makedirs(destination, exist_ok=True)
        try:
            return contents.receive(unpack, result["sha256"][:32], destination, result["job"], sent)
        except archive.Damaged as error:
            raise NodemendError(f"{error}; none of them was put in place") from None


def _line() -> Line:
    return Line(connect(patience=0), WHILE_WAITING, lambda trouble: show.note(f"{trouble}; trying again"))


def _leaves(root: str, link: str) -> bool:
    target = os.path.join(os.path.dirname(link), os.readlink(os.path.join(root, link)))
    return os.path.normpath(target).partition("/")[0] in ("", "..")


@contextlib.contextmanager
def _plainly(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NodemendError(f"{what} {error.filename2 or error.filename or 'the files'}: {error.strerror}") from None
