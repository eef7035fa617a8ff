"""The web pages. They ask the API's own handlers, so a page shows nobody more than the API would."""

import asyncio
import base64
import itertools
import mimetypes
import os
import shlex
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from aiohttp import web

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.ranges import expand
from ...common.figures import format_use
from ...common.messages.repairs import CUT
from ...common.messages.tails import TailRequest
from ..access.browsers import WALL
from ..api import Call, route
from ..clock import Clock
from ..events.log import EventListing, Events
from ..history.checkpoint_log import CheckpointLog
from ..history.gauges import read_gauges
from ..history.readings import TIERS
from ..history.recorder import Glance, Recorder
from ..history.routes import HistoryRoutes, Period, Window
from ..jobs.output_routes import OutputPage, OutputRoutes
from ..jobs.records import Job
from ..jobs.routes import JobRoutes, Listing, is_array, named_job
from ..jobs.scheduler import Scheduler
from ..nodes.routes import NodeRoutes
from ..nodes.table import Nodes
from ..nodes.tails import Tails
from ..repairs.remediation import Remediation
from ..repairs.routes import RepairListing, RepairRoutes
from . import charts, node_map, stories, streams
from .attention import Attention
from .rendering import HEADERS, Context, address, page, render, static_files
from .totals import totals

ROWS = 100
MOST_TILES = 40
CLOCK_SKEW = 5
_WORST_FIRST = {"fail": 0, "warn": 1, "unknown": 2, "pass": 3}


@dataclass
class Search(Message):
    """A job's id, a part of a node's or a job's name, or a pattern such as `n[1-4]`."""

    q: str = field(default="", metadata={"max_length": 4096})


@dataclass
class NodeFilter(Search):
    state: Literal["ready", "gated", "drained", "down", "unheard", "troubled", "warning"] | None = None
    fault: str | None = field(default=None, metadata={"max_length": 256})
    skip: int = field(default=0, metadata={"ge": 0, "lt": 2**31})

    def admits(self, glance: Glance) -> bool:
        """By its state."""
        if self.state == "troubled":
            return glance.state in ("gated", "down")
        return bool(glance.doubts) if self.state == "warning" else self.state in (None, glance.shown)


@dataclass
class AttemptChoice(Message):
    """A refresh says in `seen` how much of each output the browser has."""

    attempt: int | None = field(default=None, metadata={"ge": 1, "lt": 2**31})
    seen: str = field(default="", metadata={"pattern": r"^([a-z]+-[0-9]+(:[0-9]{1,15}){2},?){0,3}$"})


