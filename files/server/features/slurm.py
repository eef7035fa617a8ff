"""For nodes that Slurm schedules: says when they are to be closed, and runs checkpointed jobs where Slurm says."""

from __future__ import annotations

import os

from ....plugins.module_utils.errors import Refused
from ...common import job_files
from ...common.messages.slurm import RunRequest, RunState
from ..api import Call, route
from ..checkpoints.guardian import CheckpointGuardian
from ..cluster import Cluster
from ..credentials import Caller
from ..nodes import Node, Nodes
from ..queue.model import Ending, Job
from ..queue.resources import Share


def setup(cluster: Cluster) -> None:
    nodes = cluster.nodes
    nodes.on_change.add(lambda node: _tell(nodes, node))
    for node in nodes:
        _tell(nodes, node)


def _tell(nodes: Nodes, node: Node) -> None:
    record = node.record
    if _is_slurms(node):
        drains = [f"drained by {record.drain.by}: {record.drain.reason}"] if record.drain else []
        notice = {"closed": "; ".join([*drains, *record.holds.values()])}
        if node.notices.get("slurm") != notice:
            nodes.notify(node, "slurm", notice)


def _is_slurms(node: Node) -> bool:
    return node.record.status is not None and node.record.status.capacity.scheduler == "slurm"


@route("POST", "/v1/agent/slurm-run", "compute")
async def slurm_run(call: Call, body: RunRequest) -> RunState:
    """Start, go on with, suspend or cancel a checkpointed job that runs inside one of Slurm's, on the calling node."""
    jobs, node, spec = call.cluster.jobs, call.node, body.spec
    if not _is_slurms(node) or not spec.slurm_job or not spec.checkpoint or spec.nodes > 1 or spec.array:
        raise Refused(400, "this is for a checkpointed job on one of Slurm's nodes")
    user, guardian = Caller(body.user, uid=body.uid), call.cluster.part(CheckpointGuardian)
    if body.want != "run" and not jobs.archive.submitted_as(user.name, body.key):
        return RunState(state="cancelled")
    job = jobs.find(jobs.submit(spec, user, body.key)[0], user)
    if job.spec.slurm_job != spec.slurm_job:
        raise Refused(409, f"the key belongs to job {job.id}, which is not part of Slurm's job {spec.slurm_job}")

    objection = obstacle = ""
    if body.want == "cancel":
        jobs.cancel(job, f"Slurm's job {spec.slurm_job} has ended")
    elif body.want == "suspend" and job in jobs.on(node):
        _suspend(call.cluster, job)
    elif body.want == "run" and job.id in jobs.live and not job.record.current:
        objection = node.reason if node.state != "ready" else guardian.objects_to(job, node) or ""
        obstacle = objection or guardian.waits_for(job) or ""
        if not obstacle:
            jobs.attempts.begin(job, {node.name: Share(body.cpus, [], job.spec.memory)})

    record, ledger = job.record, guardian.ledgers.find(job.id)
    state = RunState(job.id, record.state, obstacle or jobs.reason(job), record.exit_code, job in jobs.on(node))
    state.objection = objection
    if ledger:
        state.advanced = bool(ledger.checkpoints) and ledger.checkpoints[-1].attempt == record.last_run
        running = state.here and ledger.running_since
        if ledger.results and (running or job.id not in jobs.live):
            state.output = os.path.join(guardian.file_server.root, ledger.results, job_files.OUTPUT)
    if record.current and not state.here:
        state.reason = state.reason or f"waiting for it to leave {record.nodes[0]}"
    return state


def _suspend(cluster: Cluster, job: Job) -> None:
    """The node is Slurm's again, so a job that cannot be saved now falls back on its last checkpoint."""
    guardian, reason = cluster.part(CheckpointGuardian), f"Slurm's job {job.spec.slurm_job} left the node"
    if guardian.can_suspend(job):
        guardian.suspend(job, reason)
    elif not guardian.ledgers.of(job).delivering:
        cluster.jobs.attempts.stop(job, Ending("stopped", reason=reason))
