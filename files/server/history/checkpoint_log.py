"""Each job's checkpoints over time, and the compute time that going on from them saved."""

from __future__ import annotations

import time
from typing import Any

from ..checkpoints.guardian import CheckpointGuardian
from ..checkpoints.ledger import Checkpoint, Ledger
from ..cluster import Cluster
from ..queue.model import Job
from .tallies import Tallies

KEPT = 200


class CheckpointLog:
    """Keeps a job's latest checkpoints, and every one that it went on from."""

    def __init__(self, cluster: Cluster, tallies: Tallies) -> None:
        self._store, self._tallies = cluster.store, tallies
        self.taken, self.saved = 0, 0.0
        """Since the server started."""
        guardian = cluster.part(CheckpointGuardian)
        guardian.on_taken.add(self._taken)
        guardian.on_restored.add(self._restored)
        cluster.jobs.on_forgotten.add(self._forget)

    def of(self, job: int) -> list[dict[str, Any]]:
        """Oldest first."""
        return list(map(dict, self._store.query("SELECT * FROM checkpoint_log WHERE job = ? ORDER BY number", (job,))))

    def _taken(self, job: Job, ledger: Ledger) -> None:
        self.taken += 1
        taken, attempt = ledger.checkpoints[-1], job.record.current
        cores = sum(len(part.slots) for part in attempt.parts.values()) if attempt else 0
        work = cores * max(taken.time - ledger.running_since, 0) if ledger.running_since else 0
        row = (job.id, taken.number, taken.attempt, taken.time, sum(image.size for image in taken.images), taken.pause)
        self._store.execute("REPLACE INTO checkpoint_log VALUES (?, ?, ?, ?, ?, ?, ?, 0)", (*row, work))
        sql = "DELETE FROM checkpoint_log WHERE job = ? AND number <= ? AND NOT restored"
        self._store.execute(sql, (job.id, taken.number - KEPT))

    def _restored(self, job: Job, checkpoint: Checkpoint) -> None:
        """No stretch of work counts twice, however often the job goes back to it."""
        owner, now = int(checkpoint.path.partition("-")[0]), time.time()
        most = "SELECT coalesce(max(work), 0) FROM checkpoint_log WHERE job = ? AND attempt = ? AND restored"
        before = self._store.query(most, (owner, checkpoint.attempt))[0][0]
        self._store.execute(
            "UPDATE checkpoint_log SET restored = 1 WHERE job = ? AND number = ?", (owner, checkpoint.number)
        )
        saved = self._store.query(most, (owner, checkpoint.attempt))[0][0] - before
        self.saved += saved
        self._tallies.add("saved", saved, now)
        self._tallies.add("restores", 1, now)
        self._tallies.flush()

    def _forget(self, jobs: range) -> None:
        self._store.execute("DELETE FROM checkpoint_log WHERE job BETWEEN ? AND ?", (jobs[0], jobs[-1]))
