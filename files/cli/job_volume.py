"""Brings back the files of a checkpointed job that could not return them itself."""

from __future__ import annotations

import os
from typing import Any

from ...plugins.module_utils.client import Client
from ...plugins.module_utils.errors import NodemendError
from ..common import job_files


def fetch(client: Client, job: dict[str, Any], destination: str | None) -> job_files.Delivery:
    """Copy what the job changed into `destination`, by default the directory that it was submitted from."""
    if job["ended"] is None:
        raise NodemendError(f"job {job['id']} has not ended; its files can be read in {job['directory']}")
    try:
        # Root would follow the user's links with root's rights, and leave files that they cannot change.
        if os.stat(os.path.join(job["volume"], job_files.WORK)).st_uid != os.geteuid():
            raise NodemendError(f"only {job['user']} can fetch the files of job {job['id']}")
        delivery = job_files.deliver(job["volume"], destination or job["submit_directory"], job["id"])
    except OSError as error:
        raise NodemendError(f"cannot fetch the files of job {job['id']}: {error.filename}: {error.strerror}") from None
    client.post(f"/v1/jobs/{job['id']}/fetched")
    return delivery
