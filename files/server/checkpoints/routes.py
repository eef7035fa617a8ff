"""The routes for checkpoints and the job storage."""

import os
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ..api import Call, route
from ..clock import Clock
from ..jobs.records import Job
from ..jobs.routes import Wait, named_job
from ..jobs.table import Jobs
from ..nodes.routes import Selection
from ..nodes.table import Nodes
from .cleanup import Cleanup
from .file_server import FileServer
from .ledger import Ledger, Ledgers
from .resumption import Resumption
from .rounds import Rounds, movable
from .settings import CheckpointSettings
from .views import CheckpointViews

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


@dataclass
class CheckpointRoutes:
    settings: CheckpointSettings
    clock: Clock
    nodes: Nodes
    jobs: Jobs
    ledgers: Ledgers
    file_server: FileServer
    cleanup: Cleanup
    resumption: Resumption
    rounds: Rounds
    views: CheckpointViews

    @route("POST", "/v1/jobs/{job}/checkpoint", "user")
    async def checkpoint(self, call: Call, body: Change) -> dict[str, float]:
        """Ask for a checkpoint of a running job."""
        job = self._checkpointed(call)
        if not job.record.current:
            raise Refused(409, f"job {job.id} is not running, but {job.record.state}")
        return {"since": 0 if body.check else self.rounds.request(job)}

    @route("GET", "/v1/jobs/{job}/checkpoint", "user")
    async def checkpoint_outcome(self, call: Call, query: Since) -> dict[str, Any]:
        """Follow a requested checkpoint. It ends with `checkpoint` or `error`, and until then has `progress`."""
        job = self._checkpointed(call)

        def outcome() -> dict[str, Any]:
            view, ledger = self.views.describe(job), self.ledgers.find(job.id)
            both = zip(view["checkpoints"], ledger.checkpoints, strict=True) if ledger else ()
            taken = next((shown for shown, each in both if each.began >= query.since), None)
            error = None
            if not taken and ledger and ledger.failure and ledger.failed_at >= query.since:
                error = ledger.failure
            elif not taken and not (ledger and ledger.requested):
                error = "the job stopped running before the checkpoint was complete"
            return {"checkpoint": taken, "error": error, "progress": view["checkpointing"]}

        now = outcome()
        if not now["checkpoint"] and not now["error"]:
            await self.jobs.waiters.wait(("checkpoint", job.id), query.wait)
        return outcome()

    @route("POST", "/v1/jobs/{job}/fetched", "user")
    async def fetched(self, call: Call) -> None:
        """Say that the results of a checkpointed job have been copied back."""
        job, ledger = self._ended(call)
        if ledger and not ledger.returned:
            self.resumption.note_returned(job, ledger)

    @route("POST", "/v1/jobs/{job}/purge", "user")
    async def purge(self, call: Call, body: Purge) -> dict[str, bool]:
        """Remove the checkpoints and files of a job that has ended."""
        job, ledger = self._ended(call)
        if not ledger or ledger.purged:
            return {"changed": False}
        if not ledger.returned and not body.force:
            raise Refused(
                409, f"the results of job {job.id} have not come back; `nodemend fetch {job.id}` first, or --force"
            )
        self.cleanup.purge(ledger, check=body.check)
        return {"changed": True}

    @route("GET", "/v1/storage", "user")
    async def storage(self, call: Call) -> dict[str, Any]:
        """Say where the job storage is, and how much a job of yours may copy into it."""
        most = self.file_server.largest_copy(call.caller.uid, self.settings.max_copy)
        return {"root": self.file_server.root or None, "max_copy": most}

    @route("GET", "/v1/storage/quotas", "user")
    async def quotas(self, call: Call) -> dict[str, Any]:
        """Say how full the job storage is, and your quota in it; operators see those of all who hold something."""
        space, caller = self.file_server.space, call.caller
        if not space:
            return {"size": None, "free": None, "users": []}
        users = {each.uid: each.user for each in self.ledgers.occupied(None)} if caller.operator else {}
        if not users and caller.uid is not None:
            users = {caller.uid: caller.name}
        counted = users.items() if self.file_server.holds_copies else ()
        limited = {uid: name for uid, name in counted if space.quota_of(uid) < space.size}
        rows = [
            {"user": name, "used": space.used_by(uid), "quota": space.quota_of(uid)} for uid, name in limited.items()
        ]
        return {"size": space.size, "free": space.free, "users": rows}

    @route("GET", "/v1/storage/usage", "user")
    async def usage(self, call: Call) -> list[dict[str, Any]]:
        """List what your jobs hold in the job storage; operators see all. `files` is null if it took too long."""
        ledgers = self.ledgers.occupied(None if call.caller.operator else call.caller.name)
        volumes = [ledger.results for ledger in ledgers if ledger.results]
        sizes = dict(
            zip(volumes, await self.file_server.measure(volumes, MEASURE_FOR) if volumes else (), strict=False)
        )
        return [
            {
                "job": ledger.job,
                "user": ledger.user,
                "state": self.jobs.archive.state(ledger.job),
                "protected": not self.views.danger(ledger),
                "directory": os.path.join(self.file_server.root, ledger.directory),
                "files": sizes.get(ledger.results) if ledger.results else 0,
                "checkpoints": len(own := [each for each in ledger.checkpoints if each.path in ledger.paths]),
                "images": sum(image.stored + image.shared for each in own for image in each.images),
                "returned": ledger.returned,
                "expires": ledger.expires and self.clock.date(ledger.expires),
            }
            for ledger in ledgers
        ]

    @route("POST", "/v1/nodes/migrate", "operator")
    async def migrate(self, call: Call, body: Selection) -> dict[str, list[int]]:
        """Move the checkpointed jobs off drained nodes. The others stay."""
        jobs, nodes = self.jobs, self.nodes.named(body.nodes)
        if undrained := [node.name for node in nodes if not node.record.drain]:
            raise Refused(409, f"{undrained[0]} is not drained, so its jobs could come straight back")
        found = {job: node for node in nodes for job in jobs.on(node.name)}
        for job, node in found.items():
            if job.spec.checkpoint and (drain := node.record.drain):
                self.ledgers.update(job.id, leave=f"moving off {node.name}, which {drain.by} drained: {drain.reason}")
        moving = {job.id for job in found if movable(job)}
        return {"moving": sorted(moving), "staying": sorted({job.id for job in found} - moving)}

    def _checkpointed(self, call: Call) -> Job:
        job = named_job(self.jobs, call)
        if not job.spec.checkpoint:
            raise Refused(
                409, f"job {job.id} was submitted without checkpoints; --checkpoint-every and its like give them"
            )
        return job

    def _ended(self, call: Call) -> tuple[Job, Ledger | None]:
        job = self._checkpointed(call)
        if job.id in self.jobs.live:
            raise Refused(409, f"job {job.id} has not ended")
        return job, self.ledgers.find(job.id)
