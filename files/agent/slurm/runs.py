"""The calls of `nodemend run` on this node."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pwd
import threading

from ....plugins.module_utils import processes, state_file
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.records import to_json
from ...common.messages.slurm import RunRequest, RunState
from ..agent import Agent
from ..local import Peer
from .control import Slurm, SlurmJob
from .reconciler import Reconciler
from .run import Call, Run

MAX_CALLS = 1000
"""In one run of one batch script."""


class Runs:
    def __init__(self, agent: Agent, slurm: Slurm, reconciler: Reconciler) -> None:
        self._agent, self._slurm, self._reconciler = agent, slurm, reconciler
        self._directory = os.path.join(agent.config.state_dir, "slurm-runs")
        self._lock = threading.RLock()
        self._runs: dict[str, Run] = {}

    def resume(self) -> None:
        """Take up those that an earlier run of the agent followed."""
        for name in os.listdir(self._directory) if os.path.isdir(self._directory) else ():
            if name.endswith(".json") and (call := state_file.load(Call, os.path.join(self._directory, name))):
                self._follow(call)

    def begin(self, peer: Peer, spec: JobSpec) -> str:
        """Start the caller's command, or go on with it after a requeue. Returns the key to its state."""
        slurm_job = self._slurm.job(spec.slurm_job or 0)
        self._vet(peer, spec, slurm_job)
        caller = processes.read(peer.pid)
        if caller is None or not spec.slurm_job:
            raise NodemendError("the caller has gone")
        spec.memory = _memory_limit(peer.pid)
        self._reconciler.note_job(spec.slurm_job, here=True)
        with self._lock:
            self._forget_departed()
            this_run = spec.slurm_job, slurm_job.restarts
            earlier = [run.call for run in self._runs.values() if (run.call.slurm_job, run.call.restarts) == this_run]
            if repeated := next((call for call in earlier if call.caller == caller.identity), None):
                return repeated.request.key
            if len(earlier) >= MAX_CALLS:
                raise NodemendError(f"a batch script may call `nodemend run` at most {MAX_CALLS} times")
            # The same call is known again by its command, and by how often the script has given that before.
            same = hashlib.sha256(to_json([slurm_job.origin, spec.directory, spec.command]).encode()).hexdigest()
            stem = f"slurm-{spec.slurm_job}-{same[:32]}-"
            key = f"{stem}{sum(call.request.key.startswith(stem) for call in earlier)}"
            cpus = sorted(os.sched_getaffinity(peer.pid))
            request = RunRequest("run", key, pwd.getpwuid(peer.uid).pw_name, peer.uid, spec, cpus)
            call = Call(request, *this_run, caller.identity)
            self._save(call)
            self._follow(call)
        return key

    def state(self, peer: Peer, key: str) -> RunState:
        run = self._runs.get(key)
        if run is None or run.call.request.uid != peer.uid:
            raise NodemendError("the agent has no record of this run")
        return run.state

    def movable(self) -> set[tuple[int, int]]:
        """The id and count of restarts of each of Slurm's jobs that a requeue would cost no work."""
        with self._lock:
            calls = [run.call for run in self._runs.values() if not run.gone.is_set()]
        wishes = ((call, call.request.spec.checkpoint) for call in calls)
        return {
            (call.slurm_job, call.restarts) for call, wish in wishes if wish and (wish.engine != "app" or wish.signal)
        }

    def wait_until_gone(self, slurm_job: int, patience: float) -> bool:
        """Whether what ran inside Slurm's job has left the node. Waits that long for one of them at most."""
        with self._lock:
            staying = [run for run in self._runs.values() if run.call.slurm_job == slurm_job and not run.gone.is_set()]
        return not staying or (staying[0].gone.wait(patience) and all(run.gone.is_set() for run in staying))

    def _vet(self, peer: Peer, spec: JobSpec, slurm_job: SlurmJob) -> None:
        if slurm_job.uid != peer.uid or slurm_job.state != "RUNNING" or slurm_job.batch_host != self._slurm.node:
            raise NodemendError(f"Slurm's job {spec.slurm_job} is not a job of yours that runs on this node")
        if slurm_job.nodes != self._slurm.node:
            raise NodemendError(f"`nodemend run` is for jobs on one node, and this one has {slurm_job.nodes}")

    def _follow(self, call: Call) -> None:
        run = Run(call, self._agent, self._slurm, self._reconciler)
        if before := self._runs.get(call.request.key):
            before.superseded.set()
        self._runs[call.request.key] = run

        def follow() -> None:
            run.follow(functools.partial(self._save, call))
            call.settled = True
            self._forget_departed()

        self._agent.run(follow)

    def _forget_departed(self) -> None:
        """Drop the calls that are over and whose script has left the node."""
        with self._lock:
            for key, run in list(self._runs.items()):
                if run.call.settled and not self._reconciler.may_be_here(run.call.slurm_job):
                    del self._runs[key]
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(os.path.join(self._directory, f"{key}.json"))

    def _save(self, call: Call) -> None:
        try:
            os.makedirs(self._directory, mode=0o700, exist_ok=True)
            state_file.save(os.path.join(self._directory, f"{call.request.key}.json"), call, durable=True)
        except OSError as error:
            raise NodemendError(f"the agent cannot write to {self._directory}: {error.strerror}") from None


def _memory_limit(pid: int) -> int:
    """What Slurm holds the caller to through cgroup v2; 0 if nothing."""
    _, _, path = (b"\n" + processes.content(pid, "cgroup")).partition(b"\n0::")
    directory, limits = "/sys/fs/cgroup" + os.fsdecode(path).strip(), []
    while len(directory) > len("/sys/fs/cgroup/"):
        with contextlib.suppress(OSError, ValueError), open(f"{directory}/memory.max", encoding="ascii") as file:
            limits.append(int(file.read()))
        directory = os.path.dirname(directory)
    return min(limits, default=0)
