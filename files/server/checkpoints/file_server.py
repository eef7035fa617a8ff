"""The server's line to the agent on the file server."""

from __future__ import annotations

import secrets
from collections.abc import Callable

from ....plugins.module_utils.messages.checkpoints import Chore, ChoreResult, StorageStatus
from ....plugins.module_utils.records import build
from ..cluster import Cluster
from ..nodes import Node
from ..signals import Listeners


class FileServer:
    """Chores are repeated until they are answered. They do not outlive the server: the ledgers say what is owed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._node: Node | None = None
        self._status = StorageStatus()
        self._chores: dict[str, tuple[Chore, Callable[[ChoreResult], object]]] = {}
        self._trouble: str | None = None
        self.on_change: Listeners[[]] = Listeners()
        """`trouble` has changed."""
        for node in cluster.nodes.hosts.values():
            self._hear(node)
        cluster.nodes.on_change.add(self._hear)
        cluster.nodes.on_removed.add(self._forget)

    @property
    def root(self) -> str:
        """Where every host finds the job storage. Empty if the cluster has none."""
        return self._status.root

    @property
    def trouble(self) -> str | None:
        if not self._node:
            return "the cluster has no file server"
        if self._node.state == "down":
            return f"the file server {self._node.name} is down: {self._node.reason}"
        return f"the file server {self._node.name}: {self._status.problem}" if self._status.problem else None

    def ask(self, chore: Chore, then: Callable[[ChoreResult], object]) -> str:
        """Returns a key for `withdraw`."""
        key = secrets.token_hex(8)
        self._chores[key] = chore, then
        self._send()
        return key

    def withdraw(self, key: str) -> None:
        if self._chores.pop(key, None):
            self._send()

    def _send(self) -> None:
        if self._node:
            self._cluster.nodes.notify(self._node, "storage", {key: chore for key, (chore, _) in self._chores.items()})

    def _hear(self, node: Node) -> None:
        said = node.record.status and node.record.status.extras.get("storage")
        host = self._cluster.credentials.hosts.get(node.name)
        if not said or not host or "storage" not in host.duties or self._node not in (None, node):
            return
        new, self._node, self._status = not self._node, node, build(StorageStatus, said, strict=False)
        answered = [
            (self._chores.pop(key)[1], self._status.results[key]) for key in self._status.results.keys() & self._chores
        ]
        if new or answered:
            self._send()
        for then, result in answered:
            then(result)
        if self._trouble != self.trouble:
            self._trouble = self.trouble
            self.on_change()

    def _forget(self, node: Node) -> None:
        if node is self._node:
            self._node = None
