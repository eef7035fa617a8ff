"""This node's parts of the jobs of `nodemend run`. Each belongs to an anchor: a task of a step of Slurm's job."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Optional

from ....plugins.module_utils import processes, state_file
from ....plugins.module_utils.errors import NodemendError, Unreachable, explain
from ....plugins.module_utils.messages.jobs import LIVE_STATES
from ....plugins.module_utils.records import build
from ....plugins.module_utils.recovery.leftovers import Leftover, processes_of
from ...common.messages.slurm import PartRequest, RunState
from ...common.slurm.signals import to_steps
from .. import slurm_place
from ..agent import Agent
from ..attempts import Attempt
from ..local import Peer
from ..slurm_place import Place, Streams
from . import stranded_step
from .control import ALLOCATED, Slurm

Standing = Literal["running", "warned", "gone", "unknown"]
"""Of Slurm's job. One that is `warned` runs out its time of grace before it is preempted."""
BEAT, RETRY = 0.25, 2
SUSPEND_PATIENCE = 900
LINGER = 30
"""A place outlasts its part by this long, so that an attempt that was on its way finds the anchor gone."""
MAX_PARTS = 2000
"""Of one user."""


@dataclass
class Seat:
    """What an anchor says of itself."""

    job: int
    slurm_job: int
    restarts: int
    rank: int
    layout: list[int]
    environment: dict[str, str]


class Script(NamedTuple):
    """The `nodemend run` on the batch host, from which the command inherits."""

    pid: int
    environment: dict[str, str]
    streams: Streams


def standing_of(slurm: Slurm, number: int, restarts: int) -> Standing:
    """The controller changes a job's state before it sends any signal. It may be too busy to answer just afterwards."""
    try:
        job = slurm.job(number)
    except NodemendError:
        return "unknown"
    if job.state in ALLOCATED and job.restarts == restarts:
        return "warned" if job.preempted else "running"
    return "gone"


class Part:
    def __init__(self, place: Place, agent: Agent, slurm: Slurm) -> None:
        self.place, self._agent, self._slurm = place, agent, slurm
        self.taken_back = self.movable = self._over = False
        self.gone = threading.Event()
        """Nothing of the job is left here, and the anchor may end."""
        self._server = agent.config.client()

    def follow(self) -> None:
        """Offer the node for as long as Slurm gives it, and then get the job off it."""
        try:
            self._offer()
            give_up = time.monotonic() + SUSPEND_PATIENCE
            while attempts := self.attempts():
                answered = self._tell("leave")
                for attempt in attempts if time.monotonic() > give_up else ():
                    self._agent.attempts.stop(attempt)
                self._wait(BEAT if answered else RETRY, until=lambda: not self.attempts())
            self.remove_cgroups()
            self.gone.set()
            self._end_stranded_step()
        finally:
            self.gone.set()
            self._server.close()

    def remove_cgroups(self) -> None:
        if self.place.cgroup:
            slurm_place.remove_cgroups(self.place.cgroup, task_has_ended=not self.place.anchor_now())

    def attempts(self) -> list[Attempt]:
        return [each for each in self._agent.attempts.all() if each.job == self.place.job and not each.ended]

    def standing(self) -> Standing:
        standing = "gone" if self.taken_back else standing_of(self._slurm, self.place.slurm_job, self.place.restarts)
        self.taken_back |= standing == "gone"
        return standing

    def signal(self, number: int, *, steps: bool = False) -> bool:
        """Signal the command, or with `steps` the tasks of the launcher's `srun`. False unless the job runs here."""
        root = self.place.attempts_cgroup or self._agent.places.cgroup or ""
        for attempt in self.attempts():
            if attempt.state and attempt.state.status.progress.done == "run":
                members = list(processes_of(Leftover(attempt.name, cgroup=os.path.join(root, attempt.name))))
                if steps:
                    to_steps(members, number)
                else:
                    # The launcher comes first, and starts the command before anything else.
                    for command in sorted(members, key=_inner_pid)[1:2]:
                        processes.send(command, number)
                return True
        return False

    def _end_stranded_step(self) -> None:
        state = None if self._over or self._agent.config.observe else self._tell("leave")
        if state and state.stranded and self.standing() == "gone" and stranded_step.end(self.place):
            message = f"ended the step of Slurm's job {self.place.slurm_job}, which was waiting for a dead node"
            self._agent.event("slurm_step_ended", message)
            time.sleep(BEAT)
            self.remove_cgroups()

    def _wanted(self) -> bool:
        return bool(self.place.anchor_now()) and not self.taken_back

    def _offer(self) -> None:
        began = time.monotonic()
        while self._wanted():
            if self.attempts():
                began = time.monotonic()
                suspended = not self.place.rank and self.place.is_suspended() and self._tell("pause")
                self._wait(RETRY if suspended else BEAT, until=lambda: not self._wanted())
            elif (state := self._tell("join")) and state.state not in LIVE_STATES:
                self._over = True
                return
            else:
                self._wait(BEAT if time.monotonic() < began + 5 else RETRY, until=lambda: not self._wanted())

    def _tell(self, want: Literal["join", "pause", "leave"]) -> RunState | None:
        place = self.place
        request = PartRequest(want, place.job, place.uid, place.restarts, place.rank, place.cpus)
        try:
            state = build(RunState, self._server.post("/v1/agent/slurm-part", request, timeout=10), strict=False)
        except NodemendError:
            return None
        self.movable = state.movable
        return state

    def _wait(self, seconds: float, until: Callable[[], bool]) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not until():
            time.sleep(BEAT / 2)


