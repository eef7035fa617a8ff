"""Forgets old jobs and events, a few at a time, so that the database stays bounded."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator

from ..cluster import Cluster

BATCH = 100
REST = 60


def setup(cluster: Cluster) -> None:
    """Expire for as long as the server runs."""
    cluster.spawn(_keep_expiring(cluster))


async def _keep_expiring(cluster: Cluster) -> None:
    while True:
        for _ in _expire_jobs(cluster, time.time() - cluster.config.keep_jobs):
            await asyncio.sleep(0.02)
        while _expire_events(cluster, time.time() - cluster.config.keep_events):
            await asyncio.sleep(0.02)
        await asyncio.sleep(min(REST, cluster.config.keep_jobs))


def _expire_jobs(cluster: Cluster, before: float) -> Iterator[None]:
    """A submission goes whole, once all its jobs are old and nothing still needs it."""
    store, jobs, after = cluster.store, cluster.jobs, 0
    while rows := store.query(
        "SELECT id, size, time FROM submissions WHERE id > ? ORDER BY id LIMIT ?", (after, BATCH)
    ):
        awaited = (
            {wanted.job for batch in {job.batch for job in jobs.live.values()} for wanted in batch.spec.dependencies}
            if rows[0]["time"] < before
            else set()
        )
        for row in rows:
            if row["time"] >= before:
                return
            after, span = row["id"], (row["id"], row["id"] + row["size"] - 1)
            young = store.one(
                "SELECT 1 FROM jobs WHERE id BETWEEN ? AND ? AND coalesce(ended, ?3) >= ?3", (*span, before)
            )
            numbers = range(span[0], span[1] + 1)
            if young or any(number in awaited or any(needs(number) for needs in jobs.keepers) for number in numbers):
                continue
            for table, column in (("output", "job"), ("attempts", "job"), ("jobs", "id"), ("submissions", "id")):
                store.execute(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", span)
            jobs.on_forgotten(numbers)
        yield


def _expire_events(cluster: Cluster, before: float) -> bool:
    oldest = cluster.store.query("SELECT id, time FROM events ORDER BY id LIMIT ?", (10 * BATCH,))
    if old := [(row["id"],) for row in oldest if row["time"] < before]:
        cluster.store.execute_many("DELETE FROM events WHERE id = ?", old)
    return bool(old)
