"""Which checkpoint a job goes on from, and as what job. Pure."""

from dataclasses import replace

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.checkpoints import CheckpointSpec
from ....plugins.module_utils.messages.jobs import JobSpec
from ..jobs.verdict import Verdict
from .ledger import Checkpoint, Ledger

RESTORE_TRIES = 3
RESTART_WINDOW = 120
"""A restart command that fails within this many seconds is taken to have found no usable restart files."""
PROBATION = 10
_WHEN = ("dependencies", "any_dependency", "singleton", "begin", "deadline", "after_results")


def continuation(old: JobSpec, new: JobSpec) -> JobSpec:
    """The old job's command, files and shape, with the new submission's word on when and where it runs."""
    was, wish = old.checkpoint, new.checkpoint
    assert was and wish
    if new.command or new.script is not None or new.array or wish.input or wish.writable or wish.shared:
        raise Refused(400, "with --from-checkpoint the job keeps its command and its files, so name none")
    if wish.engine not in (None, was.engine):
        raise Refused(400, f"job {wish.from_job} was checkpointed with {was.engine}, not {wish.engine}")
    for name in ("nodes", "tasks_per_node"):
        if getattr(new, name) not in (1, getattr(old, name)):
            raise Refused(400, f"job {wish.from_job} can go on only as {old.nodes} nodes of {old.tasks_per_node} tasks")
    kept = ("name", "time_limit", "priority", "queue", "exclude", "labels", "memory", "mail", "mail_to", "retries")
    interval, limit = (
        wish if wish.every or wish.auto_interval else was,
        wish if wish.at_limit or wish.continue_at_limit else was,
    )
    return replace(
        old,
        **{name: getattr(new, name) or getattr(old, name) for name in kept},
        nodelist=new.nodelist,
        slurm_job=new.slurm_job,
        **{name: getattr(new, name) for name in _WHEN},
        queues=new.queues or ([] if new.queue else old.queues),
        array=[],
        array_limit=None,
        spread=False,
        checkpoint=replace(
            was,
            from_job=wish.from_job,
            every=interval.every,
            auto_interval=interval.auto_interval,
            at_limit=limit.at_limit,
            continue_at_limit=limit.continue_at_limit,
            connect=list(dict.fromkeys(was.connect + wish.connect)),
            **{name: getattr(wish, name) or getattr(was, name) for name in ("restart", "signal")},
        ),
    )


def restart_failed(wish: CheckpointSpec, ledger: Ledger, exit_code: int | None, now: float) -> bool:
    """For engines that restart by a command: whether this exit says that the checkpoint was of no use."""
    soon = now - ledger.running_since < RESTART_WINDOW
    latest = ledger.restoring and ledger.restoring.path == ledger.checkpoints[-1].path
    return bool(wish.engine != "criu" and exit_code and latest and soon)


def on_probation(wish: CheckpointSpec, ledger: Ledger, now: float) -> bool:
    """A restart command that is about to fail must not have the good snapshots replaced first."""
    return bool(wish.engine != "criu" and ledger.restoring and now - ledger.running_since < PROBATION)


def after_bad_restore(
    wish: CheckpointSpec, ledger: Ledger, kind: str, reason: str
) -> tuple[list[Checkpoint], Verdict | None]:
    """The checkpoints that are left, and what follows. No verdict means that the checkpoint deserves another try."""
    assert ledger.restoring
    bad, kept = ledger.restoring, ledger.checkpoints
    before = [each for each in kept if each.number < bad.number]
    said = f"checkpoint {bad.number} cannot be used: {reason}"
    if kind == "unrestorable":
        kept = [replace(each, failed_restores=each.failed_restores + (each.path == bad.path)) for each in kept]
        if all(each.failed_restores < RESTORE_TRIES for each in kept):
            return kept, None
    # A job's very first snapshot may be from before its first restart file.
    if not before and (kind == "unrestorable" or wish.from_job or (kind == "restart" and bad.number > 1)):
        # The cause may lie with the nodes or the restart command, so a person decides, and the checkpoint stays.
        return kept, Verdict("failed", said)
    following = f"it goes on from checkpoint {before[-1].number}" if before else "it starts from the beginning"
    return before, Verdict("pending", f"{said}; {following}")
