"""The routes for checkpoints and the job storage."""

from __future__ import annotations

import asyncio
import os
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.messages.checkpoints import Chore, ChoreResult
from ..api import Call, route
from ..checkpoints.guardian import CheckpointGuardian
from ..checkpoints.ledger import Ledger
from ..checkpoints.settings import Settings
from ..cluster import Cluster
from ..queue.model import Job
from .jobs import Wait, named_job
from .nodes import Selection

SECTIONS = {"checkpoints": Settings}
MEASURE_FOR = 10


@dataclass
class Since(Wait):
    """`since` is what the request for the checkpoint returned."""

    since: float = field(default=0, metadata={"ge": 0})


@dataclass
class Change(Message):
    """With `check`, the answer is the same and nothing is done."""

    check: bool = False


@dataclass
class Purge(Change):
    """`force` removes also results that have not come back."""

    force: bool = False


def setup(cluster: Cluster) -> None:
    cluster.jobs.guardian = CheckpointGuardian(cluster, cluster.config.sections["checkpoints"])
    cluster.attach(cluster.jobs.guardian)


def _guardian(call: Call) -> CheckpointGuardian:
    return call.cluster.part(CheckpointGuardian)


def _checkpointed(call: Call) -> Job:
    job = named_job(call)
    if not job.spec.checkpoint:
        raise Refused(409, f"job {job.id} was submitted without checkpoints; --checkpoint-every and its like give them")
    return job


def _ended(call: Call) -> tuple[Job, Ledger | None]:
    job = _checkpointed(call)
    if job.id in call.cluster.jobs.live:
        raise Refused(409, f"job {job.id} has not ended")
    return job, _guardian(call).ledgers.find(job.id)


@route("POST", "/v1/jobs/{job}/checkpoint", "user")
async def checkpoint(call: Call, body: Change) -> dict[str, float]:
    """Ask for a checkpoint of a running job."""
    job = _checkpointed(call)
    if not job.record.current:
        raise Refused(409, f"job {job.id} is not running, but {job.record.state}")
    return {"since": 0 if body.check else _guardian(call).request(job)}


@route("GET", "/v1/jobs/{job}/checkpoint", "user")
async def checkpoint_outcome(call: Call, query: Since) -> dict[str, Any]:
    """Follow a checkpoint that was asked for. It ends with `checkpoint` or `error`, and until then has `progress`."""
    guardian, job = _guardian(call), _checkpointed(call)

    def outcome() -> dict[str, Any]:
        view, ledger = guardian.describe(job), guardian.ledgers.find(job.id)
        taken = next((each for each in view.get("checkpoints", ()) if each["time"] >= query.since), None)
        error = None
        if not taken and ledger and ledger.failure and ledger.failed_at >= query.since:
            error = ledger.failure
        elif not taken and not (ledger and ledger.requested):
            error = "the job stopped running before the checkpoint was complete"
        return {"checkpoint": taken, "error": error, "progress": view["checkpointing"]}

    now = outcome()
    if not now["checkpoint"] and not now["error"]:
        await call.cluster.jobs.waiters.wait(("checkpoint", job.id), query.wait)
    return outcome()


@route("POST", "/v1/jobs/{job}/fetched", "user")
async def fetched(call: Call) -> None:
    """Say that the results of a checkpointed job have been copied back."""
    job, ledger = _ended(call)
    if ledger and not ledger.returned:
        _guardian(call).note_returned(job, ledger)


@route("POST", "/v1/jobs/{job}/purge", "user")
async def purge(call: Call, body: Purge) -> dict[str, bool]:
    """Remove the checkpoints and files of a job that has ended."""
    job, ledger = _ended(call)
    if not ledger or ledger.purged:
        return {"changed": False}
    if not ledger.returned and not body.force:
        raise Refused(
            409, f"the results of job {job.id} have not come back; `nodemend fetch {job.id}` first, or --force"
        )
    _guardian(call).keeper.purge(ledger, check=body.check)
    return {"changed": True}


@route("GET", "/v1/storage", "user")
async def storage(call: Call) -> dict[str, Any]:
    """Say where the job storage is, and how much a job may copy into it."""
    guardian = _guardian(call)
    return {"root": guardian.file_server.root or None, "max_copy": guardian.settings.max_copy}


@route("GET", "/v1/storage/usage", "user")
async def usage(call: Call) -> list[dict[str, Any]]:
    """List what your jobs hold in the job storage; operators see everyone's. `files` is null if it took too long."""
    guardian, caller = _guardian(call), call.caller
    everyone = caller.operator
    ledgers = (
        guardian.ledgers.select("occupied")
        if everyone
        else guardian.ledgers.select("occupied AND user = ?", caller.name)
    )
    ledgers = [ledger for ledger in ledgers if not ledger.purged]
    sizes = await _measure(guardian, [ledger for ledger in ledgers if ledger.results])
    states = {
        row["id"]: row["state"]
        for row in call.cluster.store.query(
            "SELECT id, state FROM jobs WHERE id IN (SELECT value FROM json_each(?))",
            (str([each.job for each in ledgers]),),
        )
    }
    return [
        {
            "job": ledger.job,
            "user": ledger.user,
            "state": states.get(ledger.job),
            "directory": os.path.join(guardian.file_server.root, ledger.directory),
            "files": sizes.get(ledger.job) if ledger.results else 0,
            "checkpoints": len(own := [each for each in ledger.checkpoints if each.path in ledger.paths]),
            "images": sum(image.stored for each in own for image in each.images),
            "returned": ledger.returned,
            "expires": ledger.expires,
        }
        for ledger in ledgers
    ]


async def _measure(guardian: CheckpointGuardian, ledgers: list[Ledger]) -> dict[int, int]:
    if not ledgers or guardian.file_server.trouble:
        return {}
    answer: asyncio.Future[ChoreResult] = asyncio.get_running_loop().create_future()
    # In no job's directory, so that it delays no job's snapshot.
    key = guardian.file_server.ask(Chore("measure", "", names=[each.results for each in ledgers]), answer.set_result)
    try:
        await asyncio.wait([answer], timeout=MEASURE_FOR)
    finally:
        guardian.file_server.withdraw(key)
    return dict(zip((each.job for each in ledgers), answer.result().sizes, strict=False)) if answer.done() else {}


@route("POST", "/v1/nodes/migrate", "operator")
async def migrate(call: Call, body: Selection) -> dict[str, list[int]]:
    """Move the checkpointed jobs off drained nodes. The others stay."""
    jobs, nodes = call.cluster.jobs, call.cluster.nodes.named(body.nodes)
    if undrained := [node.name for node in nodes if not node.record.drain]:
        raise Refused(409, f"{undrained[0]} is not drained, so its jobs could come straight back")
    found = {job: node for node in nodes for job in jobs.on(node)}
    for job, node in found.items():
        if job.spec.checkpoint and job.record.current:
            _guardian(call).migrate(job, f"moving off {node.name}, which {call.caller.name} drained")
    return {
        "moving": sorted(job.id for job in found if job.spec.checkpoint),
        "staying": sorted(job.id for job in found if not job.spec.checkpoint),
    }
