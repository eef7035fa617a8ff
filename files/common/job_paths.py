"""Output file names with Slurm's patterns."""

from __future__ import annotations

import os
import re

from ...plugins.module_utils.messages.jobs import JobSpec

NO_INDEX = 4294967294


def output_path(
    pattern: str, spec: JobSpec, job: int, user: str, node: str, array: int | None, index: int | None
) -> str:
    """The file that a pattern such as `%x-%j.out` names, from the job's directory. `%4a` pads with zeros."""
    numbers = {"j": job, "J": job, "A": array or job, "a": NO_INDEX if index is None else index, "n": 0, "t": 0}
    words = {"x": spec.name, "u": user, "N": node, "s": "batch", "%": "%"}

    def fill(match: re.Match[str]) -> str:
        if match[2] in numbers:
            return str(numbers[match[2]]).zfill(min(int(match[1] or 0), 10))
        return words.get(match[2], match[0])

    return os.path.join(spec.directory, re.sub(r"%(\d{0,4})(.)", fill, pattern))
