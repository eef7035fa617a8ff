"""Saves and restores self-verifying jobs in the lab, over and over."""

import random
import signal
import threading
import time
from collections import Counter

from ansible_collections.nodemend.hpc.plugins.module_utils.checkpoint_request import take_checkpoint
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.waiting import wait_for

from .checked_job import GONE_WRONG, CheckedJob, api_client, api_threads, install_programs, keep_logs
from .holdings import Holdings

AT_ONCE = 4
PER_JOB = 200
"""A job's output and log are only judged at its end, so a long run is many jobs."""


class Cycler:
    """One job. A cycle is a checkpoint, more work, a killed supervisor on one of its nodes, and a restore."""

    def __init__(self, cluster, kind, luck):
        self.kind, self._api, self._luck, self.restores, self.failures = kind, api_client(cluster), luck, 0, []
        self._job = (CheckedJob.with_files if kind == "rollbacks" else CheckedJob.with_mpi)(cluster)

    def run(self, cycles, go_on):
        """The violations."""
        try:
            self._job.wait_for_output("step 10")
            while self.restores < cycles and go_on():
                self._cycle()
            self._job.open_gates("stop")
            self._job.wait_for_end()
            problems = list(self._verify())
        except GONE_WRONG as error:
            problems = [str(error)[:1500]]
        if not problems:
            self._job.nodemend("purge")
        return [f"job {self._job.id} ({self.kind}): {problem}" for problem in problems]

    def _cycle(self):
        job = self._job
        try:
            take_checkpoint(self._api, job.id)
        except NodemendError as error:
            self.failures.append(str(error))
            job.wait_for(lambda seen: seen["state"] == "running", "it was running")
            return
        time.sleep(self._luck.uniform(0.1, 0.5))
        before = self._last_restore()
        job.kill_supervisor(self._luck.choice(self._api.get(f"/v1/jobs/{job.id}")["nodes"]))
        wait_for(lambda: self._last_restore() != before, f"job {job.id} to be restored", timeout=120, every=0.15)
        self.restores += 1

    def _last_restore(self):
        return self._api.get("/v1/events", job=self._job.id, kind="job_restored", limit=1)

    def _verify(self):
        job = self._job
        yield from job.differences()
        if (count := sum(event["kind"] == "job_restored" for event in job.all_events())) != self.restores:
            yield f"it lost {self.restores} attempts, and was restored {count} times"


def run_in_lab(root, seed, wanted, seconds, cluster):
    """`wanted` has a count of `MPI cycles` and one of `rollbacks`. SIGINT ends the run as `seconds` does."""
    until, interrupted = time.monotonic() + seconds, threading.Event()
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    install_programs(cluster.machine)
    counts, violations, failures, holdings = Counter(), [], [], Holdings(cluster.machine)
    shares = [(kind, min(PER_JOB, count - done)) for kind, count in wanted.items() for done in range(0, count, PER_JOB)]
    random.Random(seed).shuffle(shares)

    def go_on():
        return time.monotonic() < until and not interrupted.is_set()

    def work(place):
        if not go_on():
            return None
        cycler = Cycler(cluster, shares[place][0], random.Random(f"{seed} {place}"))
        return cycler, cycler.run(shares[place][1], go_on)

    with api_threads(AT_ONCE) as pool:
        for cycler, found in filter(None, pool.map(work, range(len(shares)))):
            counts.update({cycler.kind: cycler.restores, "checkpoints that failed": len(cycler.failures)})
            violations += found
            failures += cycler.failures
            print(*(f"{count:,} {name};" for name, count in counts.items()), *found, *cycler.failures, flush=True)
    keep_logs(cluster, root)
    return {"counts": counts, "violations": violations + holdings.leaks(), "failures": failures}
