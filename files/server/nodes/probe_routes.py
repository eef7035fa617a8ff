"""The routes for test jobs."""

from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages import NAME, Message
from ...common.messages.probes import TEST_NAME, Offer, TestJob, TestResults
from ..api import Call, route
from ..events.log import Events
from .probes import BASIC, Probes
from .table import Nodes


@dataclass
class ResultListing(Message):
    """Newest first."""

    test: str | None = field(default=None, metadata={"pattern": TEST_NAME})
    node: str | None = field(default=None, metadata={"pattern": NAME})
    limit: int = field(default=100, metadata={"ge": 1, "le": 2000})


@dataclass
class ProbeRoutes:
    events: Events
    nodes: Nodes
    probes: Probes

    @route("GET", "/v1/test-jobs", "operator")
    async def list_test_jobs(self, call: Call) -> list[dict[str, Any]]:
        """List the test jobs. `doubt` says why one gates no node."""
        return [
            {**vars(entry.test), "revision": entry.revision, "doubt": entry.doubt, "failing": entry.failing}
            for _, entry in sorted(self.probes.entries.items())
        ]

    @route("POST", "/v1/test-jobs", "operator")
    async def put_test_job(self, call: Call, body: TestJob) -> dict[str, bool]:
        """Add or replace a test job. It gates no node until it has passed on one."""
        return self._put(call, body)

    @route("POST", "/v1/test-jobs/restore", "operator")
    async def restore_test_job(self, call: Call) -> dict[str, bool]:
        """Put back the test job `basic` as it was shipped."""
        return self._put(call, BASIC)

    @route("POST", "/v1/test-jobs/{name}/remove", "operator")
    async def remove_test_job(self, call: Call) -> None:
        """Remove a test job and its results."""
        self.probes.remove(call["name"])
        self.events.add("test_job", f"{call.caller.name} removed test job {call['name']}")

    @route("GET", "/v1/test-results", "operator")
    async def list_test_results(self, call: Call, query: ResultListing) -> list[dict[str, Any]]:
        """List the results of test jobs."""
        if query.node:
            self.nodes.named(query.node)
        if query.test:
            self.probes.named(query.test)
        return self.probes.results(query.test, query.node, query.limit)

    @route("GET", "/v1/agent/test-jobs", "compute")
    async def offers(self, call: Call) -> list[Offer]:
        """Take the calling node's test jobs."""
        return self.probes.offers(self.nodes.calling(call.caller))

    @route("POST", "/v1/agent/test-results", "compute")
    async def report_results(self, call: Call, body: TestResults) -> None:
        """Say how test jobs ended on the calling node."""
        for result in body.results:
            self.probes.take(self.nodes.calling(call.caller), result)

    def _put(self, call: Call, test: TestJob) -> dict[str, bool]:
        changed = self.probes.put(test)
        if changed:
            self.events.add("test_job", f"{call.caller.name} set test job {test.name}")
        return {"changed": changed}
