"""Saves and restores self-verifying jobs in the lab, over and over."""

import contextlib
import json
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ansible_collections.nodemend.hpc.files.agent import kernel
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.checkpoint_request import take_checkpoint
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.harness import network
from tests.lab.harness.system import LabError
from tests.waiting import wait_for

from .holdings import Holdings

PROGRAMS, TOOLS = Path(__file__).with_name("programs"), "/home/alice/soak"
SAME_AGE_FILES = "mkdir a b; for name in a/c a/d b/c b/d; do echo $name > $name; touch -d 2020-01-01 $name; done"
SUPERVISORS = "nodemend-jobs.service/supervisors"
AT_ONCE = 4
PER_JOB = 200
"""A job's output and log are only judged at its end, so a long run is many jobs."""


class Cycler:
    """One job. A cycle is a checkpoint, more work, a killed supervisor on one of its nodes, and a restore.

    It asks the API as the command does. Starting the command each time would cost a fifth of a cycle.
    """

    def __init__(self, cluster, api, kind, luck):
        self.kind, self._api, self._luck, self.restores, self.failures = kind, api, luck, 0, []
        if kind == "rollbacks":
            command = ("--", "python3", f"{TOOLS}/shuffle_files.py", "GATES/stop")
            self._job = Job(cluster, "--checkpointable", *command, before=SAME_AGE_FILES)
        else:
            self._job = Job(
                cluster, *TWO_NODES, "--checkpointable", "--", "mpirun", f"{TOOLS}/relay_race", "GATES/stop"
            )

    def run(self, cycles, go_on):
        """The violations."""
        try:
            self._job.wait_for_output("step 10")
            while self.restores < cycles and go_on():
                self._cycle()
            self._job.open_gates("stop")
            self._job.wait_for_end()
            problems = list(self._verify())
        except (RuntimeError, TimeoutError, LabError, NodemendError) as error:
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
        self._kill_supervisor(self._luck.choice(self._api.get(f"/v1/jobs/{job.id}")["nodes"]))
        wait_for(lambda: self._last_restore() != before, f"job {job.id} to be restored", timeout=120, every=0.15)
        self.restores += 1

    def _last_restore(self):
        return self._api.get("/v1/events", job=self._job.id, kind="job_restored", limit=1)

    def _kill_supervisor(self, node):
        """With its helpers, which hold the attempt's output too."""
        for process in filter(None, map(processes.read, self._job.machine.pids(node, SUPERVISORS))):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                held = (link.readlink() for link in Path(f"/proc/{process.pid}/fd").iterdir())
                if any(path.match(f"attempts/{self._job.id}.*/output") for path in held):
                    processes.send(process, signal.SIGKILL)

    def _verify(self):
        job = self._job
        *progress, last = job.output().splitlines()
        _, steps, *files = last.split(" ", 2)
        if progress != [f"step {step}" for step in range(0, int(steps), 10)]:
            yield f"its output is not that of an unbroken run: {[line for line in progress if line[:5] != 'step '][:3]}"
        if job.sh("cat steps").split() != list(map(str, range(int(steps)))):
            yield "its log is not that of an unbroken run"
        home = job.machine.path("head", job.directory)
        if files and json.loads(files[0]) != {
            str(path.relative_to(home)): path.read_text() for path in home.glob("[ab]/*")
        }:
            yield "the files that came back are not those that it left"
        restored = job.cluster.query("events", "--job", job.id, "--limit", 10**6)
        if (count := sum(event["kind"] == "job_restored" for event in restored)) != self.restores:
            yield f"it lost {self.restores} attempts, and was restored {count} times"


def _enter_servers_network():
    with open(network.namespace("head"), "rb") as namespace:
        kernel.setns(namespace.fileno())


def run_in_lab(root, seed, wanted, seconds, cluster):
    """`wanted` has a count of `MPI cycles` and one of `rollbacks`. SIGINT ends the run as `seconds` does."""
    lab, until, interrupted = cluster.machine, time.monotonic() + seconds, threading.Event()
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    for program in PROGRAMS.glob("*.*"):
        lab.write("head", f"{TOOLS}/{program.name}", program.read_text(), user="alice")
    lab.sh("n1", "mpicc -O2 -o relay_race relay_race.c", user="alice", cwd=TOOLS)
    token = cluster.nodemend("token", "create", user="alice").stdout.strip()
    counts, violations, failures, holdings = Counter(), [], [], Holdings(lab)
    shares = [(kind, min(PER_JOB, count - done)) for kind, count in wanted.items() for done in range(0, count, PER_JOB)]
    random.Random(seed).shuffle(shares)

    def go_on():
        return time.monotonic() < until and not interrupted.is_set()

    def work(place):
        if not go_on():
            return None
        api = Client("https://127.0.0.1:7411", lab.path("head", "/etc/nodemend/ca.crt"), lambda: token)
        cycler = Cycler(cluster, api, shares[place][0], random.Random(f"{seed} {place}"))
        return cycler, cycler.run(shares[place][1], go_on)

    with ThreadPoolExecutor(AT_ONCE, initializer=_enter_servers_network) as pool:
        for cycler, found in filter(None, pool.map(work, range(len(shares)))):
            counts.update({cycler.kind: cycler.restores, "checkpoints that failed": len(cycler.failures)})
            violations += found
            failures += cycler.failures
            print(*(f"{count:,} {name};" for name, count in counts.items()), *found, *cycler.failures, flush=True)
    (root / "events.json").write_text(json.dumps(cluster.query("events", "--limit", 10**6)))
    for host in lab.hosts:
        (root / f"{host}.log").write_text(lab.sh(host, "journalctl --boot --unit='nodemend-*'"))
    return {"counts": counts, "violations": violations + holdings.leaks(), "failures": failures}