class Parts:
    def __init__(self, agent: Agent, slurm: Slurm) -> None:
        self._agent, self._slurm = agent, slurm
        self._state_dir = agent.config.state_dir
        self._lock = threading.Lock()
        self._parts: dict[tuple[int, int], Part] = {}

    def resume(self) -> None:
        """Take up those that an earlier run of the agent followed."""
        directory = os.path.join(self._state_dir, slurm_place.DIRECTORY)
        for name in os.listdir(directory) if os.path.isdir(directory) else ():
            if name.endswith(".json") and (place := state_file.load(Place, os.path.join(directory, name))):
                self._follow(place)

    def join(self, peer: Peer, seat: Seat, script: Script | None) -> None:
        """Make the caller the job's anchor here. The server asks Slurm whether that is its right."""
        if not (anchor := processes.read(peer.pid)) or not 0 <= seat.rank < len(seat.layout):
            raise NodemendError("the caller has gone, or has no place in the job")
        job, script = seat.job, script or Script(peer.pid, seat.environment, Streams())
        place = Place(job, peer.uid, seat.slurm_job, seat.restarts, seat.rank, seat.layout, anchor.identity, [])
        place.cgroup, place.srun = slurm_place.task_cgroup(peer.pid), os.path.join(self._slurm.bin_dir, "srun")
        place.step_daemon = stranded_step.daemon_of(anchor, seat.slurm_job)
        place.limits, place.environment, place.streams = _limits(script.pid), script.environment, script.streams
        with self._lock:
            before = self.find(job, peer.uid)
            if before and before.place.anchor == place.anchor:
                return
            if before and not before.gone.is_set():
                raise Unreachable(f"job {job} has yet to leave this node")
            if sum(uid == peer.uid for _, uid in self._parts) >= MAX_PARTS:
                raise NodemendError(f"you have {MAX_PARTS} calls of `nodemend run` on this node, which is the limit")
            try:
                place.cpus = sorted(os.sched_getaffinity(peer.pid))
                os.makedirs(os.path.join(self._state_dir, slurm_place.DIRECTORY), mode=0o700, exist_ok=True)
                slurm_place.forget(self._state_dir, place)
                state_file.save(slurm_place.path(self._state_dir, job, peer.uid), place)
                if place.attempts_cgroup:
                    os.makedirs(place.attempts_cgroup, exist_ok=True)
            except OSError as error:
                raise NodemendError(f"the agent cannot make a place for the job: {explain(error)}") from None
            self._follow(place)

    def find(self, job: int, uid: int) -> Part | None:
        return self._parts.get((job, uid))

    def hold(self, peer: Peer, job: int, signals: list[int]) -> bool:
        """Whether the anchor must stay. It tells of the signals that Slurm has sent to its step."""
        if not (part := self.find(job, peer.uid)) or part.gone.is_set():
            return False
        if (standing := part.standing() if signal.SIGTERM in signals else "running") == "unknown":
            raise Unreachable("Slurm does not say whether it has taken the job back")
        for number in signals:
            if (number != signal.SIGTERM or standing == "running") and not part.place.rank:
                part.signal(number, steps=True)
        return True

    def standing(self, peer: Peer, job: int, uid: Optional[int] = None) -> Standing:
        """Whether Slurm still runs the job that the caller's is inside. A supervisor names the user."""
        part = self.find(job, peer.uid if uid is None or peer.uid != os.geteuid() else uid)
        return part.standing() if part else "gone"

    def movable(self) -> set[tuple[int, int]]:
        """The id and count of restarts of each of Slurm's jobs that a requeue would cost no work."""
        parts = [part for part in list(self._parts.values()) if part.movable and not part.gone.is_set()]
        return {(part.place.slurm_job, part.place.restarts) for part in parts}

    def wait_until_gone(self, slurm_job: int, patience: float) -> bool:
        """For the epilog: whether what ran inside Slurm's job has left the node. It may stay while this waits."""
        give_up = time.monotonic() + patience
        parts = [part for part in list(self._parts.values()) if part.place.slurm_job == slurm_job]
        while (staying := [part for part in parts if not part.gone.is_set()]) and time.monotonic() < give_up:
            for part in staying:
                part.taken_back = True
                slurm_place.note_epilog(self._state_dir, part.place, RETRY)
            staying[0].gone.wait(1)
        return not staying

    def _follow(self, place: Place) -> None:
        key = place.job, place.uid
        part = self._parts[key] = Part(place, self._agent, self._slurm)

        def follow() -> None:
            part.follow()
            time.sleep(LINGER)
            with self._lock:
                if self._parts[key] is part:
                    del self._parts[key]
                    slurm_place.forget(self._state_dir, place)

        self._agent.run(follow)


def _inner_pid(process: processes.Process) -> int:
    """Its PID in the enclosure, which a restore keeps."""
    _, _, rest = processes.content(process.pid, "status").partition(b"\nNSpid:")
    return int(rest.partition(b"\n")[0].split()[-1]) if rest else process.pid


def _limits(pid: int) -> dict[str, tuple[int, int]]:
    """The file lists them by their numbers. Asking with `prlimit` takes a capability that root may lack."""
    rows = processes.content(pid, "limits").decode().replace("unlimited", "-1").splitlines()[1:]
    pairs = ([int(word) for word in row[26:].split()[:2]] for row in rows)
    return {str(number): (soft, hard) for number, (soft, hard) in enumerate(pairs)}
