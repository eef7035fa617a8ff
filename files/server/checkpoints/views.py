"""What users see of a checkpointed job, beyond what they see of any."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ....plugins.module_utils.messages.space import Space
from ....plugins.module_utils.units import format_size
from ...common import job_files
from ..clock import Clock
from ..jobs.records import Job
from ..jobs.table import Jobs
from ..nodes.table import Nodes
from .file_server import FileServer
from .ledger import Ledger, Ledgers
from .recovery import RESTORE_TRIES
from .resumption import Resumption
from .rounds import movable

_STAYS = "it stays on a node that it should leave: with no --checkpoint-signal, a move would lose its latest work"


@dataclass
class CheckpointViews:
    clock: Clock
    nodes: Nodes
    jobs: Jobs
    ledgers: Ledgers
    file_server: FileServer
    resumption: Resumption

    def describe(self, job: Job) -> dict[str, Any]:
        """Fields to add to, or replace in, the job's view, also after its end."""
        ledger, root = self.ledgers.find(job.id), self.file_server.root
        danger, choice = self.danger(ledger), ledger and ledger.choice
        view: dict[str, Any] = {
            "protected": not danger,
            "unprotected": danger if danger and job.record.started and not job.record.ended else None,
            "checkpoint_interval": choice.interval if choice else job.wish.every,
            "auto_interval": vars(choice) if choice else {} if job.wish.auto_interval else None,
            "continue_at_limit": job.wish.continue_at_limit,
            "connect": job.wish.connect,
            "engine": job.wish.engine,
            "submit_directory": job.spec.directory,
            "volume": None,
            "checkpointing": None,
            "connection_error": None,
            "checkpoint_error": (ledger and ledger.failure) or None,
        }
        if not ledger:
            return view
        if job.record.current and not movable(job):
            hosts = list(filter(None, map(self.nodes.hosts.get, job.record.nodes)))
            if (ledger.leave or any(node.faults for node in hosts)) and not any(node.record.silent for node in hosts):
                view["reason"] = _STAYS
        if ledger.refused:
            view["connection_error"] = self.resumption.explain_refusals(job, ledger.refused)
        if now := ledger.round:
            answers = [node.round for node in job.attempt.progress.values()]
            size, since = (
                sum(each.size for each in answers if each and each.name == now.name),
                self.clock.date(now.began),
            )
            # What a node reads twice counts twice.
            copied = min(now.copied, size)
            view["checkpointing"] = {"step": now.step or "prepare", "since": since, "size": size, "copied": copied}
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
            view["reason"] = "; ".join(filter(None, (job.record.reason, *_advice(job, ledger, self.file_server.space))))
        if ledger.results and not ledger.purged:
            view["volume"] = os.path.join(root, ledger.results)
            if not ledger.returned:
                view["directory"] = os.path.join(view["volume"], job_files.WORK)
                for stream, path in (("output", job.output_file), ("error", job.error_file)):
                    if path and os.path.normpath(path).startswith(f"{os.path.normpath(job.spec.directory)}/"):
                        view[stream] = os.path.join(view["directory"], os.path.relpath(path, job.spec.directory))
        return view

    def danger(self, ledger: Ledger | None) -> str:
        """Why the job is not protected; empty if it is."""
        if ledger and ledger.failure:
            return f"its last checkpoint failed: {ledger.failure}"
        if ledger and self._is_stranded(ledger):
            return "too few nodes can restore its checkpoint"
        kept = self.ledgers.existing(ledger) if ledger and not ledger.purged else []
        if any(each.failed_restores < RESTORE_TRIES for each in kept):
            return ""
        return "none of its checkpoints is usable" if ledger and ledger.taken else "it has no checkpoint yet"

    def _is_stranded(self, ledger: Ledger) -> bool:
        job = self.jobs.live.get(ledger.job)
        if not (job and ledger.mismatches) or job.record.current:
            return False
        return sum(not self.resumption.objection(job, node.name) for node in self.nodes) < job.spec.nodes


def _advice(job: Job, ledger: Ledger, space: Space | None) -> Iterator[str]:
    if job.record.state == "timeout" and job.wish.continue_at_limit:
        cause = ledger.failure or "the limit had passed before it was restored"
        yield f"it does not go on, since this turn left no checkpoint: {cause}"
    if job.record.state == "failed" and space and space.room(ledger.uid) <= 0:
        quota = format_size(space.quota_of(ledger.uid))
        yield f"your quota of {quota} in the job storage is used up; see `nodemend usage`"
    if ledger.results and not ledger.returned:
        yield f"`nodemend fetch {job.id}` brings its files back"
    if job.record.state == "timeout" and ledger.checkpoints:
        yield f"`nodemend submit --from-checkpoint {job.id}` goes on from checkpoint {ledger.checkpoints[-1].number}"
