"""The attempts on this node, as the agent follows them through their supervisors."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import os
import selectors
import shutil
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Callable

from ...plugins.module_utils import processes, state_file
from ...plugins.module_utils.local_socket import at_path
from ...plugins.module_utils.messages.jobs import JobSpec
from ...plugins.module_utils.recovery import leftovers
from ..common.messages.agent import Assignment, AttemptOrder, AttemptStatus, Outcome
from . import kernel
from .clock import Moment, since_boot
from .link import HEARTBEAT_FILE, LOCAL_JOBS, OUTPUT, SOCKET, STATE_FILE, AgentMessage, Link, SupervisorState
from .spawner import Spawner
from .supervisor.output import first_kept

log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 2.5
BOOT = "boot"
"""A link in each attempt's directory, to the id of the boot in which it began."""


@dataclass(eq=False)
class Attempt:
    """One attempt on this node. It has no `state` until its supervisor has sent one, or it has ended without."""

    job: int
    number: int
    directory: str
    assignment: Assignment | None = None
    """Unknown for one that an earlier run of the agent started."""
    order: AttemptOrder | None = None
    link: Link | None = None
    supervised: bool = False
    state: SupervisorState | None = None
    aborted: bool = False
    """Its supervisor has been told to kill it."""
    wanted_at: float = float("-inf")
    """When the server last said that it should run, which it does with every answer to a poll."""
    settled: threading.Event = field(default_factory=threading.Event)
    """It has ended, and whose fault that was is decided."""

    @property
    def name(self) -> str:
        """`JOB.ATTEMPT`."""
        return f"{self.job}.{self.number}"

    @property
    def ended(self) -> bool:
        """Whether its processes are gone."""
        return self.state is not None and self.state.status.phase == "ended"


