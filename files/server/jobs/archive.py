"""Jobs in the database."""

import dataclasses
import itertools
import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from ....plugins.module_utils.messages.jobs import JobSpec, JobState
from ....plugins.module_utils.records import build, to_json
from ....plugins.module_utils.text import printable
from ..encoding import encode
from ..store.sql import upsert
from ..store.store import Store, amended
from .records import Attempt, Batch, Ending, Job, Record

MAX_CONFLICTS = 10
_BLANK_RECORD = vars(Record())
_BLANK_SPEC = vars(JobSpec("/")) | {"directory": None}


def _compact(value: object, blank: dict[str, object]) -> str:
    return encode({key: item for key, item in vars(value).items() if item != blank[key]}).decode()


def _row(job: Job) -> tuple[object, ...]:
    record, batch = job.record, job.batch
    return job.id, batch.id, batch.user, record.state, record.ended, _compact(record, _BLANK_RECORD), batch.spec.name


@dataclasses.dataclass
class Search:
    """Which jobs to list. `on_node` are those that are on `node` now."""

    ids: range
    limit: int
    ended_too: bool
    user: str | None
    state: str | None
    name: str | None
    node: str | None
    on_node: list[int]


@dataclasses.dataclass
class Archive:
    """Writes live jobs through, and reads any. What it returns are copies, whose specs lack the bulky parts."""

    store: Store
    _unsaved: dict[Job, None] = dataclasses.field(default_factory=dict)

    def add(self, batch: Batch, key: str | None) -> None:
        """Store a submission and an array's tasks. The bulky parts stand apart, so that listings need not read them."""
        spec = batch.spec
        light = _compact(amended(spec, environment={}, script=None, array=[]), _BLANK_SPEC)
        bulky = [encode(each).decode() for each in (spec.environment, spec.script, spec.array)]
        self.store.execute(
            "INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (batch.id, batch.size, batch.user, batch.uid, key, batch.time, light, *bulky),
        )
        if spec.array:
            self.store.execute(
                "INSERT INTO jobs SELECT ?1 + key, ?1, ?2, 'pending', NULL, '{\"index\":' || value || ?3, ?5"
                " FROM json_each(?4)",
                (batch.id, batch.user, f',"time_limit":{to_json(spec.time_limit)}}}', bulky[2], spec.name),
            )

    def save(self, job: Job) -> None:
        """Store the job's record with the next commit."""
        if not self._unsaved:
            self.store.defer("jobs", None, self._flush)
        self._unsaved[job] = None

    def _flush(self) -> None:
        jobs, self._unsaved = self._unsaved, {}
        self.store.execute_many(
            "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
            " ON CONFLICT (id) DO UPDATE SET state = ?4, ended = ?5, record = ?6",
            map(_row, jobs),
        )

    def add_attempt(self, job: Job, attempt: Attempt, ending: Ending, ended: float) -> None:
        """Keep an attempt that has ended."""
        reason = printable(f"{ending.node}: {ending.reason}" if ending.node and ending.reason else ending.reason)
        row = (job.id, attempt.number, to_json(list(attempt.parts)), attempt.assigned, ended)
        sql = upsert("attempts", "job, number", "nodes, started, ended, outcome, exit_code, reason")
        self.store.execute(sql, (*row, ending.outcome, ending.exit_code, reason))
        sql = "INSERT INTO job_nodes VALUES (?, ?) ON CONFLICT DO NOTHING"
        self.store.execute_many(sql, [(name, job.id) for name in attempt.parts])

    def attempts(self, job: int) -> list[dict[str, Any]]:
        """Those that ran and have ended, oldest first."""
        sql = "SELECT number, nodes, started, ended, outcome, exit_code, reason FROM attempts WHERE job = ? ORDER BY 1"
        return [{**row, "nodes": json.loads(row["nodes"])} for row in self.store.query(sql, (job,))]

    def submitted_as(self, user: str, key: str) -> int | None:
        """The job that this request has already made."""
        row = self.store.one("SELECT id FROM submissions WHERE user = ? AND key = ?", (user, key))
        return row["id"] if row else None

    def change_key(self, job: int, key: str) -> None:
        self.store.execute("UPDATE submissions SET key = ? WHERE id = ?", (key, job))

    def owner(self, job: int) -> str | None:
        row = self.store.one("SELECT user, id + size FROM submissions WHERE id <= ? ORDER BY id DESC LIMIT 1", (job,))
        return row[0] if row and job < row[1] else None

    def state(self, job: int) -> str | None:
        row = self.store.one("SELECT state FROM jobs WHERE id = ?", (job,))
        return row["state"] if row else None

    def task(self, array: int, index: int) -> int | None:
        """The id of an array's task."""
        sql = "SELECT s.id + each.key FROM submissions AS s, json_each(indexes) AS each WHERE s.id = ?"
        sql += " AND CAST(value AS BIGINT) = ?"
        row = self.store.one(sql, (array, index))
        return row[0] if row else None

    def tasks(self, array: int) -> dict[int | None, int]:
        """The ids of an array's tasks, by index."""
        row = self.store.one("SELECT indexes FROM submissions WHERE id = ?", (array,))
        return {index: number for number, index in enumerate(json.loads(row[0]) if row else (), array)}

    def highest_status(self, batch: Batch) -> int | None:
        """The highest exit status among an array's tasks."""
        sql = "SELECT max(CAST(json_extract(record, '$.exit_code') AS BIGINT)) FROM jobs WHERE id BETWEEN ? AND ?"
        highest: int | None = self.store.query(sql, (batch.id, batch.id + batch.size - 1))[0][0]
        return highest

    def keyed(self, user: str, prefix: str) -> dict[str, int]:
        """The user's submissions whose keys begin so."""
        sql = "SELECT key, id FROM submissions WHERE user = ? AND key BETWEEN ? AND ?"
        return dict(map(tuple, self.store.query(sql, (user, prefix, f"{prefix}~"))))

    def end_states(self, number: int) -> Counter[str]:
        """Those of a job or, for an array's first task, of its tasks."""
        sql = (
            "SELECT state, count(*) FROM jobs WHERE ended IS NOT NULL AND"
            " id BETWEEN ?1 AND coalesce((SELECT ?1 + size - 1 FROM submissions WHERE id = ?1), ?1) GROUP BY +state"
        )
        return Counter(dict(map(tuple, self.store.query(sql, (number,)))))

    def states(self, first: int, last: int) -> dict[str, int]:
        """How many of these jobs are in each state."""
        sql = "SELECT state, count(*) FROM jobs WHERE id BETWEEN ? AND ? GROUP BY +state ORDER BY 1"
        return dict(map(tuple, self.store.query(sql, (first, last))))

    def note_conflicts(self, job: Job, conflicts: list[str]) -> None:
        """Keep what the fetch of an ended job's results had to tell."""
        self.save(Job(job.id, job.batch, dataclasses.replace(job.record, conflicts=conflicts)))

    def conflicts(self, job: Job, *, whole_array: bool) -> list[str]:
        """What the user has to know of the results of a job, or of all tasks of its array, each thing once."""
        found = dict.fromkeys(job.record.conflicts)
        if whole_array and job.spec.checkpoint:
            where = "id BETWEEN ? AND ? AND ended IS NOT NULL AND record LIKE '%\"conflicts\":%' ORDER BY id"
            for row in self._rows(where, (job.batch.id, job.batch.id + job.batch.size - 1)):
                found.update(dict.fromkeys(json.loads(row["record"]).get("conflicts", ())))
        more = [f"and {len(found) - MAX_CONFLICTS} more, which `nodemend events` lists"]
        return list(found)[:MAX_CONFLICTS] + more * (len(found) > MAX_CONFLICTS)

    def count(self, state: str) -> int:
        return int(self.store.query("SELECT count(*) FROM jobs WHERE state = ?", (state,))[0][0])

    def get(self, number: int, *, whole: bool = False) -> Job | None:
        return next(iter(self._inflate(self._rows("id = ?", (number,)), whole)), None)

    def live(self) -> list[Job]:
        return self._inflate(self._rows("ended IS NULL ORDER BY id"), whole=True)

    def between(self, first: int, last: int, limit: int, *, states: Sequence[str] = get_args(JobState)) -> list[Job]:
        where = "id BETWEEN ? AND ? AND +state IN (SELECT value FROM json_each(?)) ORDER BY id LIMIT ?"
        return self._inflate(self._rows(where, (first, last, to_json(states), limit)))

    def listing(self, live: Mapping[int, Job], search: Search) -> list[Job]:
        """Newest first. Those in `live` are taken from there."""
        filters: dict[str, Sequence[object]] = {"id >= ? AND id < ?": (search.ids.start, search.ids.stop)}
        if search.node:
            now = "SELECT CAST(value AS BIGINT) FROM json_each(?)"
            once = " UNION ALL SELECT job FROM job_nodes WHERE node = ?"
            here = to_json(search.on_node)
            filters |= {f"id IN ({now}{once})": (here, search.node)} if search.ended_too else {f"id IN ({now})": [here]}
        # The plus keeps SQLite off the broad indexes, when a node's few jobs are the shorter way.
        for column, value in (("user", search.user), ("state", search.state)):
            if value:
                filters[f"{'+' * bool(search.node)}{column} = ?"] = [value]
        if search.name:
            filters["name LIKE ? ESCAPE '!'"] = ["%" + re.sub("([%_!])", r"!\1", search.name) + "%"]
        where = " AND ".join([*filters, "TRUE" if search.ended_too else "ended IS NULL"])
        rows = self._rows(f"{where} ORDER BY id DESC LIMIT ?", (*itertools.chain(*filters.values()), search.limit))
        ended = {job.id: job for job in self._inflate(row for row in rows if row["id"] not in live)}
        return [live.get(row["id"]) or ended[row["id"]] for row in rows]

    def submitted_before(self, date: float, after: int, limit: int) -> list[range]:
        """The ids of each of the next submissions, up to the first that is not that old."""
        rows = self.store.query(
            "SELECT id, size, time FROM submissions WHERE id > ? ORDER BY id LIMIT ?", (after, limit)
        )
        return [range(row[0], row[0] + row[1]) for row in itertools.takewhile(lambda row: row[2] < date, rows)]

    def ended_before(self, jobs: range, date: float) -> bool:
        sql = "SELECT 1 FROM jobs WHERE id BETWEEN ? AND ? AND coalesce(ended, ?3) >= ?3 LIMIT 1"
        return not self.store.one(sql, (jobs[0], jobs[-1], date))

    def forget(self, jobs: range) -> None:
        ran = "SELECT value, job FROM attempts, json_each(nodes) WHERE job BETWEEN ? AND ?"
        self.store.execute_many(
            "DELETE FROM job_nodes WHERE node = ? AND job = ?", self.store.query(ran, (jobs[0], jobs[-1]))
        )
        for table, column in (("output", "job"), ("attempts", "job"), ("jobs", "id"), ("submissions", "id")):
            self.store.execute(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", (jobs[0], jobs[-1]))

    def _rows(self, where: str, parameters: Sequence[object] = ()) -> list[sqlite3.Row]:
        return self.store.query(f"SELECT id, submission, record FROM jobs WHERE {where}", parameters)

    def _inflate(self, rows: Iterable[sqlite3.Row], whole: bool = False) -> list[Job]:
        batches: dict[int, Batch] = {}
        jobs = []
        for row in rows:
            batch = batches.get(row["submission"]) or batches.setdefault(
                row["submission"], self._batch(row["submission"], whole)
            )
            jobs.append(Job(row["id"], batch, build(Record, json.loads(row["record"]), strict=False)))
        return jobs

    def _batch(self, number: int, whole: bool) -> Batch:
        columns = "*" if whole else "size, user, uid, time, spec"
        (row,) = self.store.query(f"SELECT {columns} FROM submissions WHERE id = ?", (number,))
        spec = build(JobSpec, json.loads(row["spec"]), strict=False)
        if whole:
            spec.environment, spec.script, spec.array = (
                json.loads(row[name]) for name in ("environment", "script", "indexes")
            )
        return Batch(number, row["size"], row["user"], row["uid"], row["time"], spec)
