"""The routes for repairs: the runner's, and those that show and steer them."""

from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import NAME, Message
from ...common.messages.repairs import POLL_SECONDS, Confirmation, RepairOrder, RepairResult, RunnerPoll
from ..api import Call, route
from ..clock import Clock
from ..events.log import Events
from ..nodes.routes import Selection
from ..nodes.table import Nodes
from .brakes import Brakes
from .logbook import Logbook
from .remediation import Remediation


@dataclass
class RepairListing(Message):
    """Newest first. To get the next page, pass the last id as `before`."""

    node: str | None = field(default=None, metadata={"pattern": NAME})
    before: int = field(default=2**53, metadata={"ge": 0, "le": 2**53})
    limit: int = field(default=100, metadata={"ge": 1, "le": 2000})


@dataclass
class Pause(Message):
    """The reason is shown with each fault that waits."""

    reason: str = field(default="", metadata={"max_length": 1000})


@dataclass
class RepairRoutes:
    clock: Clock
    events: Events
    nodes: Nodes
    logbook: Logbook
    brakes: Brakes
    remediation: Remediation
    _polls: dict[str, Call] = field(default_factory=dict)
    """Each runner's latest request, the only one that may be given work."""

    @route("POST", "/v1/runner/poll", "runner")
    async def poll(self, call: Call, body: RunnerPoll) -> list[RepairOrder]:
        """Wait for repairs to run."""
        remediation, runner = self.remediation, call.caller.name
        self._polls[runner] = call
        remediation.take_back(set(body.known), runner)
        deadline = self.clock.now() + POLL_SECONDS
        while self._polls[runner] is call and (left := deadline - self.clock.now()) > 0:
            if orders := remediation.dispatch(runner):
                return orders
            await remediation.due.wait(None, left)
        return []

    @route("POST", "/v1/runner/confirm", "runner")
    async def confirm(self, call: Call, body: Confirmation) -> None:
        """Ask, just before a disruptive playbook, whether it may begin."""
        if not self.remediation.confirm(body.id, call.caller.name, body.seconds):
            raise Refused(409, f"repair {body.id} is no longer this runner's")

    @route("POST", "/v1/runner/result", "runner")
    async def result(self, call: Call, body: RepairResult) -> None:
        """Say how a playbook ended."""
        self.remediation.finish(body)

    @route("GET", "/v1/repairs", "user")
    async def list_repairs(self, call: Call, query: RepairListing) -> list[dict[str, Any]]:
        """List the repairs."""
        if query.node:
            self.nodes.named(query.node)
        return self.logbook.listing(**vars(query))

    @route("GET", "/v1/repairs/{repair}", "operator")
    async def show_repair(self, call: Call) -> dict[str, Any]:
        """Show one repair with its playbook's output."""
        number = call["repair"]
        valid = number.isascii() and number.isdigit() and len(number) < 16
        if valid and (repair := self.logbook.detail(int(number))):
            return repair
        raise Refused(404, f"there is no repair {number[:40]}; `nodemend repairs` lists them")

    @route("GET", "/v1/incidents", "user")
    async def list_incidents(self, call: Call) -> list[dict[str, Any]]:
        """List the faults that are not repaired yet, each with what happens next."""
        return self.remediation.incidents()

    @route("GET", "/v1/remediation", "user")
    async def show_brakes(self, call: Call) -> dict[str, Any]:
        """Say whether repairs are paused, and which faults have tripped their breaker."""
        return {"paused": self.brakes.paused or None, "breakers": self.brakes.tripped}

    @route("POST", "/v1/remediation/pause", "operator")
    async def pause(self, call: Call, body: Pause) -> dict[str, bool]:
        """Start no more repairs. Those that are running go on. The reason of an earlier pause is kept."""
        reason = f"{call.caller.name}: {body.reason}" if body.reason else call.caller.name
        earlier = self.brakes.paused
        both = earlier if f"; {reason}; " in f"; {earlier}; " else "; ".join(filter(None, (earlier, reason)))
        if changed := self.brakes.pause(both[-4000:]):
            self.events.add("pause", f"repairs were paused by {reason}")
        return {"changed": changed}

    @route("POST", "/v1/remediation/resume", "operator")
    async def resume(self, call: Call) -> dict[str, bool]:
        """Lift the pause."""
        if changed := self.brakes.pause(""):
            self.events.add("repairs_resumed", f"{call.caller.name} lifted the pause of repairs")
        return {"changed": changed}

    @route("POST", "/v1/remediation/retry", "operator")
    async def retry(self, call: Call, body: Selection) -> dict[str, list[str]]:
        """Start the ladders of these nodes afresh, past the breaker and the daily limits."""
        changed = [node.name for node in self.nodes.named(body.nodes) if self.remediation.retry(node)]
        for name in changed:
            self.events.add("retry", f"{call.caller.name} had its repairs start again", node=name)
        return {"changed": changed}
