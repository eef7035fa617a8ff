"""Every option in the manuals of sbatch and srun 24.11, and what becomes of it here. The reference is made from this.

An entry is `[-SHORT] NAME[=|?] [$VARIABLE]`: `=` takes a value, `?` may, and the variable sets the option too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ....plugins.module_utils.errors import NodemendError

Fate = Literal["works", "no effect", "refused"]


class Option(NamedTuple):
    """`takes` is `=`, `?` or empty. `why` says how it works, why it need not, or why it cannot."""

    name: str
    short: str
    takes: str
    variable: str
    fate: Fate
    why: str


Given = tuple[Option, "str | None"]


def _table(*groups: tuple[Fate, str, str]) -> dict[str, Option]:
    entry = re.compile(r"(?:-(\w) )?([\w-]+)([=?]?)(?: \$(\w+))?")
    return {
        name: Option(name, short, takes, variable, fate, why)
        for fate, why, entries in groups
        for short, name, takes, variable in entry.findall(entries)
    }


_TOPOLOGY = "the queue knows slots, not sockets, cores or switches"
_BINDING = "tasks may use all of the job's CPUs and memory, and are bound to none"
_FREQUENCY = "clock rates are the node's own"
_ACCOUNTING = "the queue keeps no accounts"
_CONTAINER = "the queue starts no containers; call apptainer or podman in the script"
_BURST_BUFFER = "there are no burst buffers; copy the files in the script"
_MULTIPLIERS: tuple[Fate, str, str] = (
    "works",
    "with --nodes and no count of tasks, their product is each node's tasks; they choose and bind nothing",
    "cores-per-socket=, -B extra-node-info=, hint=, sockets-per-node=, threads-per-core=",
)

SBATCH = _table(
    (
        "works",
        "",
        """-a array= $SBATCH_ARRAY_INX, -b begin=, -D chdir=, cpus-per-gpu= $SBATCH_CPUS_PER_GPU,
        -c cpus-per-task=, -e error= $SBATCH_ERROR, -x exclude=, export= $SBATCH_EXPORT,
        get-user-env? $SBATCH_GET_USER_ENV, -i input= $SBATCH_INPUT, -J job-name= $SBATCH_JOB_NAME, mail-type=,
        mail-user=, mem-per-cpu= $SBATCH_MEM_PER_CPU, mem-per-gpu= $SBATCH_MEM_PER_GPU, mincpus=,
        no-requeue $SBATCH_NO_REQUEUE, -F nodefile=, -n ntasks=, ntasks-per-gpu=, ntasks-per-node=,
        open-mode= $SBATCH_OPEN_MODE, -o output= $SBATCH_OUTPUT, -O overcommit $SBATCH_OVERCOMMIT, parsable,
        -Q quiet, requeue $SBATCH_REQUEUE, signal= $SBATCH_SIGNAL, -t time= $SBATCH_TIMELIMIT, tmp=,
        -W wait $SBATCH_WAIT, wrap=""",
    ),
    ("works", "a feature is a node's label; counts, as in a*2, are refused", "-C constraint= $SBATCH_CONSTRAINT"),
    ("works", "a job that can no longer end by then is cancelled", "deadline="),
    (
        "works",
        "a delay, as in after:17+10, is refused, as is aftercorr among alternatives or on an array that lacks an index",
        "-d dependency=",
    ),
    ("works", "block, cyclic and plane; arbitrary is refused", "-m distribution= $SBATCH_DISTRIBUTION"),
    ("works", "also =user; =mcs and =topo are refused", "exclusive? $SBATCH_EXCLUSIVE"),
    (
        "works",
        "a GPU's type is a node's label, and every node of a job has as many GPUs; other resources are refused",
        """-G gpus= $SBATCH_GPUS, gpus-per-node= $SBATCH_GPUS_PER_NODE, gpus-per-task= $SBATCH_GPUS_PER_TASK,
        gres= $SBATCH_GRES, tres-per-task= $SBATCH_TRES_PER_TASK""",
    ),
    ("works", "as for srun, which inherits it", "gpu-bind= $SBATCH_GPU_BIND, tres-bind= $SBATCH_TRES_BIND"),
    ("works", "yes is always so, and no is refused", "kill-on-invalid-dep="),
    ("works", "0 reserves nothing, and the job may use what is free", "mem= $SBATCH_MEM_PER_NODE"),
    ("works", "it orders your own jobs", "nice?, priority="),
    ("works", "a job with more nodes than it names is refused", "-w nodelist="),
    ("works", "of a range, the job gets the fewest that hold it", "-N nodes="),
    (
        "works",
        "a partition is a queue; with several, the job has the lowest of their priorities",
        "-p partition= $SBATCH_PARTITION",
    ),
    ("works", "without it, only the limits that are higher than a login's on the node go with the job", "propagate?"),
    (
        "no effect",
        _ACCOUNTING,
        """-A account= $SBATCH_ACCOUNT, acctg-freq= $SBATCH_ACCTG_FREQ, comment=, extra=, mcs-label=,
        profile= $SBATCH_PROFILE, -q qos= $SBATCH_QOS, wckey= $SBATCH_WCKEY""",
    ),
    (
        "no effect",
        _TOPOLOGY,
        """contiguous, -S core-spec=, gres-flags=, network=, ntasks-per-core=, ntasks-per-socket=, segment=,
        switches=, thread-spec=""",
    ),
    _MULTIPLIERS,
    ("no effect", _BINDING, "mem-bind="),
    ("no effect", _FREQUENCY, "cpu-freq=, gpu-freq="),
    ("no effect", "there is one cluster", "cluster-constraint=, -M clusters="),
    (
        "no effect",
        "it only lets Slurm choose other nodes or another time; --time-min is refused with --deadline",
        """delay-boot=, -s oversubscribe, prefer=, reservation= $SBATCH_RESERVATION, spread-job, time-min=,
        use-min-nodes""",
    ),
    ("no effect", "a job starts when all its nodes are ready", "wait-all-nodes="),
    ("no effect", "it concerns Slurm's own programs", "ignore-pbs, stepmgr, -v verbose"),
    ("refused", "the script runs on the job's first node; ask for the feature with --constraint", "batch="),
    ("refused", _BURST_BUFFER, "bb=, bbf="),
    ("refused", _CONTAINER, "container= $SBATCH_CONTAINER, container-id="),
    ("refused", "name the variables with --export", "export-file="),
    ("refused", "a job runs as its submitter", "gid=, uid="),
    ("refused", f"{_TOPOLOGY}; use --gpus-per-node", "gpus-per-socket="),
    ("refused", "nothing could release the job; use --begin or --dependency", "-H hold"),
    ("refused", "the queue counts no licences; use an array's %N, or --dependency=singleton", "-L licenses="),
    ("refused", "a job does not go on without one of its nodes", "-k no-kill?"),
    ("refused", "the kernel ends only the process that it chose; use srun --kill-on-bad-exit", "oom-kill-step?"),
    ("refused", "only a repair reboots a node", "reboot"),
    ("refused", "the queue hands out no ports", "resv-ports?"),
    ("refused", "it asks for no job", "-h help, test-only, usage, -V version"),
)

SRUN = _table(
    (
        "works",
        "",
        """-D chdir= $SLURM_REMOTE_CWD, cpus-per-gpu= $SLURM_CPUS_PER_GPU, -c cpus-per-task= $SLURM_CPUS_PER_TASK,
        -e error= $SRUN_ERROR, exact $SLURM_EXACT, -x exclude=, exclusive?, export= $SLURM_EXPORT_ENV, -G gpus=,
        gpus-per-node=, gpus-per-task= $SLURM_GPUS_PER_TASK, gres= $SLURM_GRES, -h help,
        -I immediate? $SLURM_IMMEDIATE, -i input= $SRUN_INPUT, -J job-name=,
        -K kill-on-bad-exit? $SLURM_KILL_BAD_EXIT, -l label $SLURM_LABELIO, multi-prog, -F nodefile=,
        -w nodelist=, -N nodes= $SLURM_JOB_NUM_NODES, -n ntasks= $SLURM_NTASKS,
        ntasks-per-gpu= $SLURM_NTASKS_PER_GPU, ntasks-per-node= $SLURM_NTASKS_PER_NODE,
        open-mode= $SLURM_OPEN_MODE, -o output= $SRUN_OUTPUT, -O overcommit $SLURM_OVERCOMMIT,
        overlap $SLURM_OVERLAP, -E preserve-env, propagate?, -Q quiet, -r relative=, -t time=, tres-per-task=,
        usage, -W wait= $SLURM_WAIT""",
    ),
    ("works", "block, cyclic and plane; arbitrary is refused", "-m distribution= $SLURM_DISTRIBUTION"),
    (
        "works",
        "none, per_task, single, map_gpu and mask_gpu; with closest a task sees all",
        "gpu-bind= $SLURM_GPU_BIND, tres-bind= $SLURM_TRES_BIND",
    ),
    ("works", "only this job's", "jobid="),
    ("works", "none starts the tasks without mpirun, and any other kind with it", "mpi= $SLURM_MPI_TYPE"),
    (
        "works",
        "a line's beginning does not wait for its end; the task gets no terminal",
        "-u unbuffered $SLURM_UNBUFFEREDIO",
    ),
    (
        "no effect",
        "as in Slurm, it concerns a new job and not a step of one",
        """-A account=, -b begin=, cluster-constraint=, -M clusters=, comment=, contiguous, deadline=, delay-boot=,
        -d dependency=, extra=, -H hold, -L licenses=, mail-type=, mail-user=, mcs-label=, mincpus=, nice?,
        -s oversubscribe, -p partition=, prefer=, priority=, -q qos=, reboot, reservation=, signal=, spread-job,
        stepmgr, time-min=, tmp=, use-min-nodes, wckey=""",
    ),
    ("no effect", _ACCOUNTING, "acctg-freq=, profile="),
    (
        "no effect",
        _TOPOLOGY,
        """-S core-spec=, gres-flags=, network=, ntasks-per-core=, ntasks-per-socket=, segment=, switches=,
        thread-spec=""",
    ),
    _MULTIPLIERS,
    ("no effect", _BINDING, "cpu-bind=, mem=, mem-bind=, mem-per-cpu=, mem-per-gpu="),
    ("no effect", _FREQUENCY, "cpu-freq=, gpu-freq="),
    (
        "no effect",
        "it concerns Slurm's own programs",
        """bcast-exclude=, compress?, -X disable-status, msg-timeout=, quit-on-interrupt, send-libs?,
        slurmd-debug=, -T threads=, treewidth=, -v verbose""",
    ),
    ("refused", _BURST_BUFFER, "bb=, bbf="),
    ("refused", "keep the program in a directory that all nodes have", "bcast? $SLURM_BCAST"),
    ("refused", "name the step's nodes with --nodelist", "-C constraint="),
    ("refused", _CONTAINER, "container= $SRUN_CONTAINER, container-id="),
    (
        "refused",
        "call it in the script, or in the task",
        """epilog= $SLURM_EPILOG, prolog= $SLURM_PROLOG, task-epilog= $SLURM_TASK_EPILOG,
        task-prolog= $SLURM_TASK_PROLOG""",
    ),
    ("refused", "$NODEMEND_RSH runs a command on another of the job's nodes", "external-launcher, -Z no-allocate"),
    ("refused", f"{_TOPOLOGY}; use --gpus-per-node", "gpus-per-socket="),
    ("refused", "there are no heterogeneous jobs; use --multi-prog", "het-group="),
    ("refused", "a job does not go on without one of its nodes", "-k no-kill?"),
    ("refused", "the kernel ends only the process that it chose; use --kill-on-bad-exit", "oom-kill-step?"),
    ("refused", "there are no interactive jobs", "pty?, x11?"),
    ("refused", "the queue hands out no ports", "resv-ports?"),
    ("refused", "it asks for no step", "test-only, -V version"),
)

_ALIASES = {
    "cluster": "clusters",
    "cpu_bind": "cpu-bind",
    "mem_bind": "mem-bind",
    "tasks-per-node": "ntasks-per-node",
}


def split(words: Sequence[str], table: Mapping[str, Option]) -> tuple[list[Given], list[str]]:
    """The options at the front, read as getopt_long does, and the words after them. Raises for one that is refused."""
    given: list[Given] = []
    rest = list(reversed(words))
    while rest and rest[-1].startswith("-") and rest[-1] != "-" and (word := rest.pop()) != "--":
        value: str | None
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            option, value = _named(name, table), value if equals else None
            if equals and not option.takes:
                raise NodemendError(f"--{option.name} takes no value")
        else:
            option, value = _lettered(word[1], table), word[2:] or None
            if value and not option.takes:
                rest.append(f"-{value}")
                value = None
        if value is None and option.takes == "=":
            if not rest:
                raise NodemendError(f"--{option.name} needs a value")
            value = rest.pop()
        given.append((_admitted(option, f"--{option.name}"), value))
    return given, rest[::-1]


def from_environment(environment: Mapping[str, str], table: Mapping[str, Option]) -> list[Given]:
    """The options that variables set. A flag's variable is empty, `yes` or a number above zero."""
    given: list[Given] = []
    for option in table.values():
        if (value := environment.get(option.variable)) is None or (not value and option.takes == "="):
            continue
        if option.takes or re.fullmatch(r"|yes|0*[1-9]\d*", value, re.IGNORECASE):
            flag = not option.takes or (option.takes == "?" and not value)
            given.append(
                (_admitted(option, f"{option.variable}, which means --{option.name},"), None if flag else value)
            )
    return given


def _admitted(option: Option, spelling: str) -> Option:
    if option.fate == "refused":
        raise NodemendError(f"{spelling} is not supported: {option.why}")
    return option


def _named(name: str, table: Mapping[str, Option]) -> Option:
    if option := table.get(_ALIASES.get(name, name)):
        return option
    return _only((option for option in table.values() if option.name.startswith(name)), f"--{name}")


def _lettered(letter: str, table: Mapping[str, Option]) -> Option:
    return _only((option for option in table.values() if option.short == letter), f"-{letter}")


def _only(candidates: Iterable[Option], word: str) -> Option:
    found = list(candidates)
    if len(found) == 1:
        return found[0]
    names = " or ".join(f"--{option.name}" for option in found[:4])
    raise NodemendError(f"{word[:80]!a} could be {names}" if found else f"there is no option {word[:80]!a}")
