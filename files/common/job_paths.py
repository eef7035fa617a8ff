"""Output file names with Slurm's patterns."""

from __future__ import annotations

import os

from ...plugins.module_utils.messages.jobs import JobSpec
from .slurm.filenames import Names, fill


def output_path(
    pattern: str, spec: JobSpec, job: int, user: str, node: str, array: int | None, index: int | None
) -> str:
    """The file that a pattern such as `%x-%j.out` names, from the job's directory."""
    return os.path.join(spec.directory, fill(pattern, Names(job, spec.name, user, node, array, index)))
