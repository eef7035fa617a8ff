"""Decides when a node is silent."""

import itertools
import math
from collections.abc import Collection

from ..clock import Clock
from ..config import Heartbeat
from ..jobs.table import Jobs
from .records import Node
from .table import Nodes

ROLL_CALL = 2
"""This long before a node's deadline, a few others are asked to show that they get through."""
WITNESSES = 5
MAX_SLOWDOWN = 4
LONGEST_RETRY = 10
"""An agent that cannot reach the server tries again within this many seconds."""


class Liveness:
    """Keeps the nodes' deadlines on a clock that stands still while the server is stalled, so no node pays for that."""

    def __init__(self, heartbeat: Heartbeat, clock: Clock, nodes: Nodes, jobs: Jobs) -> None:
        self._heartbeat, self._clock, self._nodes, self._jobs = heartbeat, clock, nodes, jobs
        self._slowdown, self._stalled = 1.0, 0.0
        self._next_tick = clock.now()
        self._last_heard = self._last_roll_call = 0.0
        self._deadlines: dict[str, float] = {}
        self._agent_deadlines: dict[str, float] = {}
        self.late: Collection[str] = ()
        """The nodes that will be silent unless they are heard within ROLL_CALL."""

    def hear(self, node: Node, *, agent: bool = True) -> float:
        """Note a sign of life, from the agent or a supervisor, and return how long the node's poll may be held."""
        beat, now, jobs = self._heartbeat, self._now(), self._jobs
        closely = jobs.checkpointed and any(job.spec.checkpoint for job in jobs.on(node.name))
        interval, grace = (beat.close_interval, beat.close_grace) if closely else (beat.interval, beat.grace)
        node.last_seen = self._clock.date()
        self._deadlines[node.name] = now + (interval + grace) * self._slowdown
        if agent:
            self._agent_deadlines[node.name] = self._deadlines[node.name]
        if node.compute:
            self._last_heard = now
        if node.record.silent or node.record.fenced:
            self._nodes.update(node, silent=False, fenced=False, last_seen=None)
        return interval * self._slowdown

    def agent_is_overdue(self, node: Node) -> bool:
        """Whether the node would be silent but for its supervisors."""
        return self._now() > self._agent_deadlines.get(node.name, 0)

    def roll_call_left(self) -> float:
        """For how long a node that came back while the server was away may still be unheard."""
        return self._clock.started + min(LONGEST_RETRY, self._heartbeat.grace) - self._clock.now()

    def follow(self, node: Node) -> None:
        record, beat = node.record, self._heartbeat
        if node.name not in self._nodes.hosts:
            self._deadlines.pop(node.name, None)
            self._agent_deadlines.pop(node.name, None)
        elif record.status and not record.silent:
            # After a restart of the server, all nodes come back at once and need longer.
            self._deadlines.setdefault(node.name, self._now() + 3 * (beat.interval + beat.grace))
        elif (
            record.silent and record.agent_away and any(job.attempt.stage == "run" for job in self._jobs.on(node.name))
        ):
            # The jobs' supervisors would speak for a node whose agent alone was away.
            self._nodes.update(node, agent_away="")

    def tick(self, next_in: float) -> None:
        """Mark the nodes that are silent. The next tick is due in `next_in` seconds."""
        lag = max(0, self._clock.now() - self._next_tick)
        self._stalled, self._next_tick = self._stalled + lag, self._clock.now() + next_in
        self._slowdown = min(MAX_SLOWDOWN, max(1, self._slowdown * (1.25 if lag > 0.5 else 0.9)))
        self.late = ()
        if min(self._deadlines.values(), default=math.inf) < self._now() + ROLL_CALL:
            self._judge(self._now())

    def _now(self) -> float:
        return min(self._clock.now(), self._next_tick) - self._stalled

    def _judge(self, now: float) -> None:
        """Silence counts only while other nodes get through; else it may be the server that is cut off."""
        due = {name: deadline for name, deadline in self._deadlines.items() if deadline < now + ROLL_CALL}
        self.late = due.keys()
        others = (node for node in self._nodes if node.session.polling and node.name not in due)
        witnesses = list(itertools.islice(others, WITNESSES))
        if now - self._last_roll_call > 1:
            self._last_roll_call = now
            for witness in witnesses:
                self._nodes.wake(witness)
        late = [name for name, deadline in due.items() if deadline < now]
        if now - self._last_heard > ROLL_CALL + 1 if witnesses else len(late) < len(due):
            return
        for node in filter(None, map(self._nodes.hosts.get, late)):
            del self._deadlines[node.name]
            self._nodes.set_polling(node, False)
            self._nodes.update(node, silent=True, last_seen=node.last_seen)
