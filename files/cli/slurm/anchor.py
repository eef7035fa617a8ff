"""The task that stands for a job of `nodemend run` on each node, in a step of Slurm's job.

The agent puts the job below the task's cgroup. The task stays until the job has left the node, whatever signal it
gets, so that Slurm waits for the last checkpoint.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile

from ....plugins.module_utils.errors import NodemendError, Unreachable
from ....plugins.module_utils.local_socket import ask_agent
from ....plugins.module_utils.ranges import expand
from .signals import Signals

BEAT = 0.25
AGENT_PATIENCE = 60
_PR_SET_PDEATHSIG = 1
_OF_THE_NODE = ("SLURMD_NODENAME", "CUDA_", "ROCR_")
_FOR_SRUN = (
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTER_NAME",
    "SLURM_WORKING_CLUSTER",
)


def read_layout() -> list[int]:
    """How many tasks Slurm has put on each of the job's nodes, in its own order. It writes that like `2(x3),1`."""
    text = os.environ.get("SLURM_TASKS_PER_NODE", "1")
    runs = [re.fullmatch(r"([1-9]\d{0,6})(?:\(x([1-9]\d{0,4})\))?", each, re.ASCII) for each in text.split(",")]
    layout = [int(run[1]) for run in runs if run for _ in range(int(run[2] or 1))]
    nodes = os.environ.get("SLURM_JOB_NUM_NODES", str(len(layout)))
    if not all(runs) or nodes != str(len(layout)):
        raise NodemendError(f"SLURM_TASKS_PER_NODE is {text[:80]!r}, expected a count for each of {nodes[:20]} nodes")
    return layout


class Step:
    """The script's handle on the anchors of one job."""

    def __init__(self, srun: str, job: int, restarts: int) -> None:
        layout, names = read_layout(), expand(os.environ.get("SLURM_JOB_NODELIST", ""))
        own = os.environ.get("SLURMD_NODENAME")
        first = names.index(own) if own in names else 0
        # The script's variables would shape this step like the job's own. From Slurm 23.11 on, a launcher's step gets
        # all that the job has and is never waited for; before that, the options below come nearest.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in _FOR_SRUN or not name.startswith(("SLURM_", "SRUN_", "SLURMD_"))
        }
        environment["SLURM_EXTERNAL_LAUNCHER"] = "1"
        shape = f"--nodes={len(layout)}", f"--ntasks={len(layout)}", "--ntasks-per-node=1", "--distribution=block"
        share = "--overlap", "--whole", "--mem=0", "--cpu-bind=none", "--mpi=none"
        manner = "--job-name=nodemend", "--chdir=/", "--input=none", "--kill-on-bad-exit=1", "--wait=0", "--quiet"
        seat = ":".join(map(str, (job, restarts, first, ",".join(map(str, layout)))))
        program = os.path.abspath(shutil.which(sys.argv[0]) or sys.argv[0])
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        self._srun = subprocess.Popen(
            [srun, *shape, *share, *manner, program, "run", f"--anchor={seat}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=self._said,
            stderr=self._said,
            start_new_session=True,
            # Left to itself, it would outlive Slurm's job while it tries to reach a dead node.
            preexec_fn=functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL),
        )

    @property
    def status(self) -> int | None:
        """Of srun, once it has ended."""
        return self._srun.poll()

    def end(self, patience: float) -> str:
        """Wait for the anchors to go, or else end them. Returns what Slurm has said of them, such as of memory."""
        try:
            self._srun.wait(patience)
        except subprocess.TimeoutExpired:
            self._srun.terminate()
            self._srun.wait()
        with self._said:
            self._said.seek(0)
            return self._said.read(4000).decode(errors="replace")


def hold(socket: str, seat: str) -> int:
    """Be an anchor. The batch host has the first rank, and the other nodes follow in Slurm's order."""
    signals, (job, restarts, first, counts) = Signals(), seat.split(":")
    layout, own = list(map(int, counts.split(","))), int(os.environ["SLURM_NODEID"])
    order = [int(first), *(index for index in range(len(layout)) if index != int(first))]
    environment = {name: value for name, value in os.environ.items() if name.startswith(_OF_THE_NODE)}
    inherited = {name: value for name, value in os.environ.items() if name in _FOR_SRUN}
    joining = {
        "job": int(job),
        "slurm_job": int(os.environ["SLURM_JOB_ID"]),
        "restarts": int(restarts),
        "rank": order.index(own),
        "layout": [layout[index] for index in order],
        "environment": {**inherited, **environment, "SLURM_NODEID": str(own)},
    }
    for tries in reversed(range(int(AGENT_PATIENCE / BEAT))):
        try:
            ask_agent(socket, "slurm_join", seat=joining)
            break
        except Unreachable:
            if not tries or signals.wait(BEAT):
                raise
    heard: list[int] = []
    while True:
        try:
            if not ask_agent(socket, "slurm_hold", job=int(job), signals=heard):
                return 0
            heard = []
        except Unreachable:
            pass
        heard += signals.wait(BEAT)
