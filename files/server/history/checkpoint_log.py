"""Each job's checkpoints over time, and the compute time that going on from them saved."""

from dataclasses import dataclass
from typing import Any

from ..checkpoints.ledger import Checkpoint
from ..store.sql import upsert
from ..store.store import Store
from .tallies import Tallies

KEPT = 200


@dataclass
class CheckpointLog:
    """Keeps a job's latest checkpoints, and every one that it went on from."""

    store: Store
    tallies: Tallies
    taken: int = 0
    saved: float = 0
    """Both since the server started."""

    def of(self, job: int) -> list[dict[str, Any]]:
        """Oldest first."""
        return list(map(dict, self.store.query("SELECT * FROM checkpoint_log WHERE job = ? ORDER BY number", (job,))))

    def last_date(self, job: int, attempt: int) -> float:
        """When the attempt's last checkpoint was begun; 0 if it has none."""
        sql = "SELECT coalesce(max(time), 0) FROM checkpoint_log WHERE job = ? AND attempt = ?"
        return float(self.store.query(sql, (job, attempt))[0][0])

    def note_taken(self, job: int, taken: Checkpoint, work: float) -> None:
        """`work` is the core seconds that its attempt had run."""
        self.taken += 1
        row = (job, taken.number, taken.attempt, taken.time, sum(image.size for image in taken.images), taken.pause)
        sql = upsert("checkpoint_log", "job, number", "attempt, time, size, pause, work, restored")
        self.store.execute(sql, (*row, work, False))
        sql = "DELETE FROM checkpoint_log WHERE job = ? AND number <= ? AND NOT restored"
        self.store.execute(sql, (job, taken.number - KEPT))

    def note_restored(self, checkpoint: Checkpoint) -> None:
        """No stretch of work counts twice, however often the job goes back to it."""
        owner = int(checkpoint.path.partition("-")[0])
        most = "SELECT coalesce(max(work), 0) FROM checkpoint_log WHERE job = ? AND attempt = ? AND restored"
        before = self.store.query(most, (owner, checkpoint.attempt))[0][0]
        self.store.execute(
            "UPDATE checkpoint_log SET restored = TRUE WHERE job = ? AND number = ?", (owner, checkpoint.number)
        )
        saved = self.store.query(most, (owner, checkpoint.attempt))[0][0] - before
        self.saved += saved
        self.tallies.count("saved", saved)
        self.tallies.count("restores", 1)

    def forget(self, jobs: range) -> None:
        self.store.execute("DELETE FROM checkpoint_log WHERE job BETWEEN ? AND ?", (jobs[0], jobs[-1]))
