"""All nodes, and the one way to change their records."""

import json
import secrets
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.health import CheckResult
from ....plugins.module_utils.ranges import expand, fold
from ....plugins.module_utils.records import build, to_json
from ...common.messages.agent import NodeStatus
from ..access.credentials import Caller, Credentials
from ..clock import Clock
from ..events.log import Events
from ..store.sql import upsert
from ..store.store import Store, amended
from ..waiters import Waiters
from .records import Extras, Node, Record, State, natural_order


class Nodes:
    """`changed` holds those that the other parts have yet to follow: at the start, all."""

    def __init__(self, store: Store, clock: Clock, events: Events, credentials: Credentials) -> None:
        self._store, self._clock, self._events, self._credentials = store, clock, events, credentials
        self._epoch = secrets.token_hex(4)
        self._granted: Mapping[str, Caller] = {}
        self.polls = Waiters()
        self.hosts: dict[str, Node] = {}
        """Login and storage hosts too."""
        for name, stored in store.query("SELECT name, record FROM nodes ORDER BY name"):
            record = build(Record, json.loads(stored), strict=False)
            node = self.hosts[name] = Node(name, record, last_seen=record.last_seen)
            if record.status:
                node.extras, node.checks = _extras(record.status), record.status.health.results
        self.changed: dict[Node, None] = {}
        self.follow_grants()

    def __iter__(self) -> Iterator[Node]:
        """The compute nodes."""
        return (node for node in self.hosts.values() if node.compute)

    def follow_grants(self) -> None:
        """Have a node for each host that holds a credential, and no other."""
        if (granted := self._credentials.hosts) is self._granted:
            return
        self._granted, before = granted, self.hosts
        names = [name for name, host in granted.items() if "runner" not in host.duties]
        self.hosts = {name: before.get(name) or Node(name, Record()) for name in sorted(names, key=natural_order)}
        for node in (before | self.hosts).values():
            duties = granted[node.name].duties if node.name in self.hosts else frozenset()
            if node.duties != duties or node.name not in self.hosts:
                node.duties = duties
                self.touch(node) if node.name in self.hosts else self._save(node)
                self.wake(node)

    def calling(self, caller: Caller) -> Node:
        """The host that a credential may speak for."""
        self.follow_grants()
        if node := self.hosts.get(caller.name):
            return node
        raise Refused(403, f"{caller.name} is not a node of this cluster")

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

    def update(self, node: Node, **changes: Any) -> None:
        """Change and save the node's record, and log a new state."""
        before, told = node.record, _gist(node)
        record = node.record = amended(before, **changes)  # type: ignore[misc]
        troubled = (node.faults or node.lost) and not record.maintenance
        since = (before.troubled_since or self._clock.now()) if troubled else None
        status = record.status and _with_checks(record.status, node.checks if node.state == "down" else [])
        node.record = amended(record, troubled_since=since, status=status)  # type: ignore[misc]
        if node.record == before:
            return
        self._save(node)
        if told != _gist(node):
            self._events.add(node.state, node.reason or "it is in service", node=node.name)
        if node.under_slurm and (before.drain, before.holds) != (record.drain, record.holds):
            self.wake(node)

    def take_status(self, node: Node, status: NodeStatus) -> None:
        """Accept what the agent says. Fresh measurements alone are not worth a write."""
        for result in status.health.results:
            # Thousands of nodes send the same words.
            result.name = sys.intern(result.name)
            result.measurements = {sys.intern(key): value for key, value in result.measurements.items()}
        if not node.record.status or status.extras != node.record.status.extras:
            node.extras = _extras(status)
        node.checks = status.health.results
        self.update(node, status=status, slurm=node.extras.slurm or node.record.slurm)

    def set_polling(self, node: Node, polling: bool) -> None:
        """Note whether the agent is asking for work."""
        if node.session.polling != polling:
            node.session.polling = polling
            self.touch(node)

    def hold(self, node: Node, subject: str, reason: str) -> None:
        """Keep new jobs away for a reason, or with none stop doing so."""
        if node.record.holds.get(subject, "") != reason:
            self.update(node, holds={key: why for key, why in (node.record.holds | {subject: reason}).items() if why})

    def touch(self, node: Node) -> None:
        """Have the other parts look at the node again."""
        self.changed[node] = None
        self._store.plan_commit()

    def wake(self, node: Node) -> None:
        """End the node's poll, for its orders have changed."""
        node.version += 1
        self.polls.wake(node.name)

    def version(self, node: Node) -> str:
        """Names the node's present orders, uniquely over restarts."""
        return f"{self._epoch}.{node.version}"

    def _save(self, node: Node) -> None:
        def write() -> None:
            if node.name not in self.hosts:
                self._store.execute("DELETE FROM nodes WHERE name = ?", (node.name,))
            else:
                self._store.execute(upsert("nodes", "name", "record"), (node.name, to_json(node.record)))

        self._store.defer("nodes", node.name, write)
        self.touch(node)


def _extras(status: NodeStatus) -> Extras:
    return build(Extras, status.extras, "status.extras", strict=False)


def _with_checks(status: NodeStatus, checks: list[CheckResult]) -> NodeStatus:
    return status if status.health.results == checks else replace(status, health=replace(status.health, results=checks))


def _gist(node: Node) -> tuple[State, list[str]]:
    return node.state, [fault.name for fault in node.faults]
