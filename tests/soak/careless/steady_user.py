"""Bob, who submits small plain and checkpointed jobs at a steady pace and knows what each must give."""

import contextlib
import itertools
import math
import os
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from ..stream import read_outcome
from .small_cluster import USERS

PAUSE = 0.5
BEGIN = "date +%s.%N; set -e"
SCRIPTS = {
    "plain": f"""{BEGIN}
        seq 5000 > "$TMPDIR/a"; cp "$TMPDIR/a" /tmp/b; sleep 0.3; cp /tmp/b /dev/shm/c; tee numbers < /dev/shm/c
    """,
    "checkpointed": f"""{BEGIN}; trap : USR1; touch numbers
        for number in $(seq $(($(wc -l < numbers) + 1)) 12); do echo $number; echo $number >> numbers; sleep 0.2; done
    """,
}
COUNTS = {"plain": 5000, "checkpointed": 12}
CHECKPOINTS = {"engine": "app", "every": 1, "signal": 10, "signal_wait": 0.1}


@dataclass
class Sent:
    id: int
    kind: str
    directory: Path
    time: float
    wait: float = math.inf
    """From just before the submission until the job had the slot in which it ran."""
    start: float = math.inf
    """The same until its first command, which for a checkpointed job follows the copy of its directory."""


class SteadyUser:
    def __init__(self, cluster):
        self._cluster, self._client, self.sent = cluster, cluster.client("bob"), []
        self.restarts = []
        """The disk is watched and not divided, so an agent that is starved of CPU can be too late."""

    def submit_until(self, enough):
        """Two plain jobs for each checkpointed one. Returns them."""
        first, kinds = len(self.sent), itertools.cycle(("plain", "plain", "checkpointed"))
        while not enough():
            self._submit(next(kinds))
            time.sleep(PAUSE)
        return self.sent[first:]

    def last_checkpoint(self):
        """It may be asked while another thread submits."""
        return self._cluster.client("bob").get("/v1/events", kind="checkpoint", limit=1)

    def is_done(self):
        return not self._client.get("/v1/jobs")

    def harm(self):
        """What went wrong with the jobs, which have ended. It also notes their waits."""
        for job in self.sent:
            yield from (f"bob's {job.kind} job {job.id} {problem}" for problem in self._problems(job))

    def _submit(self, kind):
        directory = self._cluster.home("bob") / str(len(self.sent))
        directory.mkdir()
        os.chown(directory, USERS["bob"], USERS["bob"])
        spec = {"directory": str(directory), "command": ["sh", "-c", SCRIPTS[kind]]}
        spec |= {"checkpoint": CHECKPOINTS} if kind == "checkpointed" else {}
        began = time.time()
        number = self._client.post("/v1/jobs", {"spec": spec, "key": secrets.token_hex()})["id"]
        self.sent.append(Sent(number, kind, directory, began))

    def _problems(self, job):
        outcome = read_outcome(self._client, job.id)
        if outcome.state != "completed":
            yield f"is {outcome.state}: {outcome.reason} {outcome.output[-200:]!r}"
            return
        runs = [attempt for attempt in outcome.history if attempt["outcome"] != "declined"]
        lines, expected = outcome.output.split(), [str(number + 1) for number in range(COUNTS[job.kind])]
        with contextlib.suppress(ValueError, IndexError):
            job.start = float(lines[0]) - job.time
        job.wait = runs[0]["started"] - job.time
        # A program that was moved prints its start again, and the number that it had not yet saved.
        numbers = [line for line in lines if "." not in line]
        if ([line for line, _ in itertools.groupby(numbers)] if job.kind == "checkpointed" else numbers) != expected:
            yield f"lost output: it ends with {outcome.output[-200:]!r}"
        result = job.directory / "numbers"
        if not result.exists() or result.read_text().split() != expected:
            yield "left a wrong result"
        for attempt in runs[:-1]:
            if "had filled" in attempt["reason"]:
                self.restarts.append("a job of bob's met a full scratch disk, and started again")
            elif "maintenance" not in attempt["reason"]:
                yield f"was interrupted: {attempt['outcome']}, {attempt['reason']}"
