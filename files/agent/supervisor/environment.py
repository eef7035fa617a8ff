"""The variables that a job sees: the submitter's, and those that describe the allocation."""

from __future__ import annotations

import pwd
import time

from ...common.messages.agent import Assignment
from ...common.slurm.hostlist import fold, fold_counts
from ..launcher.programs.step_options import ASKED_GPUS, OWN_RULES

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
NO_LIMIT = 365 * 86400
"""What Slurm counts for a job's end if it has no time limit."""
# These would describe the job or the login from which this one was submitted.
_STALE = (
    *("NODEMEND_JOB_", "NODEMEND_ARRAY_", "NODEMEND_GPUS", "NODEMEND_SCRIPT", OWN_RULES),
    *("XDG_RUNTIME_DIR", "XDG_SESSION_", "DBUS_SESSION_"),
)
_FROM_SLURM = ("SLURM", "CUDA_", "ROCR_")
# Slurm's variables would send MPI launchers looking for Slurm itself.
_NO_SLURM = {f"{prefix}_MCA_{part}": "^slurm" for prefix in ("OMPI", "PRTE") for part in ("ras", "plm", "ess")}


def tasks_by_node(assignment: Assignment) -> list[int]:
    """How many tasks each node has. A script for Slurm that names no number has as many as fit in its slots."""
    if assignment.layout:
        return assignment.layout
    spec = assignment.spec
    if spec.for_slurm and "SLURM_NTASKS" not in spec.slurm_variables:
        return [max(slots // spec.cores_per_task, 1) for slots in assignment.slot_counts or [spec.slots] * spec.nodes]
    each, extra = divmod(spec.tasks or spec.nodes * spec.tasks_per_node, len(assignment.nodes))
    return [each + (rank < extra) for rank in range(len(assignment.nodes))]


def job_environment(
    assignment: Assignment, account: pwd.struct_passwd, scratch: str, node_gpus: int, confined: bool
) -> dict[str, str]:
    """The whole environment of the job's command."""
    spec, node = assignment.spec, assignment.nodes[assignment.rank]
    variables: dict[str, object] = {"PATH": DEFAULT_PATH, "HOME": account.pw_dir, "SHELL": account.pw_shell}
    stale = _STALE if spec.for_slurm and "SLURM_JOB_ID" not in spec.environment else (*_STALE, "SLURM_")
    variables.update({name: value for name, value in spec.environment.items() if not name.startswith(stale)})
    variables.update(_NO_SLURM, USER=account.pw_name, LOGNAME=account.pw_name, PWD=spec.directory, TMPDIR=scratch)
    variables.update(
        NODEMEND_JOB_ID=assignment.job,
        NODEMEND_ATTEMPT=assignment.attempt,
        NODEMEND_NODE=node,
        NODEMEND_NODES=",".join(assignment.nodes),
        NODEMEND_SCRATCH=scratch,
        SLURMD_NODENAME=node,
    )
    if not spec.slurm_job:
        variables.update({f"SLURM_{name}": value for name, value in _slurm(assignment, account).items()})
        variables.update({**spec.slurm_variables, **({"ENVIRONMENT": "BATCH"} if spec.for_slurm else {OWN_RULES: "1"})})
    if spec.for_slurm or "HOSTNAME" in variables:
        variables["HOSTNAME"] = node
    if assignment.array_index is not None:
        variables["NODEMEND_ARRAY_INDEX"] = assignment.array_index
    if node_gpus and not spec.slurm_job:
        variables["NODEMEND_GPUS"] = ",".join(map(str, assignment.gpus))
        # A driver numbers only the GPUs that it may open.
        devices = ",".join(map(str, range(len(assignment.gpus)) if confined else assignment.gpus))
        variables.update(CUDA_DEVICE_ORDER="PCI_BUS_ID", CUDA_VISIBLE_DEVICES=devices, ROCR_VISIBLE_DEVICES=devices)
        variables.update(NODEMEND_VISIBLE_GPUS=devices, **({ASKED_GPUS: spec.gpus} if spec.gpus else {}))
    if spec.slurm_job:
        # The real Slurm has described the allocation.
        variables.update({name: value for name, value in spec.environment.items() if name.startswith(_FROM_SLURM)})
    return {name: str(value) for name, value in variables.items()}


def _slurm(assignment: Assignment, account: pwd.struct_passwd) -> dict[str, object]:
    """What the job got. The spec has those that say what it asked for."""
    spec, tasks, now = assignment.spec, tasks_by_node(assignment), int(time.time())
    # A node with fewer tasks than the others holds as many slots, but only the tasks' own are told of.
    by_tasks = spec.slots == spec.tasks_per_node * spec.cores_per_task and not spec.overcommit
    slots = assignment.slot_counts or [count * spec.cores_per_task if by_tasks else spec.slots for count in tasks]
    variables: dict[str, object] = {
        **dict.fromkeys(("JOB_ID", "JOBID"), assignment.job),
        **dict.fromkeys(("JOB_NODELIST", "NODELIST"), fold(assignment.nodes)),
        **dict.fromkeys(("JOB_NUM_NODES", "NNODES"), len(tasks)),
        **dict.fromkeys(("PROCID", "LOCALID", "GTIDS", "PRIO_PROCESS", "OOM_KILL_STEP"), 0),
        "CLUSTER_NAME": "nodemend",
        "NODEID": assignment.rank,
        "TOPOLOGY_ADDR": assignment.nodes[assignment.rank],
        "TOPOLOGY_ADDR_PATTERN": "node",
        "JOB_NAME": spec.name,
        "JOB_USER": assignment.user,
        "JOB_UID": assignment.uid,
        "JOB_GID": account.pw_gid,
        "JOB_PARTITION": spec.queue,
        "JOB_START_TIME": now,
        "JOB_END_TIME": now + int(spec.time_limit or NO_LIMIT),
        "SUBMIT_DIR": spec.directory,
        "TASKS_PER_NODE": fold_counts(tasks),
        "CPUS_ON_NODE": slots[assignment.rank],
        "JOB_CPUS_PER_NODE": fold_counts(slots),
        "JOB_GPUS": ",".join(map(str, assignment.gpus)) or None,
        "GPUS_ON_NODE": len(assignment.gpus) or None,
        "RESTART_COUNT": assignment.restarts or None,
    }
    if not spec.for_slurm:
        variables.update(NTASKS=sum(tasks), NPROCS=sum(tasks), NTASKS_PER_NODE=spec.tasks_per_node)
        variables.update(CPUS_PER_TASK=spec.cores_per_task, MEM_PER_NODE=spec.memory >> 20 or None)
    if assignment.array_index is not None:
        variables.update(
            ARRAY_JOB_ID=assignment.array_job,
            ARRAY_TASK_ID=assignment.array_index,
            ARRAY_TASK_COUNT=assignment.array_size,
        )
    return {name: value for name, value in variables.items() if value is not None}
