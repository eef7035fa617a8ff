"""Every variable that sbatch and srun 24.11 set, and what becomes of it here. The reference is made from this."""

from __future__ import annotations

from typing import Literal

Fate = Literal["set", "not set"]

_GROUPS: tuple[tuple[Fate, str, str], ...] = (
    (
        "set",
        "in every job",
        """SLURM_CLUSTER_NAME SLURM_CPUS_ON_NODE SLURM_GTIDS SLURM_JOB_CPUS_PER_NODE SLURM_JOB_END_TIME SLURM_JOB_GID
        SLURM_JOB_ID SLURM_JOB_NAME SLURM_JOB_NODELIST SLURM_JOB_NUM_NODES SLURM_JOB_START_TIME SLURM_JOB_UID
        SLURM_JOB_USER SLURM_JOBID SLURM_LOCALID SLURM_NNODES SLURM_NODEID SLURM_NODELIST SLURM_OOM_KILL_STEP
        SLURM_PRIO_PROCESS SLURM_PROCID SLURM_SUBMIT_DIR SLURM_SUBMIT_HOST SLURM_TASKS_PER_NODE SLURM_TOPOLOGY_ADDR
        SLURM_TOPOLOGY_ADDR_PATTERN SLURMD_NODENAME""",
    ),
    ("set", "in a script with #SBATCH lines, and in a task", "SLURM_TASK_PID"),
    (
        "set",
        "if an option gives it; in a job with no #SBATCH lines, always",
        "SLURM_CPUS_PER_TASK SLURM_NPROCS SLURM_NTASKS SLURM_NTASKS_PER_NODE",
    ),
    (
        "set",
        "if an option gives it",
        """SLURM_CPUS_PER_GPU SLURM_DIST_PLANESIZE SLURM_DISTRIBUTION SLURM_EXPORT_ENV SLURM_GPUS SLURM_GPUS_PER_NODE
        SLURM_HINT SLURM_JOB_ACCOUNT SLURM_JOB_DEPENDENCY SLURM_JOB_QOS SLURM_JOB_RESERVATION SLURM_MEM_PER_CPU
        SLURM_MEM_PER_GPU SLURM_MEM_PER_NODE SLURM_MPI_TYPE SLURM_NTASKS_PER_CORE SLURM_NTASKS_PER_GPU
        SLURM_NTASKS_PER_SOCKET SLURM_NTASKS_PER_TRES SLURM_OPEN_MODE SLURM_OVERCOMMIT SLURM_THREADS_PER_CORE
        SLURM_TRES_BIND SLURM_TRES_PER_TASK""",
    ),
    (
        "set",
        "in a task of an array",
        """SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_COUNT SLURM_ARRAY_TASK_ID SLURM_ARRAY_TASK_MAX SLURM_ARRAY_TASK_MIN
        SLURM_ARRAY_TASK_STEP""",
    ),
    ("set", "with GPUs", "SLURM_GPUS_ON_NODE SLURM_JOB_GPUS SLURM_STEP_GPUS"),
    ("set", "in a named queue", "SLURM_JOB_PARTITION"),
    ("set", "from the second run on", "SLURM_RESTART_COUNT"),
    (
        "set",
        "in a task of srun",
        """SLURM_LAUNCH_NODE_IPADDR SLURM_SRUN_COMM_HOST SLURM_SRUN_COMM_PORT SLURM_STEP_ID SLURM_STEP_LAUNCHER_PORT
        SLURM_STEP_NODELIST SLURM_STEP_NUM_NODES SLURM_STEP_NUM_TASKS SLURM_STEP_TASKS_PER_NODE SLURM_STEPID
        SLURM_UMASK""",
    ),
    (
        "not set",
        "its option has no effect",
        """SBATCH_MEM_BIND SBATCH_MEM_BIND_LIST SBATCH_MEM_BIND_PREFER SBATCH_MEM_BIND_TYPE SBATCH_MEM_BIND_VERBOSE
        SLURM_CPU_BIND SLURM_CPU_BIND_LIST SLURM_CPU_BIND_TYPE SLURM_CPU_BIND_VERBOSE SLURM_CPU_FREQ_REQ SLURM_GPU_FREQ
        SLURM_MEM_BIND_LIST SLURM_MEM_BIND_PREFER SLURM_MEM_BIND_SORT SLURM_MEM_BIND_TYPE SLURM_MEM_BIND_VERBOSE
        SLURM_PROFILE""",
    ),
    (
        "not set",
        "its option is refused",
        """SLURM_CONTAINER SLURM_CONTAINER_ID SLURM_GPUS_PER_SOCKET SLURM_HET_SIZE SLURM_JOB_LICENSES
        SLURM_SHARDS_ON_NODE""",
    ),
    (
        "not set",
        "Slurm names it in a manual, and sets it under another name",
        "SLURM_GPU_BIND SLURM_JOB_NODES SLURM_OOMKILLSTEP",
    ),
    (
        "not set",
        "it is for Slurm's own programs",
        "SLURM_CONF SLURM_GET_USER_ENV SLURMD_DEBUG SLURMD_TRES_BIND SRUN_DEBUG",
    ),
)
VARIABLES = {name: (fate, why) for fate, why, names in _GROUPS for name in names.split()}
