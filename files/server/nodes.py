"""What the server knows of each host that runs an agent."""

from __future__ import annotations

import json
import re
import secrets
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from ...plugins.module_utils.errors import Refused
from ...plugins.module_utils.messages.health import Fault
from ...plugins.module_utils.ranges import expand, fold
from ...plugins.module_utils.records import build, to_json
from ..common.messages.agent import NodeStatus
from .credentials import Caller
from .events import Events
from .signals import Listeners, Waiters
from .store import Store

State = Literal["ready", "gated", "drained", "down"]


@dataclass
class Drain:
    """An operator's word, which only an operator lifts."""

    reason: str
    by: str
    time: float


@dataclass
class Record:
    """The part of a node that outlives a restart of the server."""

    status: NodeStatus | None = None
    boot_id: str = ""
    drain: Drain | None = None
    holds: dict[str, str] = field(default_factory=dict)
    """Why automation keeps jobs away, by feature."""
    silent: bool = False
    """Nothing on the node has been heard by its deadline."""
    agent_away: str = ""
    """Why the agent is not polling, when that is known to be no failure of the node."""
    fenced: bool = False
    troubled_since: float | None = None


@dataclass(eq=False)
class Node:
    """A host's record, and its conversation with this run of the server."""

    name: str
    compute: bool
    record: Record
    session: str = ""
    sequence: int = -1
    leaving: bool = False
    polling: bool = False
    """The agent is asking for work."""
    last_poll: object = None
    last_seen: float | None = None
    version: int = 0
    notices: dict[str, Any] = field(default_factory=dict)

    @property
    def faults(self) -> list[Fault]:
        """What gates the node. In observe mode nothing does."""
        status = self.record.status
        return status.health.faults if status and not status.observing else []

    @property
    def takes_jobs(self) -> bool:
        """Whether the queue may place a job here now."""
        status = self.record.status
        return bool(self.polling and status and not status.pause and self.state == "ready")

    @property
    def state(self) -> State:
        """The first that holds of down, drained, gated and ready."""
        return next(self._conditions())[0]

    @property
    def reason(self) -> str:
        """All that keeps jobs away."""
        return "; ".join(reason for _, reason in self._conditions() if reason)

    def _conditions(self) -> Iterator[tuple[State, str]]:
        record, status = self.record, self.record.status
        if status is None:
            yield "down", "its agent has never reported"
        elif record.agent_away or record.silent:
            yield "down", record.agent_away or ("silent, and fenced" if record.fenced else "it has stopped reporting")
        if record.drain:
            yield "drained", record.drain.reason
        for fault in self.faults:
            yield "gated", f"{fault.name}: {fault.message}"
        for reason in record.holds.values():
            yield "gated", reason
        if self.compute and status and not status.health.swept and not status.observing:
            yield "gated", "its first sweep of checks has not ended"
        would = status.health.faults if status and status.observing else []
        yield "ready", "; ".join(f"would be gated by {fault.name}: {fault.message}" for fault in would)


