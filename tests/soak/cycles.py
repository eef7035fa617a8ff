"""Saves and restores self-verifying jobs in the lab, over and over, through the commands that users type."""

import contextlib
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.harness.system import LabError
from tests.waiting import wait_for

PROGRAMS, TOOLS = Path(__file__).with_name("programs"), "/home/alice/soak"
SAME_AGE_FILES = "mkdir a b; for name in a/c a/d b/c b/d; do echo $name > $name; touch -d 2020-01-01 $name; done"
KILL_SUPERVISOR = "kill -9 $(find /proc/[0-9]*/fd -lname '*/attempts/{job}.*/output' 2> /dev/null | cut -d/ -f3)"
HOLDINGS = {
    "users' processes": "pgrep -u alice",
    "mounts": "cat /proc/1/mountinfo",
    "namespaces": "lsns --noheadings --type net; lsns --noheadings --type pid",
    "network devices": "ip -oneline link",
    "firewall tables": "nft list tables",
    "cgroups": "find /sys/fs/cgroup/system.slice/nodemend-jobs.service -type d",
    "scratch directories": "ls -A /scratch/nodemend",
    "attempts": "ls -A /var/lib/nodemend/agent/attempts",
}
AT_ONCE = {"MPI cycles": 2, "rollbacks": 2}


class Cycler:
    """One job. A cycle is a checkpoint, more work, a killed supervisor on one of its nodes, and a restore."""

    def __init__(self, cluster, kind, luck):
        self.kind, self._luck, self.restores, self.failures = kind, luck, 0, []
        self._seen, self._last_restore = None, []
        if kind == "rollbacks":
            command = ("--", "python3", f"{TOOLS}/shuffle_files.py", "GATES/stop")
            self._job = Job(cluster, "--checkpointable", *command, before=SAME_AGE_FILES)
        else:
            self._job = Job(
                cluster, *TWO_NODES, "--checkpointable", "--", "mpirun", f"{TOOLS}/relay_race", "GATES/stop"
            )

    def run(self, cycles, until):
        """The violations."""
        try:
            self._seen = self._job.wait_for_output("step 10")
            while self.restores < cycles and time.monotonic() < until:
                self._cycle()
            self._job.open_gates("stop")
            self._job.wait_for_end()
            problems = list(self._verify())
        except (RuntimeError, TimeoutError, LabError) as error:
            problems = [str(error)[:1500]]
        return [f"job {self._job.id} ({self.kind}): {problem}" for problem in problems]

    def purge(self):
        self._job.nodemend("purge", "--force", check=False)

    def _cycle(self):
        job = self._job
        taken = job.nodemend("checkpoint", check=False)
        if taken.returncode:
            self.failures.append(f"job {job.id}: {taken.stderr.strip()}")
            self._seen = job.wait_for(lambda seen: seen["state"] == "running", "it was running")
            return
        time.sleep(self._luck.uniform(0.1, 0.5))
        job.machine.sh(self._luck.choice(self._seen["nodes"]), KILL_SUPERVISOR.format(job=job.id))
        attempts = self._seen["attempts"]
        self._seen = job.wait_for(lambda seen: seen["attempts"] > attempts and self._restored(), "it was restored")
        self.restores += 1

    def _restored(self):
        events = self._job.cluster.query("events", "--job", self._job.id, "--kind", "job_restored", "--limit", 1)
        news, self._last_restore = events != self._last_restore, events
        return news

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


def run_in_lab(root, seed, wanted, seconds, cluster):
    """`wanted` has a count for each kind in AT_ONCE."""
    lab, until = cluster.machine, time.monotonic() + seconds
    for program in PROGRAMS.glob("*.*"):
        lab.write("head", f"{TOOLS}/{program.name}", program.read_text(), user="alice")
    lab.sh("n1", "mpicc -O2 -o relay_race relay_race.c", user="alice", cwd=TOOLS)
    before = _holdings(lab)
    kinds = [kind for kind, jobs in AT_ONCE.items() for _ in range(jobs) if wanted[kind]]
    cyclers = [Cycler(cluster, kind, random.Random(f"{seed} {place}")) for place, kind in enumerate(kinds)]
    with ThreadPoolExecutor(len(cyclers)) as pool:
        found = pool.map(lambda one: one.run(-(-wanted[one.kind] // AT_ONCE[one.kind]), until), cyclers)
        violations = [line for lines in found for line in lines]
    (root / "events.json").write_text(json.dumps(cluster.query("events", "--limit", 10**6)))
    for host in lab.hosts:
        (root / f"{host}.log").write_text(lab.sh(host, "journalctl --boot --unit='nodemend-*'"))
    for cycler in cyclers:
        cycler.purge()
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: all(int(n) <= int(before[what]) for what, n in _holdings(lab).items()), every=2, timeout=30)
    after = _holdings(lab)
    violations += [
        f"{what} went from {before[what]} to {after[what]}" for what in before if int(after[what]) > int(before[what])
    ]
    counts = Counter()
    for cycler in cyclers:
        counts.update({cycler.kind: cycler.restores, "checkpoints that failed": len(cycler.failures)})
    return {"counts": counts, "violations": violations, "failures": [line for one in cyclers for line in one.failures]}


def _holdings(lab):
    """How many there are of each thing that a cycle could leak."""
    found = {"subvolumes": lab.sh("head", "find /srv/nodemend -inum 256 | wc -l")}
    for node in lab.nodes:
        found |= {f"{what} on {node}": lab.sh(node, f"{{ {script}; }} | wc -l") for what, script in HOLDINGS.items()}
    return found
