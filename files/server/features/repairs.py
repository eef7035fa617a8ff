"""The routes for repairs: the runner's, and those that show and steer them."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import NAME, Message
from ...common.ladders import Policy
from ...common.messages.repairs import POLL_SECONDS, RepairOrder, RepairResult, RunnerPoll
from ..api import Call, route
from ..cluster import Cluster
from ..repairs.remediation import Remediation
from .clearing import Clearing
from .nodes import Selection

SECTIONS = {"repairs": Policy}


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


def setup(cluster: Cluster) -> None:
    """Start following the nodes' faults."""
    remediation = Remediation(cluster, cluster.config.sections["repairs"])
    remediation.on_clear.add(cluster.part(Clearing).clear)
    cluster.attach(remediation)


@route("POST", "/v1/runner/poll", "runner")
async def poll(call: Call, body: RunnerPoll) -> list[RepairOrder]:
    """Wait for repairs to run."""
    remediation = call.cluster.part(Remediation)
    remediation.poll = call
    remediation.take_back(set(body.known))
    deadline = time.monotonic() + POLL_SECONDS
    while remediation.poll is call and (left := deadline - time.monotonic()) > 0:
        if orders := remediation.dispatch():
            return orders
        await remediation.due.wait(None, left)
    return []


@route("POST", "/v1/runner/result", "runner")
async def result(call: Call, body: RepairResult) -> None:
    """Say how a playbook ended."""
    call.cluster.part(Remediation).finish(body)


@route("GET", "/v1/repairs", "user")
async def list_repairs(call: Call, query: RepairListing) -> list[dict[str, Any]]:
    """List the repairs."""
    if query.node:
        call.cluster.nodes.named(query.node)
    return call.cluster.part(Remediation).logbook.listing(**vars(query))


@route("GET", "/v1/repairs/{repair}", "operator")
async def show_repair(call: Call) -> dict[str, Any]:
    """Show one repair with its playbook's output."""
    number = call["repair"]
    valid = number.isascii() and number.isdigit() and len(number) < 16
    if valid and (repair := call.cluster.part(Remediation).logbook.detail(int(number))):
        return repair
    raise Refused(404, f"there is no repair {number[:40]}; `nodemend repairs` lists them")


@route("GET", "/v1/incidents", "user")
async def list_incidents(call: Call) -> list[dict[str, Any]]:
    """List the faults that are not repaired yet, each with what happens next."""
    return call.cluster.part(Remediation).incidents()


@route("GET", "/v1/remediation", "user")
async def show_brakes(call: Call) -> dict[str, Any]:
    """Say whether repairs are paused, and which faults have tripped their breaker."""
    brakes = call.cluster.part(Remediation).brakes
    return {"paused": brakes.paused or None, "breakers": sorted(brakes.tripped)}


@route("POST", "/v1/remediation/pause", "operator")
async def pause(call: Call, body: Pause) -> dict[str, bool]:
    """Start no more repairs. Those that are running go on."""
    reason = f"{call.caller.name}: {body.reason}" if body.reason else call.caller.name
    if changed := call.cluster.part(Remediation).brakes.pause(reason):
        call.cluster.events.add("pause", f"repairs were paused by {reason}")
    return {"changed": changed}


@route("POST", "/v1/remediation/resume", "operator")
async def resume(call: Call) -> dict[str, bool]:
    """Lift the pause."""
    if changed := call.cluster.part(Remediation).brakes.pause(""):
        call.cluster.events.add("repairs_resumed", f"{call.caller.name} lifted the pause of repairs")
    return {"changed": changed}


@route("POST", "/v1/remediation/retry", "operator")
async def retry(call: Call, body: Selection) -> dict[str, list[str]]:
    """Start the ladders of these nodes afresh, past the breaker and the daily limits."""
    changed = [node.name for node in call.cluster.nodes.named(body.nodes) if call.cluster.part(Remediation).retry(node)]
    for name in changed:
        call.cluster.events.add("retry", f"{call.caller.name} had its repairs start again", node=name)
    return {"changed": changed}
