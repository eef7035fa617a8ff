"""The variables that a job sees: the submitter's, and those that describe the allocation. Pure."""

from __future__ import annotations

import itertools
import pwd

from ....plugins.module_utils.ranges import fold
from ...common.messages.agent import Assignment
from ..launcher.programs.step_options import ASKED_GPUS, OWN_RULES

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
# These would describe the job or the login from which this one was submitted.
_STALE = (
    "SLURM_",
    "NODEMEND_JOB_",
    "NODEMEND_ARRAY_",
    "NODEMEND_GPUS",
    OWN_RULES,
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_",
    "DBUS_SESSION_",
)
_FROM_SLURM = ("SLURM", "CUDA_", "ROCR_")
# Slurm's variables would send MPI launchers looking for Slurm itself.
_NO_SLURM = {f"{prefix}_MCA_{part}": "^slurm" for prefix in ("OMPI", "PRTE") for part in ("ras", "plm", "ess")}
_NO_SLURM["OMPI_MCA_schizo"] = "^slurm"


def tasks_by_node(assignment: Assignment) -> list[int]:
    """How many tasks each node has, spread evenly."""
    spec = assignment.spec
    each, extra = divmod(spec.tasks or spec.nodes * spec.tasks_per_node, len(assignment.nodes))
    return [each + (rank < extra) for rank in range(len(assignment.nodes))]


def job_environment(
    assignment: Assignment, account: pwd.struct_passwd, scratch: str, node_gpus: int, confined: bool
) -> dict[str, str]:
    """The whole environment of the job's command."""
    spec, node = assignment.spec, assignment.nodes[assignment.rank]
    variables: dict[str, object] = {"PATH": DEFAULT_PATH, "HOME": account.pw_dir, "SHELL": account.pw_shell}
    variables.update({name: value for name, value in spec.environment.items() if not name.startswith(_STALE)})
    variables.update(_NO_SLURM, USER=account.pw_name, LOGNAME=account.pw_name, PWD=spec.directory, TMPDIR=scratch)
    variables.update(
        NODEMEND_JOB_ID=assignment.job,
        NODEMEND_ATTEMPT=assignment.attempt,
        NODEMEND_NODE=node,
        NODEMEND_NODES=",".join(assignment.nodes),
        NODEMEND_SCRATCH=scratch,
        SLURMD_NODENAME=node,
    )
    variables.update({f"SLURM_{name}": value for name, value in _slurm(assignment).items()})
    if "HOSTNAME" in variables:
        variables["HOSTNAME"] = node
    if assignment.array_index is not None:
        variables["NODEMEND_ARRAY_INDEX"] = assignment.array_index
    if node_gpus:
        variables["NODEMEND_GPUS"] = variables["SLURM_JOB_GPUS"] = ",".join(map(str, assignment.gpus))
        # A driver numbers only the GPUs that it may open.
        devices = ",".join(map(str, range(len(assignment.gpus)) if confined else assignment.gpus))
        variables.update(CUDA_DEVICE_ORDER="PCI_BUS_ID", CUDA_VISIBLE_DEVICES=devices, ROCR_VISIBLE_DEVICES=devices)
        variables.update(NODEMEND_VISIBLE_GPUS=devices, **({ASKED_GPUS: spec.gpus} if spec.gpus else {}))
    if not spec.slurm_job:
        variables[OWN_RULES] = 1
    if spec.slurm_job:
        # The real Slurm has described the allocation.
        variables.update({name: value for name, value in spec.environment.items() if name.startswith(_FROM_SLURM)})
    return {name: str(value) for name, value in variables.items()}


def _slurm(assignment: Assignment) -> dict[str, object]:
    spec, tasks, nodes = assignment.spec, tasks_by_node(assignment), fold(assignment.nodes)
    variables: dict[str, object] = {
        **dict.fromkeys(("JOB_ID", "JOBID"), assignment.job),
        **dict.fromkeys(("JOB_NODELIST", "NODELIST"), nodes),
        **dict.fromkeys(("JOB_NUM_NODES", "NNODES"), len(tasks)),
        **dict.fromkeys(("NTASKS", "NPROCS"), sum(tasks)),
        **dict.fromkeys(("PROCID", "LOCALID"), 0),
        "NODEID": assignment.rank,
        "JOB_NAME": spec.name,
        "JOB_USER": assignment.user,
        "JOB_UID": assignment.uid,
        "JOB_PARTITION": spec.queue,
        "SUBMIT_DIR": spec.directory,
        "NTASKS_PER_NODE": spec.tasks_per_node,
        "TASKS_PER_NODE": _runs(tasks),
        "CPUS_PER_TASK": spec.cores_per_task,
        "CPUS_ON_NODE": len(assignment.slots),
        "JOB_CPUS_PER_NODE": _runs([count * spec.cores_per_task for count in tasks]),
        "MEM_PER_NODE": spec.memory >> 20 or None,
        "GPUS_ON_NODE": spec.gpus or None,
        "RESTART_COUNT": assignment.restarts or None,
    }
    if assignment.array_index is not None:
        variables.update(
            ARRAY_JOB_ID=assignment.array_job,
            ARRAY_TASK_ID=assignment.array_index,
            ARRAY_TASK_COUNT=assignment.array_size,
        )
    return {name: value for name, value in variables.items() if value is not None}


def _runs(counts: list[int]) -> str:
    """Slurm's `2(x3),1`."""
    runs = ((count, len(list(same))) for count, same in itertools.groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)