class Nodes:
    """Every change to a node goes through here, so that it is stored, logged and told."""

    def __init__(self, store: Store, events: Events) -> None:
        self._store, self._events = store, events
        self._epoch = secrets.token_hex(4)
        self.hosts: dict[str, Node] = {}
        """Login and storage hosts too."""
        self.notices: dict[str, Any] = {}
        self.polls = Waiters()
        self.on_change: Listeners[[Node]] = Listeners()
        """Its state, reason, faults, capacity or readiness for work may have changed."""
        self.on_status: Listeners[[Node]] = Listeners()
        """A status has arrived, with fresh measurements."""
        self.on_fenced: Listeners[[Node, str]] = Listeners()
        self.on_removed: Listeners[[Node]] = Listeners()
        self._told: dict[str, tuple[State, list[str]]] = {}

    def __iter__(self) -> Iterator[Node]:
        """The compute nodes."""
        return (node for node in self.hosts.values() if node.compute)

    def follow(self, hosts: Mapping[str, Caller]) -> None:
        """Have a node for each host that holds a credential, and no other."""
        for name in self.hosts.keys() - hosts.keys():
            self._told.pop(name, None)
            self.on_removed(self.hosts.pop(name))
            self._store.later(("node", name), partial(self._store.execute, "DELETE FROM nodes WHERE name = ?", (name,)))
            self.polls.wake(name)
        arrived = hosts.keys() - self.hosts.keys()
        for name, host in hosts.items():
            compute, node = "compute" in host.duties, self.hosts.get(name)
            if node and node.compute != compute:
                node.compute = compute
                self.on_change(node)
            elif not node and "runner" not in host.duties:
                row = self._store.one("SELECT record FROM nodes WHERE name = ?", (name,))
                record = build(Record, json.loads(row["record"]), strict=False) if row else Record()
                node = self.hosts[name] = Node(name, compute, record)
                self._told[name] = _gist(node)
                self.on_change(node)
        if arrived:
            self.hosts = dict(sorted(self.hosts.items(), key=lambda item: _in_natural_order(item[0])))

    def named(self, pattern: str) -> list[Node]:
        """The compute nodes in a pattern such as `n[1-4]`; all must exist."""
        names = expand(pattern)
        if unknown := [name for name in names if name not in self.hosts or not self.hosts[name].compute]:
            raise Refused(404, f"there is no node {fold(unknown)[:200]}; `nodemend nodes` lists them")
        if not names:
            raise Refused(400, "name at least one node")
        return [self.hosts[name] for name in names]

    def one(self, name: str) -> Node:
        """The compute node of that name."""
        node, *others = self.named(name)
        if others:
            raise Refused(400, "name one node")
        return node

    def changed(self, node: Node) -> None:
        """Store the node's record, log a new state, and tell the listeners."""
        record = node.record
        troubled = bool(node.faults) or (record.silent and not record.agent_away)
        record.troubled_since = (record.troubled_since or time.time()) if troubled else None
        self._store.later(
            ("node", node.name),
            lambda: self._store.execute("REPLACE INTO nodes VALUES (?, ?)", (node.name, _stored(record))),
        )
        if self._told.get(node.name) != (gist := _gist(node)):
            self._told[node.name] = gist
            self._events.add(node.state, node.reason or "it is in service", node=node.name)
        self.on_change(node)

    def take_status(self, node: Node, status: NodeStatus) -> None:
        """Accept what the agent says. Fresh measurements alone are not worth a write."""
        for result in status.health.results:
            # Thousands of nodes send the same words.
            result.name = sys.intern(result.name)
            result.measurements = {sys.intern(key): value for key, value in result.measurements.items()}
        before, node.record.status = node.record.status, status
        if before is None or _lasting(before) != _lasting(status):
            self.changed(node)
        self.on_status(node)

    def set_polling(self, node: Node, polling: bool) -> None:
        """Note whether the agent is asking for work."""
        if node.polling != polling:
            node.polling = polling
            self.on_change(node)

    def drain(self, node: Node, drain: Drain | None) -> None:
        """Set or lift an operator's drain."""
        node.record.drain = drain
        self.changed(node)

    def hold(self, node: Node, feature: str, reason: str | None) -> None:
        """Keep new jobs away for a feature's reason, or stop doing so."""
        if node.record.holds.get(feature) != reason:
            if reason is None:
                del node.record.holds[feature]
            else:
                node.record.holds[feature] = reason
            self.changed(node)

    def fence(self, node: Node, proof: str) -> None:
        """Take it as certain that nothing runs on the node any more, so that its jobs may start elsewhere."""
        node.record.fenced = True
        self._events.add("fenced", proof, node=node.name)
        self.changed(node)
        self.on_fenced(node, proof)

    def notify(self, node: Node | None, key: str, value: object) -> None:
        """Put `value` in the orders of one host, or of all, until the server restarts. None takes it out."""
        notices = node.notices if node else self.notices
        if value is None:
            notices.pop(key, None)
        else:
            notices[key] = value
        for each in [node] if node else self.hosts.values():
            self.wake(each)

    def wake(self, node: Node) -> None:
        """The node's orders have changed."""
        node.version += 1
        self.polls.wake(node.name)

    def version(self, node: Node) -> str:
        """Names the node's present orders, uniquely over restarts."""
        return f"{self._epoch}.{node.version}"


def _stored(record: Record) -> str:
    """Without the checks that pass: they are most of a record, and the agent sends them again when it connects."""
    if status := record.status:
        results = [result for result in status.health.results if result.status != "pass"]
        record = replace(record, status=replace(status, health=replace(status.health, results=results)))
    return to_json(record)


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _gist(node: Node) -> tuple[State, list[str]]:
    return node.state, [fault.name for fault in node.faults]


def _lasting(status: NodeStatus) -> object:
    return (
        status.capacity,
        status.health.swept,
        status.health.faults,
        status.observing,
        status.pause,
        status.foreign_jobs,
        status.extras,
    )
