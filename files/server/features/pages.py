"""The web pages. They ask the API's own handlers, so a page shows nobody more than the API would."""

from __future__ import annotations

import base64
import heapq
import itertools
import mimetypes
import shlex
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from aiohttp import web

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.ranges import expand
from ..api import Call, route
from ..history.readings import TIERS
from ..history.recorder import Glance, Recorder
from ..history.totals import totals
from ..repairs.remediation import Remediation
from ..web import attention, charts, node_map, stories
from ..web.rendering import HEADERS, Context, address, page, render, static_files
from . import events, jobs, node_history, nodes, repairs

ROWS = 100
MOST_TILES = 40
OUTPUT_TAIL = 64 << 10
_WORST_FIRST = {"fail": 0, "warn": 1, "unknown": 2, "pass": 3}


@dataclass
class Search(Message):
    """A job's id, a part of a node's name, or a pattern such as `n[1-4]`."""

    q: str = field(default="", metadata={"max_length": 4096})


@dataclass
class NodeFilter(Search):
    state: Literal["ready", "gated", "drained", "down", "troubled", "warning"] | None = None
    fault: str | None = field(default=None, metadata={"max_length": 256})
    skip: int = field(default=0, metadata={"ge": 0, "lt": 2**31})

    def admits(self, glance: Glance) -> bool:
        if self.fault is not None and self.fault not in glance.faults:
            return False
        if self.state == "troubled":
            return glance.state in ("gated", "down")
        return bool(glance.warnings) if self.state == "warning" else self.state in (None, glance.state)


@dataclass
class AttemptChoice(Message):
    attempt: int | None = field(default=None, metadata={"ge": 1, "lt": 2**31})


@route("GET", "/static/{name}", "anyone")
async def static(call: Call) -> web.Response:
    """Pages ask for these by their edition, so they can be kept for good."""
    if call["name"] not in static_files():
        raise web.HTTPNotFound
    headers = HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
    kind, _ = mimetypes.guess_type(call["name"])
    return web.Response(body=static_files()[call["name"]], content_type=kind, charset="utf-8", headers=headers)


@route("GET", "/sign-in", "anyone")
async def sign_in(call: Call) -> web.Response:
    """Its script redeems the link."""
    return render(call, "sign_in.html", {})


@page("/", "overview.html")
async def overview(call: Call) -> Context:
    cluster, now = call.cluster, time.time()
    remediation, glances = cluster.part(Remediation), cluster.part(Recorder).glances
    mending = [each for each in attention.incidents(cluster) if not attention.obstacle(cluster, each)]
    # Each drain is told twice: as the operator's deed, and as the node's new state.
    lately = await events.list_events(call, events.Listing(limit=16))
    few = len(glances) <= MOST_TILES
    return {
        "totals": totals(cluster, now),
        "concerns": attention.concerns(cluster, now),
        "mending": [remediation.describe(each) for each in heapq.nsmallest(3, mending, key=lambda each: each.opened)],
        "mending_count": len(mending),
        "tiles": [(nodes.summary(cluster, node), glances[node.name]) for node in cluster.nodes] if few else [],
        "groups": [] if few else node_map.groups(cluster),
        "events": [each for each in lately if each["kind"] != "drained"][:8],
    }


@page("/find", "error.html")
async def find(call: Call, query: Search) -> Context:
    if query.q in call.cluster.part(Recorder).glances:
        raise web.HTTPFound(f"/nodes/{query.q}")
    if query.q.isascii() and query.q.replace("_", "", 1).isdigit():
        raise web.HTTPFound(f"/jobs/{query.q}")
    raise web.HTTPFound(address("/nodes", q=query.q))


@page("/nodes", "nodes.html")
async def node_list(call: Call, query: NodeFilter) -> Context:
    cluster, glances = call.cluster, call.cluster.part(Recorder).glances
    named = set(expand(query.q)) if "[" in query.q or "," in query.q else None
    found = [
        node
        for node in cluster.nodes
        if (query.q in node.name if named is None else node.name in named) and query.admits(glances[node.name])
    ]
    shown = found[query.skip : query.skip + ROWS]
    return {
        "query": query,
        "states": Counter(glance.state for glance in glances.values()),
        "found": len(found),
        "page_size": ROWS,
        "rows": [(nodes.summary(cluster, node), glances[node.name]) for node in shown],
    }


