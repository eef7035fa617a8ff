"""Finds the job that a call of `nodemend run` made in an earlier run of its script.

A key names a command, and counts the calls of it so far. That count is not enough: a script may skip what is done, or
start its calls together. So they are told apart by whatever they have differed in before.
"""

from ....plugins.module_utils.messages.jobs import LIVE_STATES
from ...common.messages.slurm import CALLS_DIFFER_IN, RunRequest
from ..jobs.archive import Archive
from ..jobs.records import Job


def key_of(request: RunRequest) -> str:
    """The key under which the call's job is stored for this run of the script."""
    return f"{request.key}@{request.restarts}" if request.restarts else request.key


def claim_job(archive: Archive, request: RunRequest) -> list[str]:
    """Store the call's earlier job, if it has one, under its present key. Returns what its user should be told."""
    if not request.restarts or archive.submitted_as(request.user, key_of(request)):
        return []
    keys = archive.keyed(request.user, request.key.rstrip("0123456789"))
    found = {key: archive.get(number, whole=True) for key, number in keys.items()}
    jobs = {key: job for key, job in found.items() if job and job.spec.slurm_job == request.spec.slurm_job}
    free = {key: job for key, job in jobs.items() if _run_of(key) < request.restarts}
    # A job that goes on from another has that one's variables.
    marks = (job.spec.environment.get(CALLS_DIFFER_IN, "") for job in jobs.values() if not job.wish.from_job)
    names = sorted({name for mark in marks for name in mark.split("=") if name})

    def differences(job: Job) -> list[str]:
        return [name for name in names if job.spec.environment.get(name) != request.spec.environment.get(name)]

    def is_same(key: str, job: Job) -> bool:
        told_apart = CALLS_DIFFER_IN in job.spec.environment and not job.wish.from_job
        return not differences(job) if told_apart else key.partition("@")[0] == request.key

    if same := [job.id for key, job in free.items() if is_same(key, job)]:
        archive.change_key(min(same), key_of(request))
        return []
    unfinished = (job for job in free.values() if job.record.ended is None and differences(job))
    notes = (f"it does not go on from job {job.id}, which had another {differences(job)[0]}" for job in unfinished)
    return list(notes)[:1] or _other_commands(archive, request, set(keys))


def _other_commands(archive: Archive, request: RunRequest, alike: set[str]) -> list[str]:
    """A date among its arguments makes a call a new one in each run of the script."""
    for key, number in archive.keyed(request.user, f"slurm-{request.spec.slurm_job}-").items():
        if key not in alike and _run_of(key) < (request.restarts or 0) and archive.state(number) in LIVE_STATES:
            return [f"it does not go on from job {number}, which had other arguments or another directory"]
    return []


def _run_of(key: str) -> int:
    count = key.rpartition("@")[2]
    return int(count) if "@" in key and count.isdecimal() else 0