@dataclass
class PageRoutes:
    clock: Clock
    events: Events
    nodes: Nodes
    scheduler: Scheduler
    remediation: Remediation
    recorder: Recorder
    checkpoints: CheckpointLog
    attention: Attention
    tails: Tails
    node_api: NodeRoutes
    job_api: JobRoutes
    output_api: OutputRoutes
    repair_api: RepairRoutes
    history_api: HistoryRoutes

    @route("GET", "/static/{name}", "anyone")
    async def static(self, call: Call) -> web.Response:
        """Pages ask for these by their edition, so they can be kept for good."""
        if call["name"] not in static_files():
            raise web.HTTPNotFound
        headers = HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
        kind, _ = mimetypes.guess_type(call["name"])
        return web.Response(body=static_files()[call["name"]], content_type=kind, charset="utf-8", headers=headers)

    @route("GET", "/sign-in", "anyone")
    async def sign_in(self, call: Call) -> web.Response:
        """Its script redeems the link."""
        return render(call, "sign_in.html", {})

    @page("/", "overview.html")
    async def overview(self, call: Call) -> Context:
        remediation, glances, attention = self.remediation, self.recorder.glances, self.attention
        obstacles = [(each, remediation.obstacle(each)[0]) for each in attention.incidents()]
        mending = [each for each, kind in obstacles if not kind]
        waiting = [each for each, kind in obstacles if kind in ("paused", "storm", "runner", "absent")]
        # Each drain is told twice: as the operator's deed, and as the node's new state.
        lately = self.events.latest(call.caller, None, 16, 3)
        few = len(glances) <= MOST_TILES
        return {
            "totals": totals(
                self.recorder, self.scheduler, self.job_api.jobs.archive, remediation.logbook, self.clock.date()
            ),
            "concerns": attention.concerns(),
            "mending": [remediation.describe(each) for each in mending[:3]],
            "mending_count": len(mending),
            "waiting": [remediation.describe(each) for each in waiting[:3]],
            "waiting_count": len(waiting),
            "tiles": [(self.node_api.summary(node), glances[node.name]) for node in self.nodes] if few else [],
            "groups": [] if few else node_map.groups(list(self.nodes), glances, self.scheduler.hosts),
            "events": [each for each in lately if each["kind"] != "drained"][:8],
        }

    @page("/find", "error.html")
    async def find(self, call: Call, query: Search) -> Context:
        if query.q in self.recorder.glances:
            raise web.HTTPFound(f"/nodes/{query.q}")
        if query.q.isascii() and query.q.replace("_", "", 1).isdigit():
            raise web.HTTPFound(f"/jobs/{query.q}")
        if {"[", ","} & set(query.q) or call.caller == WALL or any(query.q in name for name in self.recorder.glances):
            raise web.HTTPFound(address("/nodes", q=query.q))
        raise web.HTTPFound(address("/jobs", name=query.q, all=1))

    @page("/nodes", "nodes.html")
    async def node_list(self, call: Call, query: NodeFilter) -> Context:
        glances = self.recorder.glances
        named = set(expand(query.q)) if "[" in query.q or "," in query.q else None
        matching = [
            (node, glance)
            for node in self.nodes
            if (query.q.lower() in node.name.lower() if named is None else node.name in named)
            and query.fault in (None, *(glance := glances[node.name]).faults, *glance.excused)
        ]
        found = [node for node, glance in matching if query.admits(glance)]
        shown = found[query.skip : query.skip + ROWS]
        return {
            "query": query,
            "states": Counter(glance.shown for _, glance in matching),
            "warned": sum(1 for _, glance in matching if glance.warnings or glance.unknown),
            "found": len(found),
            "page_size": ROWS,
            "rows": [(self.node_api.summary(node), glances[node.name]) for node in shown],
        }

    @page("/nodes/{name}", "node.html")
    async def node_page(self, call: Call, query: Window) -> Context:
        if (host := self.nodes.hosts.get(call["name"])) and not host.compute:
            raise web.HTTPFound(address("/events", node=host.name))
        node, series = await self.node_api.show(call), await self.history_api.readings(call, query)
        name, remediation, axis = node["name"], self.remediation, charts.time_axis(series)
        faults = self.recorder.faults_of(name, ROWS // 2)
        story = stories.node_story(
            faults,
            await self.repair_api.list_repairs(call, RepairListing(node=name, limit=ROWS // 2)),
            self.events.latest(call.caller, name, ROWS // 2, 3),
        )
        return {
            "node": node,
            "glance": self.recorder.glances[name],
            "checks": sorted(node["checks"], key=lambda check: _WORST_FIRST[check.status]),
            "incidents": list(map(remediation.describe, remediation.logbook.incidents.get(name, {}).values())),
            "jobs": await self.job_api.list_jobs(call, Listing(node=name, limit=20)),
            "span": query.span,
            "spans": list(TIERS),
            "axis": axis,
            "charts": charts.charts(series, axis, read_gauges(check.measurements for check in node["checks"])),
            "bands": [
                axis.span(each["began"], each["ended"]) for each in faults if (each["ended"] or axis.end) >= axis.start
            ],
            "story": story,
        }

    @page("/jobs", "jobs.html")
    async def job_list(self, call: Call, query: Listing) -> Context:
        return {"query": query, **_paged(await self.job_api.list_jobs(call, replace(query, limit=ROWS + 1)))}

    @page("/jobs/{job}", "job.html")
    async def job_page(self, call: Call, query: AttemptChoice) -> Context:
        job, stored = await self.job_api.show(call), named_job(self.job_api.jobs, call)
        shared = {"job": job, "command": shlex.join(job["command"][:200])}
        if is_array(call, stored):
            live = await self.job_api.list_jobs(call, Listing(array=job["id"], state="running", limit=20))
            return shared | {"running": live[::-1], "waiting": self._first_waiting(stored)}
        attempt, checkpoints = query.attempt or stored.record.last_run, self.checkpoints.of(job["id"])
        files = [self._file(call, stored, job, name, query.seen) for name in ("output", "error") if job[name]]
        return shared | {
            "use": format_use(job, self.clock.date()),
            "attempt": attempt,
            "streams": await asyncio.gather(self._printed(call, job["id"], attempt, query.seen), *files),
            "checkpoints": checkpoints,
            "axis": charts.Axis(job["history"][0]["started"], job["ended"] or self.clock.date())
            if job["history"]
            else None,
            "story": stories.job_story(job, checkpoints, self.events.listing(call.caller, EventListing(job=job["id"]))),
        }

    def _first_waiting(self, array: Job) -> Context | None:
        batch = self.job_api.jobs.batches.get(array.id)
        task = next((each for each in batch.jobs.values() if not each.record.current), None) if batch else None
        return self.job_api.views.summary(task) if task else None

    async def _printed(self, call: Call, job: int, attempt: int, seen: str) -> streams.Stream:
        """What the server has of an attempt's output."""
        name = f"printed-{attempt}"
        for known in (streams.Seen.parse(seen, name), streams.Seen()):
            since, most = known.wanted
            offset = max(since, self.output_api.outputs.size(job, attempt) - most)
            tail = await self.output_api.output(call, OutputPage(attempt=attempt, offset=offset, pinned=True))
            if known.fits(tail["offset"], data := base64.b64decode(tail["base64"])):
                break
        return streams.stream_of(name, None, known, tail["offset"], data)

    async def _file(self, call: Call, job: Job, view: Context, kind: str, seen: str) -> streams.Stream:
        """One of the job's own files. They are its user's, and an operator has no right to them."""
        name, path = f"{kind}-{job.record.last_run}", view[kind]
        if job.spec.upload:
            return streams.Stream(name, path, trouble=f"it comes with the results: nodemend fetch {job.id}")
        if (call.caller.name, call.caller.uid) != (job.user, job.batch.uid):
            return streams.Stream(name, path, trouble=f"only {job.user} sees it here")
        if path == os.devnull:
            return streams.Stream(name, path, trouble="nothing is kept")
        if not job.record.attempts or not view["history"]:
            return streams.Stream(
                name, path, trouble="the job never ran" if view["ended"] else "the job has not started"
            )
        for known in (streams.Seen.parse(seen, name), streams.Seen()):
            request = TailRequest(path, job.user, job.batch.uid, *known.wanted)
            tail = await self.tails.read(view["history"][-1]["nodes"][0], request)
            if tail.trouble:
                return streams.Stream(name, path, trouble=f"it cannot be read: {tail.trouble}")
            if known.fits(tail.offset, data := base64.b64decode(tail.base64)):
                break
        stream = streams.stream_of(name, path, known, tail.offset, data)
        return replace(stream, changed_since=bool(view["ended"]) and tail.modified > view["ended"] + CLOCK_SKEW)

    @page("/repairs", "repairs.html")
    async def repair_list(self, call: Call, query: RepairListing) -> Context:
        remediation = self.remediation
        incidents = [each for each in remediation.logbook.all_incidents() if query.node in (None, each.node)]
        return {
            "query": query,
            "brakes": await self.repair_api.show_brakes(call),
            "incidents": list(
                map(remediation.describe, itertools.islice(incidents, 0 if query.before < 2**53 else 20))
            ),
            "incident_count": len(incidents),
            **_paged(await self.repair_api.list_repairs(call, replace(query, limit=ROWS + 1))),
        }

    @page("/repairs/{repair}", "repair.html")
    async def repair_page(self, call: Call) -> Context:
        if not call.caller.operator:
            raise Refused(403, "only operators see a playbook's output")
        repair = await self.repair_api.show_repair(call)
        return {"repair": repair, "cut": repair["output"].startswith(CUT)}

    @page("/events", "events.html")
    async def event_list(self, call: Call, query: EventListing) -> Context:
        return {"query": query, **_paged(self.events.listing(call.caller, replace(query, limit=ROWS + 1)))}

    @page("/report", "report.html")
    async def report_page(self, call: Call, query: Period) -> Context:
        report = await self.history_api.report(call, query)
        worst = max(day.down + day.gated + day.drained for day in report.daily)
        return {"report": report, "top": charts.round_up(worst, least=0.01)}

    @page("/{elsewhere:(?!v1/).+}", "error.html")
    async def missing(self, call: Call) -> Context:
        raise Refused(404, f"there is no page {call.request.path[:200]}")


def _paged(rows: list[Context]) -> Context:
    """Of one row more than a page holds, which shows whether there are older ones."""
    return {"rows": rows[:ROWS], "older": rows[ROWS - 1]["id"] if len(rows) > ROWS else None}
