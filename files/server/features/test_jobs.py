"""The routes for test jobs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages import NAME, Message
from ...common.messages.probes import TEST_NAME, Offer, TestJob, TestResults
from ..api import Call, route
from ..cluster import Cluster
from ..test_queue import BASIC, TestQueue


@dataclass
class ResultListing(Message):
    """Newest first."""

    test: str | None = field(default=None, metadata={"pattern": TEST_NAME})
    node: str | None = field(default=None, metadata={"pattern": NAME})
    limit: int = field(default=100, metadata={"ge": 1, "le": 2000})


def setup(cluster: Cluster) -> None:
    """Fill the queue."""
    cluster.attach(TestQueue(cluster))


@route("GET", "/v1/test-jobs", "operator")
async def list_test_jobs(call: Call) -> list[dict[str, Any]]:
    """List the test jobs. `doubt` says why one gates no node."""
    return [
        {**vars(entry.test), "revision": entry.revision, "doubt": entry.doubt, "failing": entry.failing}
        for entry in call.cluster.part(TestQueue).entries.values()
    ]


@route("POST", "/v1/test-jobs", "operator")
async def put_test_job(call: Call, body: TestJob) -> dict[str, bool]:
    """Add or replace a test job. It gates no node until it has passed on one."""
    return _put(call, body)


@route("POST", "/v1/test-jobs/restore", "operator")
async def restore_test_job(call: Call) -> dict[str, bool]:
    """Put back the test job `basic` as it was shipped."""
    return _put(call, BASIC)


@route("POST", "/v1/test-jobs/{name}/remove", "operator")
async def remove_test_job(call: Call) -> None:
    """Remove a test job and its results."""
    call.cluster.part(TestQueue).remove(call["name"])
    call.cluster.events.add("test_job", f"{call.caller.name} removed test job {call['name']}")


@route("GET", "/v1/test-results", "operator")
async def list_test_results(call: Call, query: ResultListing) -> list[dict[str, Any]]:
    """List the results of test jobs."""
    queue = call.cluster.part(TestQueue)
    if query.node:
        call.cluster.nodes.named(query.node)
    if query.test:
        queue.named(query.test)
    return queue.results(query.test, query.node, query.limit)


@route("GET", "/v1/agent/test-jobs", "compute")
async def offers(call: Call) -> list[Offer]:
    """Take the calling node's test jobs."""
    return call.cluster.part(TestQueue).offers(call.node)


@route("POST", "/v1/agent/test-results", "compute")
async def report_results(call: Call, body: TestResults) -> None:
    """Say how test jobs ended on the calling node."""
    for result in body.results:
        call.cluster.part(TestQueue).take(call.node, result)


def _put(call: Call, test: TestJob) -> dict[str, bool]:
    changed = call.cluster.part(TestQueue).put(test)
    if changed:
        call.cluster.events.add("test_job", f"{call.caller.name} set test job {test.name}")
    return {"changed": changed}
