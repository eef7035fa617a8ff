"""The calls of `nodemend run` on this node."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pwd
import re
import signal
import threading
from typing import Literal, Optional

from ....plugins.module_utils import processes, state_file
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.records import to_json
from ...common.messages.slurm import CALLS_DIFFER_IN, ONLY_IN_BATCH, STDIN, RunRequest
from ..agent import Agent
from ..local import Peer
from ..slurm_place import Streams
from .control import ALLOCATED, Slurm, SlurmJob
from .parts import Parts, Script, Seat, standing_of
from .reconciler import Reconciler
from .run import Call, Run

MAX_CALLS = 1000
"""In one run of one batch script."""
_STEP = re.compile(rb"slurmstepd: \[\w+\.(\w+)")


class Runs:
    def __init__(self, agent: Agent, slurm: Slurm, reconciler: Reconciler, parts: Parts) -> None:
        self._agent, self._slurm, self._reconciler, self._parts = agent, slurm, reconciler, parts
        self._directory = os.path.join(agent.config.state_dir, "slurm-runs")
        self._lock = threading.RLock()
        self._runs: dict[str, Run] = {}

    def resume(self) -> None:
        """Take up those that an earlier run of the agent followed."""
        for name in os.listdir(self._directory) if os.path.isdir(self._directory) else ():
            if name.endswith(".json") and (call := state_file.load(Call, os.path.join(self._directory, name))):
                self._follow(call)

    def begin(self, peer: Peer, spec: JobSpec, streams: Streams) -> str:
        """Start the caller's command, or go on with it after a requeue. Returns the key to its state."""
        slurm_job = self._slurm.job(spec.slurm_job or 0)
        self._vet(peer, spec, slurm_job)
        caller = processes.read(peer.pid)
        if caller is None or not spec.slurm_job:
            raise NodemendError("the caller has gone")
        self._reconciler.note_job(spec.slurm_job, here=True)
        with self._lock:
            self._forget_departed()
            this_run = spec.slurm_job, slurm_job.restarts
            earlier = [run.call for run in self._runs.values() if (run.call.slurm_job, run.call.restarts) == this_run]
            if repeated := next((call for call in earlier if call.caller == caller.identity), None):
                return repeated.request.key
            if len(earlier) >= MAX_CALLS:
                raise NodemendError(f"a batch script may call `nodemend run` at most {MAX_CALLS} times")
            same = hashlib.sha256(to_json([slurm_job.origin, spec.directory, spec.command]).encode()).hexdigest()
            stem = f"slurm-{spec.slurm_job}-{same[:32]}-"
            alike = [call.request.spec.environment for call in earlier if call.request.key.startswith(stem)]
            key = f"{stem}{len(alike)}"
            differing = {name for other in alike[:1] for name, _ in other.items() ^ spec.environment.items()}
            spec.environment[CALLS_DIFFER_IN] = "=".join(sorted({STDIN, *differing} - {CALLS_DIFFER_IN}))
            request = RunRequest("run", key, pwd.getpwuid(peer.uid).pw_name, peer.uid, spec, [], slurm_job.restarts)
            call = Call(request, *this_run, caller.identity, streams=streams, ends=slurm_job.ends)
            self._save(call)
            self._follow(call)
        return key

    def state(self, peer: Peer, key: str, signals: Optional[list[int]] = None) -> dict[str, object]:
        """How the job stands. Of the signals that the caller passes on, it gets back those that must wait."""
        run, waiting = self._find(peer, key), []
        part = self._parts.find(run.call.job, peer.uid)
        for number in signals or ():
            term = number == signal.SIGTERM
            standing = standing_of(self._slurm, run.call.slurm_job, run.call.restarts) if term else "running"
            run.taken_back |= standing == "gone"
            if standing == "unknown" or (standing == "running" and not (part and part.signal(number))):
                waiting.append(number)
        if part and part.taken_back and part.place.restarts == run.call.restarts:
            run.taken_back = True
        news = {"notes": run.notes, "away": run.away, "taken_back": run.taken_back, "waiting": waiting}
        facts = {"offered": run.call.offered, "restarts": run.call.restarts, "bin_dir": self._slurm.bin_dir}
        return {**vars(run.state), **news, **facts, "may_print": run.may_print()}

    def end(self, peer: Peer, key: str, how: Literal["withdrawn", "cancelled"]) -> bool:
        """Have no more of the job in this run of the script. False if Slurm has taken it back, which comes first."""
        run = self._find(peer, key)
        standing = standing_of(self._slurm, run.call.slurm_job, run.call.restarts)
        run.taken_back |= standing == "gone"
        if not run.taken_back:
            run.call.ended = "withdrawn" if standing == "unknown" else how
            self._save(run.call)
        return not run.taken_back

    def join(self, peer: Peer, seat: Seat) -> None:
        """Take an anchor. On the batch host, the job has what the script gave to `nodemend run`."""
        with self._lock:
            calls = [run.call for run in self._runs.values() if not run.gone.is_set()]
        wanted = seat.job, seat.restarts, peer.uid
        mine = next((call for call in calls if (call.job, call.restarts, call.request.uid) == wanted), None)
        script = Script(mine.caller[0], mine.request.spec.environment, mine.streams) if mine else None
        self._parts.join(peer, seat, script)

    def movable(self) -> set[tuple[int, int]]:
        """The id and count of restarts of each of Slurm's jobs that a requeue would cost no work."""
        with self._lock:
            runs = [run for run in self._runs.values() if run.state.movable and not run.gone.is_set()]
        return {(run.call.slurm_job, run.call.restarts) for run in runs} | self._parts.movable()

    def wait_until_gone(self, slurm_job: int, patience: float) -> bool:
        """Whether what ran inside Slurm's job has left the node. Waits that long for one of them at most."""
        if not self._parts.wait_until_gone(slurm_job, patience):
            return False
        with self._lock:
            staying = [run for run in self._runs.values() if run.call.slurm_job == slurm_job and not run.gone.is_set()]
        return not staying or (staying[0].gone.wait(patience / 2) and all(run.gone.is_set() for run in staying))

    def _find(self, peer: Peer, key: str) -> Run:
        run = self._runs.get(key)
        if run is None or run.call.request.uid != peer.uid:
            raise NodemendError("the agent has no record of this run")
        return run

    def _vet(self, peer: Peer, spec: JobSpec, slurm_job: SlurmJob) -> None:
        if slurm_job.uid == peer.uid and (not slurm_job.batch or _under_srun(peer.pid)):
            raise NodemendError(ONLY_IN_BATCH)
        if slurm_job.uid != peer.uid or slurm_job.state not in ALLOCATED or slurm_job.batch_host != self._slurm.node:
            raise NodemendError(f"Slurm's job {spec.slurm_job} is not a job of yours that runs on this node")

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


def _under_srun(pid: int) -> bool:
    """Whether the step that the process descends from is not the batch script. Variables may be the submitter's."""
    while (process := processes.read(pid)) and process.ppid:
        if title := _STEP.match(processes.content(pid, "cmdline")):
            return title[1] != b"batch"
        pid = process.ppid
    return False
