"""Brings back the files of a checkpointed job that could not return them itself."""

from __future__ import annotations

import os
from typing import Any

from ...plugins.module_utils.client import Client
from ...plugins.module_utils.errors import NodemendError, explain
from ..common import job_files
from ..common.delivery.deliver import Delivery


def fetch(client: Client, job: dict[str, Any], destination: str | None) -> Delivery:
    """Copy what the job changed into `destination`, by default the directory that it was submitted from."""
    if job["ended"] is None:
        raise NodemendError(f"job {job['id']} has not ended; its files can be read in {job['directory']}")
    if not destination and not os.path.isdir(job["submit_directory"]):
        raise NodemendError(f"there is no directory {job['submit_directory']} here; say with --to where the files go")
    try:
        # Root would follow the user's links with root's rights, and leave files that they cannot change.
        if not _is_ours(os.path.join(job["volume"], job_files.WORK)):
            raise NodemendError(f"only {job['user']} can fetch the files of job {job['id']}")
        delivery = job_files.deliver(job["volume"], job["submit_directory"], job["id"], destination)
    except OSError as error:
        raise NodemendError(f"cannot fetch the files of job {job['id']}: {explain(error)}") from None
    client.post(f"/v1/jobs/{job['id']}/fetched")
    return delivery


def _is_ours(path: str) -> bool:
    try:
        return os.stat(path).st_uid == os.geteuid()
    except PermissionError:
        return False