@page("/nodes/{name}", "node.html")
async def node_page(call: Call, query: node_history.Window) -> Context:
    if (host := call.cluster.nodes.hosts.get(call["name"])) and not host.compute:
        raise web.HTTPFound(address("/events", node=host.name))
    cluster, node, series = call.cluster, await nodes.show(call), await node_history.readings(call, query)
    name, remediation, axis = node["name"], cluster.part(Remediation), charts.time_axis(series)
    faults = cluster.store.query("SELECT * FROM faults WHERE node = ? ORDER BY id DESC LIMIT ?", (name, ROWS))
    story = stories.node_story(
        map(dict, faults),
        await repairs.list_repairs(call, repairs.RepairListing(node=name, limit=ROWS)),
        await events.list_events(call, events.Listing(node=name, limit=2 * ROWS)),
    )
    return {
        "node": node,
        "checks": sorted(node["checks"], key=lambda check: _WORST_FIRST[check.status]),
        "incidents": list(map(remediation.describe, remediation.logbook.incidents.get(name, {}).values())),
        "jobs": await jobs.list_jobs(call, jobs.Listing(node=name, limit=20)),
        "span": query.span,
        "spans": list(TIERS),
        "axis": axis,
        "charts": charts.charts(series, axis, cluster.part(Recorder).glances[name].gauges),
        "bands": [
            axis.span(each["began"], each["ended"]) for each in faults if (each["ended"] or axis.end) >= axis.start
        ],
        "story": story[: ROWS // 2],
    }


@page("/jobs", "jobs.html")
async def job_list(call: Call, query: jobs.Listing) -> Context:
    return {"query": query, **_paged(await jobs.list_jobs(call, replace(query, limit=ROWS + 1)))}


@page("/jobs/{job}", "job.html")
async def job_page(call: Call, query: AttemptChoice) -> Context:
    job, store = await jobs.show(call), call.cluster.store
    attempt = query.attempt or jobs.named_job(call).record.last_run
    sql = "SELECT offset + length(data) FROM output WHERE job = ? AND attempt = ? ORDER BY offset DESC LIMIT 1"
    (size,) = store.one(sql, (job["id"], attempt)) or (0,)
    tail = await jobs.output(call, jobs.OutputPage(attempt=attempt, offset=max(size - OUTPUT_TAIL, 0), pinned=True))
    checkpoints = call.cluster.part(Recorder).checkpoints.of(job["id"])
    return {
        "job": job,
        "command": shlex.join(job["command"][:200]),
        "attempt": attempt,
        "output": base64.b64decode(tail["base64"]).decode(errors="replace"),
        "output_size": size,
        "output_cut": tail["offset"] > 0,
        "checkpoints": checkpoints,
        "axis": charts.Axis(job["history"][0]["started"], job["ended"] or time.time()) if job["history"] else None,
        "story": stories.job_story(job, checkpoints, await events.list_events(call, events.Listing(job=job["id"]))),
    }


@page("/repairs", "repairs.html")
async def repair_list(call: Call, query: repairs.RepairListing) -> Context:
    remediation = call.cluster.part(Remediation)
    incidents = [each for each in remediation.logbook.all_incidents() if query.node in (None, each.node)]
    return {
        "query": query,
        "brakes": await repairs.show_brakes(call),
        "incidents": list(map(remediation.describe, itertools.islice(incidents, 0 if query.before < 2**53 else 20))),
        "incident_count": len(incidents),
        **_paged(await repairs.list_repairs(call, replace(query, limit=ROWS + 1))),
    }


@page("/repairs/{repair}", "repair.html")
async def repair_page(call: Call) -> Context:
    if not call.caller.operator:
        raise Refused(403, "only operators see a playbook's output")
    return {"repair": await repairs.show_repair(call)}


@page("/events", "events.html")
async def event_list(call: Call, query: events.Listing) -> Context:
    return {"query": query, **_paged(await events.list_events(call, replace(query, limit=ROWS + 1)))}


@page("/report", "report.html")
async def report_page(call: Call, query: node_history.Period) -> Context:
    report = await node_history.report(call, query)
    worst = max(day.down + day.gated + day.drained for day in report.daily)
    return {"report": report, "top": charts.round_up(worst, least=0.01)}


@page("/{elsewhere:(?!v1/).+}", "error.html")
async def missing(call: Call) -> Context:
    raise Refused(404, f"there is no page {call.request.path[:200]}")


def _paged(rows: list[Context]) -> Context:
    """Of one row more than a page holds, which shows whether there are older ones."""
    return {"rows": rows[:ROWS], "older": rows[ROWS - 1]["id"] if len(rows) > ROWS else None}
