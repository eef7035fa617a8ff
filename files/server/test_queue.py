"""The special queue of test jobs. It holds one of each for every node, and taking one leaves it there."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from ...plugins.module_utils.errors import Refused
from ...plugins.module_utils.records import build
from ..common.messages.probes import SHIPPED_REVISION, Offer, TestJob, TestResult
from .cluster import Cluster
from .nodes import Node

BASIC = TestJob("basic", '#!/bin/sh\nexec "$NODEMEND_PYTHON" -I -S "$NODEMEND_BASIC_TEST"\n', after_failures=1)
MAX_TESTS = 32
RESULTS_KEPT = 20
"""For each test job on each node."""


@dataclass
class Entry:
    """One revision of a test job, and what the nodes have made of it."""

    test: TestJob
    revision: int
    proven: bool = False
    """It has passed somewhere."""
    doubt: str = ""
    """Why its failures gate no node."""
    failing: list[str] = field(default_factory=list)
    told: bool = False


@dataclass
class _Saved:
    entries: dict[str, Entry] = field(default_factory=lambda: {BASIC.name: Entry(BASIC, SHIPPED_REVISION)})
    last_revision: int = SHIPPED_REVISION


def doubt(proven: bool, failing: int, nodes: int) -> str:
    """Why the test job, not the nodes, may be what is broken. Pure."""
    if not proven:
        return "it has not passed on any node yet"
    return "it fails on most nodes" if failing > 1 and failing * 2 > nodes else ""


class TestQueue:
    """Agents learn from a notice that it has changed, and then fetch their offers."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._store = cluster, cluster.store
        self._saved = build(_Saved, cluster.store.setting("test_jobs", {}), strict=False)
        self.entries = self._saved.entries
        self._announce()
        cluster.nodes.on_removed.add(self._forget)

    def offers(self, node: Node) -> list[Offer]:
        """The node's share of the queue."""
        return [Offer(e.test, e.revision, not e.doubt) for e in self.entries.values() if _suits(e.test, node)]

    def put(self, test: TestJob) -> bool:
        """Add or replace a test job, which is then on trial. False if it is there already."""
        if (old := self.entries.get(test.name)) and old.test == test:
            return False
        if not old and len(self.entries) >= MAX_TESTS:
            raise Refused(400, f"there are {MAX_TESTS} test jobs, which is the limit; remove one first")
        self._saved.last_revision += 1
        self.entries[test.name] = Entry(test, self._saved.last_revision, doubt=doubt(False, 0, 0))
        self._changed()
        return True

    def remove(self, name: str) -> None:
        """Nodes that it gates return."""
        del self.entries[self.named(name).test.name]
        self._store.execute("DELETE FROM test_results WHERE test = ?", (name,))
        self._changed()

    def named(self, name: str) -> Entry:
        """Or a refusal that lists them."""
        if name not in self.entries:
            raise Refused(404, f"there is no test job {name!r}; there are: {', '.join(self.entries) or 'none'}")
        return self.entries[name]

    def take(self, node: Node, result: TestResult) -> None:
        """Keep a result once, and judge the test job by it."""
        entry = self.entries.get(result.test)
        sql = "INSERT OR IGNORE INTO test_results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        if entry and self._store.execute(sql, (node.name, *dataclasses.astuple(result))).rowcount:
            self._store.execute(
                "DELETE FROM test_results WHERE id IN"
                " (SELECT id FROM test_results WHERE test = ? AND node = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                (result.test, node.name, RESULTS_KEPT),
            )
            if result.revision == entry.revision and result.status != "unknown":
                self._judge(entry, node, result)

    def results(self, test: str | None, node: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        rows = self._store.query(
            "SELECT * FROM test_results WHERE (?1 IS NULL OR test = ?1) AND (?2 IS NULL OR node = ?2)"
            " ORDER BY id DESC LIMIT ?3",
            (test, node, limit),
        )
        return [{key: value for key, value in dict(row).items() if key != "key"} for row in rows]

    def _judge(self, entry: Entry, node: Node, result: TestResult) -> None:
        failed = result.status == "fail"
        if failed == (node.name in entry.failing) and (failed or entry.proven):
            return
        entry.failing = [name for name in entry.failing if name != node.name] + [node.name] * failed
        entry.proven |= not failed
        nodes = sum(_suits(entry.test, each) for each in self._cluster.nodes)
        # The default test job is believed about one node before it has passed anywhere.
        presumed = entry.revision == SHIPPED_REVISION and len(entry.failing) < 2
        entry.doubt = doubt(entry.proven or presumed, len(entry.failing), nodes)
        if entry.doubt and failed and not entry.told:
            message = f"test job {result.test} failed on {node.name} ({result.message}); it gates no node, because"
            self._cluster.events.add("alert", f"{message} {entry.doubt}")
        entry.told = bool(entry.doubt) and (entry.told or failed)
        self._changed()

    def _forget(self, node: Node) -> None:
        self._store.execute("DELETE FROM test_results WHERE node = ?", (node.name,))
        for entry in self.entries.values():
            entry.failing = [name for name in entry.failing if name != node.name]
        self._changed()

    def _changed(self) -> None:
        self._store.set_setting("test_jobs", self._saved)
        self._announce()

    def _announce(self) -> None:
        version = ",".join(f"{entry.revision}{'?' * bool(entry.doubt)}" for entry in self.entries.values())
        if self._cluster.nodes.notices.get("test_jobs") != version:
            self._cluster.nodes.notify(None, "test_jobs", version)


def _suits(test: TestJob, node: Node) -> bool:
    return not test.labels or bool(node.record.status and set(test.labels) <= set(node.record.status.capacity.labels))