class Attempts:
    """The table of the node's attempts. `admit` says why a job cannot start now. `on_news` must not block."""

    def __init__(
        self,
        state_dir: str,
        places: leftovers.Places,
        spawner: Spawner | None,
        admit: Callable[[JobSpec], str | None],
        on_news: Callable[[Attempt], None],
    ) -> None:
        self._root, self._heartbeat_file = os.path.join(state_dir, "attempts"), os.path.join(state_dir, HEARTBEAT_FILE)
        self._places, self._spawner, self._admit, self._on_news = places, spawner, admit, on_news
        self._lock = threading.RLock()
        self._all: dict[str, Attempt] = {}
        self._selector = selectors.EpollSelector()
        self._local_ids = itertools.count(LOCAL_JOBS + int(time.time() * 1000))
        self._busy = threading.Event()

    def recover(self) -> None:
        """Find the attempts that an earlier run of the agent left, and hear from each."""
        with contextlib.suppress(OSError):
            os.makedirs(self._root, mode=0o700, exist_ok=True)
            os.close(os.open(self._heartbeat_file, os.O_CREAT, 0o600))
        for name in filter(leftovers.ATTEMPT.fullmatch, os.listdir(self._root) if os.path.isdir(self._root) else ()):
            attempt = self._add(*map(int, name.split(".")))
            attempt.supervised = True
            attempt.state = _final_state(attempt)
            if attempt.job >= LOCAL_JOBS:
                attempt.order = AttemptOrder(attempt.job, attempt.number, "stop")
                threading.Thread(target=self._discard, args=(attempt,), daemon=True).start()
            self._connect(attempt)
            if attempt.ended:
                self._on_news(attempt)

    def all(self) -> list[Attempt]:
        """Every attempt whose end the server does not have yet, the agent's own jobs included."""
        with self._lock:
            return list(self._all.values())

    def live(self) -> frozenset[str]:
        """The names of those that have not ended. Each is listed before anything is made for it."""
        return frozenset(attempt.name for attempt in self.all() if not attempt.ended)

    def obey(self, order: AttemptOrder) -> Attempt:
        """Bring one attempt into line with the server's order."""
        assignment, order.assignment = order.assignment, None
        with self._lock:
            attempt = self._all.get(f"{order.job}.{order.attempt}") or self._add(order.job, order.attempt)
            attempt.assignment = attempt.assignment or assignment
            news, attempt.order = attempt.order != order, order
            attempt.wanted_at = float("-inf") if order.want == "stop" else time.monotonic()
            if attempt.supervised or attempt.ended:
                # A checkpointed job also learns that it still counts, before it shows its output.
                if (news or order.checkpoint) and attempt.link:
                    attempt.link.send(AgentMessage(order))
                return attempt
        if order.want == "stop":
            self._end(attempt, "stopped", "")
        elif attempt.assignment is None:
            self._end(attempt, "lost", "the node has no record of it")
        elif order.want == "run" or attempt.assignment.spec.prepares_first:
            if why := self._admit(attempt.assignment.spec):
                self._end(attempt, "declined", why)
            else:
                self._start(attempt)
        return attempt

    def decline(self, job: int, number: int, reason: str) -> None:
        """Turn an attempt away, unless the node has it already."""
        if f"{job}.{number}" not in self._all:
            self._end(self._add(job, number), "declined", reason)

    def start_local(self, spec: JobSpec, user: str, uid: int, node: str) -> Attempt:
        """Run a job of the agent's own, also as a system user. Wait for `settled`, then `release` it."""
        attempt = self._add(next(self._local_ids), 1)
        attempt.assignment = Assignment(attempt.job, 1, user, uid, spec, [node])
        attempt.order = AttemptOrder(attempt.job, 1, "run", spec.time_limit)
        self._start(attempt)
        return attempt

    def stop(self, attempt: Attempt) -> None:
        """End an attempt, if it has not ended."""
        if not attempt.ended:
            self.obey(AttemptOrder(attempt.job, attempt.number, "stop"))

    def abort(self, attempt: Attempt, reason: str) -> None:
        """Have a job killed at once, as its own failure."""
        with self._lock:
            if attempt.link and attempt.order:
                attempt.aborted = True
                attempt.link.send(AgentMessage(attempt.order, reason))

    def output_start(self, attempt: Attempt) -> int:
        """Where the output begins that an earlier run of the agent has not dropped."""
        if attempt.assignment is None:
            with contextlib.suppress(OSError), open(os.path.join(attempt.directory, OUTPUT), "rb") as file:
                return first_kept(file.fileno())
        return 0

    def drop_output(self, attempt: Attempt, offset: int) -> None:
        """Give back the space of the output that the server has."""
        with contextlib.suppress(OSError), open(os.path.join(attempt.directory, OUTPUT), "r+b") as file:
            kernel.punch_hole(file.fileno(), offset)

    def output(self, attempt: Attempt, offset: int, size: int) -> bytes:
        """A piece of what the attempt has written."""
        try:
            with open(os.path.join(attempt.directory, OUTPUT), "rb") as file:
                return os.pread(file.fileno(), size, offset)
        except FileNotFoundError:
            return b""

    def release(self, attempt: Attempt) -> None:
        """Forget an ended attempt, and let its supervisor go."""
        with self._lock:
            if attempt.link:
                attempt.link.send(AgentMessage())
            # Before the name can be used again: a half-removed directory must not meet a new supervisor.
            shutil.rmtree(attempt.directory, ignore_errors=True)
            self._all.pop(attempt.name, None)

    def watch(self) -> None:
        """Hear the supervisors for ever, and show them that the agent is awake."""
        next_beat = 0.0
        while True:
            self._busy.wait()
            if (now := time.monotonic()) >= next_beat:
                next_beat = now + 0.5
                with contextlib.suppress(OSError):
                    os.utime(self._heartbeat_file, (0, now + HEARTBEAT_SECONDS))
            for key, _ in self._selector.select(0.5):
                self._hear(*key.data)
            with self._lock:
                if not self._selector.get_map():
                    self._busy.clear()

    def _add(self, job: int, number: int) -> Attempt:
        attempt = Attempt(job, number, os.path.join(self._root, f"{job}.{number}"))
        with self._lock:
            self._all[attempt.name] = attempt
        return attempt

    def _start(self, attempt: Attempt) -> None:
        assert attempt.order and attempt.assignment
        if self._spawner is None:
            self._end(attempt, "declined", "this host is not a compute node")
            return
        try:
            os.makedirs(attempt.directory, mode=0o700)
            os.symlink(processes.boot_id(), os.path.join(attempt.directory, BOOT))
            with socket.socket(socket.AF_UNIX) as listener:
                at_path(listener.bind, os.path.join(attempt.directory, SOCKET))
                listener.listen()
                self._spawner.spawn(attempt.directory, listener, attempt.assignment)
        except OSError as error:
            self._end(attempt, "declined", f"cannot start a supervisor: {error}")
            return
        attempt.supervised = True
        self._connect(attempt, attempt.assignment)

    def _connect(self, attempt: Attempt, assignment: Assignment | None = None) -> None:
        """Connect to the supervisor. If none listens, it is dead."""
        channel = socket.socket(socket.AF_UNIX)
        try:
            at_path(channel.connect, os.path.join(attempt.directory, SOCKET))
        except OSError:
            channel.close()
            if not attempt.ended:
                threading.Thread(target=self._clean_up_orphan, args=(attempt,), daemon=True).start()
            return
        with self._lock:
            link = attempt.link = Link(channel, 10)
            self._selector.register(channel, selectors.EVENT_READ, (attempt, link))
            self._busy.set()
            if attempt.order:
                link.send(AgentMessage(dataclasses.replace(attempt.order, assignment=assignment)))

    def _hear(self, attempt: Attempt, link: Link) -> None:
        heard = link.receive(SupervisorState)
        if heard is None:
            with self._lock:
                self._selector.unregister(link.channel)
                link.channel.close()
                attempt.link = None
                released = self._all.get(attempt.name) is not attempt
            if not released:
                self._connect(attempt)
        elif heard and not attempt.ended:
            attempt.state = heard[-1]
            self._on_news(attempt)

    def _clean_up_orphan(self, attempt: Attempt) -> None:
        """End an attempt whose supervisor is gone. Nothing of the job may be left when that is reported."""
        if last := _final_state(attempt):
            attempt.state = last
            self._on_news(attempt)
            return
        mine = [left for left in leftovers.observe(self._places) if left.attempt == attempt.name]
        while leftovers.apply(mine).survivors:
            time.sleep(5)
        if os.path.islink(boot := os.path.join(attempt.directory, BOOT)) and os.readlink(boot) != processes.boot_id():
            self._end(attempt, "lost", "the node rebooted", ago=since_boot())
        elif os.path.exists(os.path.join(attempt.directory, OUTPUT)):
            self._end(attempt, "lost", "its supervisor died, or the node rebooted")
        else:
            self._end(attempt, "declined", "its supervisor did not start")

    def _end(self, attempt: Attempt, outcome: Outcome, reason: str, ago: float = 0) -> None:
        output = os.path.join(attempt.directory, OUTPUT)
        size = os.path.getsize(output) if os.path.exists(output) else 0
        status = AttemptStatus(attempt.job, attempt.number, "ended", outcome, None, reason)
        attempt.state = SupervisorState(status, output_size=size, ended=Moment.ago(ago))
        self._on_news(attempt)

    def _discard(self, attempt: Attempt) -> None:
        attempt.settled.wait()
        self.release(attempt)


def _final_state(attempt: Attempt) -> SupervisorState | None:
    """What the supervisor saved at the attempt's end, if the file holds that."""
    state = state_file.load(SupervisorState, os.path.join(attempt.directory, STATE_FILE))
    saved = state and (state.status.job, state.status.attempt, state.status.phase)
    return state if saved == (attempt.job, attempt.number, "ended") else None
