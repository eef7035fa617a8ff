"""What users see of a checkpointed job, beyond what they see of any."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from ...common import job_files
from ..queue.model import Job
from ..queue.views import output_file
from .ledger import Ledger


def describe(job: Job, ledger: Ledger | None, root: str, under_way: dict[str, Any] | None) -> dict[str, Any]:
    """`root` is the job storage's."""
    assert job.spec.checkpoint
    view: dict[str, Any] = {
        "engine": job.spec.checkpoint.engine,
        "submit_directory": job.spec.directory,
        "volume": None,
        "checkpointing": under_way,
        "checkpoint_error": (ledger and ledger.failure) or None,
    }
    if not ledger:
        return view
    view["checkpoints"] = [
        {
            **{name: getattr(each, name) for name in ("number", "time", "attempt", "pause")},
            "size": sum(image.size for image in each.images),
            "stored": sum(image.stored for image in each.images),
            "path": None if ledger.purged else os.path.join(root, each.path),
        }
        for each in ledger.checkpoints
    ]
    if job.record.ended and not ledger.purged:
        view["reason"] = "; ".join(filter(None, (job.record.reason, *_advice(job, ledger))))
    if ledger.results and not ledger.purged:
        view["volume"] = os.path.join(root, ledger.results)
        if not ledger.returned:
            view["directory"] = os.path.join(view["volume"], job_files.WORK)
            output = os.path.normpath(output_file(job) or "")
            if output.startswith(f"{os.path.normpath(job.spec.directory)}/"):
                view["output"] = os.path.join(view["directory"], os.path.relpath(output, job.spec.directory))
    return view


def _advice(job: Job, ledger: Ledger) -> Iterator[str]:
    if ledger.results and not ledger.returned:
        yield f"`nodemend fetch {job.id}` brings its files back"
    if job.record.state == "timeout" and ledger.checkpoints:
        yield f"`nodemend submit --from-checkpoint {job.id}` goes on from checkpoint {ledger.checkpoints[-1].number}"
