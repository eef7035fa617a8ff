"""The special queue of test jobs. It holds one of each for every node, and taking one leaves it there."""

import dataclasses
from dataclasses import dataclass, field, replace
from typing import Any

from ....plugins.module_utils.errors import Refused
from ...common.messages.probes import SHIPPED_REVISION, Offer, TestJob, TestResult
from ..events.log import Events
from ..store.store import Store
from .records import Node
from .table import Nodes

BASIC = TestJob("basic", '#!/bin/sh\nexec "$NODEMEND_PYTHON" -I -S "$NODEMEND_BASIC_TEST"\n', after_failures=1)
MAX_TESTS = 32
RESULTS_KEPT = 20
"""For each test job on each node."""


@dataclass(frozen=True)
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


def doubt(proven: bool, failing: int, nodes: int) -> str:
    """Why the test job, not the nodes, may be what is broken. Pure."""
    if not proven:
        return "it has not passed on any node yet"
    return "it fails on most nodes" if failing > 1 and failing * 2 > nodes else ""


class Probes:
    """Agents learn from a notice that it has changed, and then fetch their offers."""

    def __init__(self, store: Store, events: Events, nodes: Nodes) -> None:
        self._store, self._events, self._nodes = store, events, nodes
        self.entries, self._revision = store.saved("test_jobs", Entry), store.saved("test_revision", int)
        if not self._revision:
            self._revision[""], self.entries[BASIC.name] = SHIPPED_REVISION, Entry(BASIC, SHIPPED_REVISION)

    @property
    def version(self) -> str:
        """The notice."""
        return ",".join(f"{entry.revision}{'?' * bool(entry.doubt)}" for _, entry in sorted(self.entries.items()))

    def offers(self, node: Node) -> list[Offer]:
        """The node's share of the queue."""
        return [Offer(e.test, e.revision, not e.doubt) for _, e in sorted(self.entries.items()) if _suits(e.test, node)]

    def put(self, test: TestJob) -> bool:
        """Add or replace a test job, which is then on trial. False if it is there already."""
        if (old := self.entries.get(test.name)) and old.test == test:
            return False
        if not old and len(self.entries) >= MAX_TESTS:
            raise Refused(400, f"there are {MAX_TESTS} test jobs, which is the limit; remove one first")
        self._revision[""] += 1
        self.entries[test.name] = Entry(test, self._revision[""], doubt=doubt(False, 0, 0))
        self._announce()
        return True

    def remove(self, name: str) -> None:
        """Nodes that it gates return."""
        del self.entries[self.named(name).test.name]
        self._store.execute("DELETE FROM test_results WHERE test = ?", (name,))
        self._announce()

    def named(self, name: str) -> Entry:
        """Or a refusal that lists them."""
        if name not in self.entries:
            raise Refused(404, f"there is no test job {name!r}; there are: {', '.join(self.entries) or 'none'}")
        return self.entries[name]

    def take(self, node: Node, result: TestResult) -> None:
        """Keep a result once, and judge the test job by it."""
        entry = self.entries.get(result.test)
        sql = (
            "INSERT INTO test_results (node, key, test, revision, time, occasion, status, message, seconds, output)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        )
        if entry and self._store.execute(sql, (node.name, *dataclasses.astuple(result))).rowcount:
            self._store.execute(
                "DELETE FROM test_results WHERE id IN"
                " (SELECT id FROM test_results WHERE test = ? AND node = ? ORDER BY id DESC LIMIT 1000000 OFFSET ?)",
                (result.test, node.name, RESULTS_KEPT),
            )
            if result.revision == entry.revision and result.status != "unknown" and not node.record.maintenance:
                self._judge(entry, node, result)

    def results(self, test: str | None, node: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        rows = self._store.query(
            "SELECT * FROM test_results WHERE test = coalesce(?1, test) AND node = coalesce(?2, node)"
            " ORDER BY id DESC LIMIT ?3",
            (test, node, limit),
        )
        return [{key: value for key, value in dict(row).items() if key != "key"} for row in rows]

    def _judge(self, entry: Entry, node: Node, result: TestResult) -> None:
        failed = result.status == "fail"
        if failed == (node.name in entry.failing) and (failed or entry.proven):
            return
        failing = [name for name in entry.failing if name != node.name] + [node.name] * failed
        proven, nodes = entry.proven or not failed, sum(_suits(entry.test, each) for each in self._nodes)
        # The default test job is believed about one node before it has passed anywhere.
        why = doubt(proven or (entry.revision == SHIPPED_REVISION and len(failing) < 2), len(failing), nodes)
        if why and failed and not entry.told:
            message = f"test job {result.test} failed on {node.name} ({result.message}); it gates no node, because"
            self._events.add("alert", f"{message} {why}")
        told = bool(why) and (entry.told or failed)
        self.entries[result.test] = replace(entry, proven=proven, doubt=why, failing=failing, told=told)
        if bool(why) != bool(entry.doubt):
            self._announce()

    def forget(self, node: Node) -> None:
        """Drop the results of a node that has left the cluster."""
        self._store.execute("DELETE FROM test_results WHERE node = ?", (node.name,))
        for name, entry in self.entries.items():
            self.entries[name] = replace(entry, failing=[each for each in entry.failing if each != node.name])

    def _announce(self) -> None:
        for node in self._nodes.hosts.values():
            self._nodes.wake(node)


def _suits(test: TestJob, node: Node) -> bool:
    return not test.labels or bool(node.record.status and set(test.labels) <= set(node.record.status.capacity.labels))
