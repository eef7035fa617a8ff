"""Jobs in the database."""

from __future__ import annotations

import dataclasses
import json
import sqlite3
import time
from collections.abc import Iterable, Sequence

from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.records import build, to_json
from ....plugins.module_utils.text import printable
from ..store import Store
from .model import Attempt, Batch, Ending, Job, Record

_BLANK_RECORD = vars(Record())
_BLANK_SPEC = vars(JobSpec("/"))


def _compact(value: object, blank: dict[str, object]) -> str:
    return to_json({key: item for key, item in vars(value).items() if item != blank[key] or key == "directory"})


class Archive:
    """Writes live jobs through, and reads any."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.next_id: int = store.setting("next_job", 1)

    def add(self, batch: Batch, jobs: list[Job], key: str | None) -> None:
        """Store a submission. Its bulky parts stand apart, so that listings need not read them."""
        spec = batch.spec
        light = _compact(dataclasses.replace(spec, environment={}, script=None, array=[]), _BLANK_SPEC)
        bulky = map(to_json, (spec.environment, spec.script, spec.array))
        self._store.execute(
            "INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (batch.id, batch.size, batch.user, batch.uid, key, batch.time, light, *bulky),
        )
        rows = ((job.id, batch.id, batch.user, _compact(job.record, _BLANK_RECORD)) for job in jobs)
        self._store.execute_many("INSERT INTO jobs VALUES (?, ?, ?, 'pending', NULL, ?)", rows)
        self.next_id = batch.id + batch.size
        self._store.set_setting("next_job", self.next_id)

    def save(self, job: Job) -> None:
        """Store the job's record with the next commit."""
        record = job.record
        self._store.later(
            job.id,
            lambda: self._store.execute(
                "UPDATE jobs SET state = ?, ended = ?, record = ? WHERE id = ?",
                (record.state, record.ended, _compact(record, _BLANK_RECORD), job.id),
            ),
        )

    def add_attempt(self, job: Job, attempt: Attempt, ending: Ending) -> None:
        """Keep an attempt that has ended."""
        reason = printable(f"{ending.node}: {ending.reason}" if ending.node and ending.reason else ending.reason)
        self._store.execute(
            "REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                job.id,
                attempt.number,
                to_json(list(attempt.parts)),
                attempt.assigned,
                time.time(),
                ending.outcome,
                ending.exit_code,
                reason,
            ),
        )

    def submitted_as(self, user: str, key: str) -> int | None:
        """The job that this request has already made."""
        row = self._store.one("SELECT id FROM submissions WHERE user = ? AND key = ?", (user, key))
        return row["id"] if row else None

    def latest_attempt(self, job: int) -> int:
        """The number of the job's latest attempt; 0 if it has had none, or there is no such job."""
        row = self._store.one("SELECT json_extract(record, '$.serial') AS serial FROM jobs WHERE id = ?", (job,))
        return (row and row["serial"]) or 0

    def select(self, where: str, parameters: Sequence[object] = (), *, whole: bool = False) -> list[Job]:
        """Copies of the jobs that match. Their specs lack the bulky parts unless `whole`."""
        return self.inflate(
            self._store.query(f"SELECT id, submission, record FROM jobs WHERE {where}", parameters), whole
        )

    def inflate(self, rows: Iterable[sqlite3.Row], whole: bool = False) -> list[Job]:
        """Jobs from rows of the jobs table."""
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
        (row,) = self._store.query(f"SELECT {columns} FROM submissions WHERE id = ?", (number,))
        spec = build(JobSpec, json.loads(row["spec"]), strict=False)
        if whole:
            spec.environment, spec.script, spec.array = (
                json.loads(row[name]) for name in ("environment", "script", "indexes")
            )
        return Batch(number, row["size"], row["user"], row["uid"], row["time"], spec)
