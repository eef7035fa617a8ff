"""The scripts that run under real Slurm and on our queue, and what of their results may differ."""

import json
import re
from pathlib import Path

from ansible_collections.nodemend.hpc.files.common.slurm.variables import VARIABLES

HERE = Path(__file__).parent
FIRST_ID = 7001
"""Both schedulers count from here, so that an id can be told from other numbers."""
SHAPES = (
    "--job-name=bare",
    "--nodes=1 --ntasks=3",
    "--nodes=2",
    "--nodes=2 --ntasks-per-node=2 --cpus-per-task=2 --mem=100M --time=5",
    "--nodes=2 --ntasks=8 --mem-per-cpu=10 --account=physics --hint=nomultithread",
    "--ntasks=4 --ntasks-per-node=2 --threads-per-core=1 --distribution=cyclic --partition=b",
    "--nodes=2 --ntasks=8 --distribution=plane=2",
    "--cpus-per-task=3 --dependency=singleton --open-mode=append --export=ALL,COLOUR=red",
    "--nodes=1 --ntasks=3 --overcommit",
    "--nodelist=n[1-2]",
    "--mincpus=3",
    "--nodes=1 --sockets-per-node=2",
    "--array=3-9:3",
    "--nodes=2 --ntasks=4 --exclusive",
    "--exclusive --gres=gpu:1 --cpus-per-task=2",
    "--nodes=1 --ntasks=2 --gpus-per-task=1",
    "--nodes=1 --gpus=2 --ntasks-per-gpu=2",
    "--gpus-per-node=2 --cpus-per-gpu=2 --mem-per-gpu=50 --gpu-bind=closest",
    "--nodes=1 --ntasks=2 --tres-per-task=cpu=2,gres/gpu=1",
    "--gpus=6",
    "--gpus=6 --gpus-per-task=1",
)
_SHOW_VARIABLES = """#!/bin/bash
#SBATCH {}
show='env | grep -E "^(SLURM|SBATCH|SRUN|CUDA_VISIBLE_DEVICES=.)" | sort
    echo "limit $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME))"'
eval "$show" > "script-$SLURM_ARRAY_TASK_ID"
srun bash -c "($show) > task-$SLURM_ARRAY_TASK_ID-\\$SLURM_PROCID"
"""
SCRIPTS = {path.stem: path.read_text() for path in sorted(HERE.glob("scripts/*.sh"))}
SCRIPTS |= {f"variables-{number}": _SHOW_VARIABLES.format(shape) for number, shape in enumerate(SHAPES)}

REFUSED = {"licenses-limit-running-jobs": "line 4: --licenses is not supported"}
NOT_CHECKPOINTED = {
    "sbatch-resubmits-own-script": "it waits for the job that it submits, which waits for its end",
    "sbatch-waits": "the same",
    "submit-dir-with-chdir": "it starts in a directory that it cannot write",
    "scancel-itself": "a cancelled job's files stay away until they are fetched",
    "tasks-get-term-at-cancel": "the same",
    "tasks-outlive-a-cancelled-script": "the same",
}
UNCROWDED = {name for name in SCRIPTS if re.search("resubmits|sbatch-waits|killed-by-pid|under-timeout", name)}
"""They count on a free slot, or on tasks that start within seconds."""
_BY_CHANCE = (
    r"^(srun|sbatch|scontrol|slurmstepd\S*): .*\n|^nodemend: lost the connection to .*\n",
    r"^.*: line \d+: +\d+ (Killed|Terminated) .*\n|^(Terminated|User defined signal \d)\n",
    r"(?<!\d)7\d{3}(?!\d)|(?<=^slurm-)\d+",
    r"\bn(ode)?(\d|\[[\d,-]+\])(?![\w.])",
    r"(?<=^PATH=).*|(?<=^started after )\d+|^.*[jJ]ob.* [bB]eg[au]n.*",
    r"(?<=_PID=)\d+|(?<=_PORT=)\d+|(?<=_TIME=)\d+|(?<=_IPADDR=).+|(?<=_COMM_HOST=).+|(?<=_CLUSTER_NAME=).+",
    r"(?<=^SLURM_JOB_PARTITION=)[ab]$",
)
"""The schedulers' own messages, ids, nodes, times, ports and the like."""


def run(machine, way, names, *launcher):
    """Run scripts as alice under `slurm`, on our `queue` or `checkpointed` there. The narrow ones go first."""

    def options(name):
        # The other engine refuses GPUs.
        engine = "app" if re.search("^#SBATCH.*gpu", SCRIPTS[name], re.MULTILINE) else "criu"
        return ["--checkpointable", f"--engine={engine}"] if way == "checkpointed" else []

    def width(name):
        return (
            bool(re.search("--exclusive |--exclusive\n|--gpus=6|--ntasks=8", SCRIPTS[name])),
            not re.search("^#SBATCH --time=[12]$", SCRIPTS[name], re.MULTILINE),
            "--nodes=2" in SCRIPTS[name],
        )

    scripts = {name: (SCRIPTS[name], options(name)) for name in sorted(sorted(names), key=width)}
    drive = ["python3", "-c", (HERE / "drive.py").read_text(), root := f"/home/alice/scripts/{way}", way]
    done = machine.on("head", *launcher, *drive, input=json.dumps(scripts), user="alice", timeout=1000)
    return json.loads(done.stdout.replace(root, "ROOT"))


def outcome(result):
    """The states of a script's jobs, and its files with their lines."""

    def plain(text):
        for pattern in _BY_CHANCE:
            text = re.sub(pattern, lambda match: "" if match[0].endswith("\n") else "*", text, flags=re.MULTILINE)
        return [line for line in text.splitlines() if VARIABLES.get(line.partition("=")[0], ["set"])[0] == "set"]

    return result["jobs"], sorted((plain(name), plain(text)) for name, text in result["files"].items())
