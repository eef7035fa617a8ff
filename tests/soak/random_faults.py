"""One run: a stream of jobs, faults on several hosts at once, then calm, and the verdict."""

import contextlib
import json
import random
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from ansible_collections.nodemend.hpc.files.cli.server import newest

from tests.waiting import wait_for

from . import apart, checker, faults, inspection
from .history import Fault, History, now
from .hosts import Cluster
from .stream import Stream

NODES = 4
AT_ONCE = 2


def plan(seed, cluster):
    """The seed fixes the faults, their hosts and their lengths. How they meet the jobs is up to the scheduler."""
    luck = random.Random(f"faults {seed}")
    while True:
        server = [(fault, cluster.server) for fault in faults.ON_SERVER]
        nodes = [(fault, luck.choice(cluster.hosts)) for fault in faults.ON_NODE * 2]
        for fault, host in luck.sample(server + nodes, len(server + nodes)):
            yield fault, host, luck.uniform(0.2, 3.5), random.Random(luck.random())


class Run:
    def __init__(self, cluster, seed):
        self.cluster, self.seed, self.history = cluster, seed, History()
        self.stream = Stream(cluster, self.history.orders, seed, depth=3 * NODES)

    def storm(self, count):
        """Returns a backup from half-way through."""
        upcoming, active, backup = plan(self.seed, self.cluster), {}, None
        with ThreadPoolExecutor(AT_ONCE + 3) as pool:
            helpers = [pool.submit(self.stream.run), pool.submit(self._drain_now_and_then)]
            try:
                wait_for(self.stream.has_begun, "the first job to start")
                while len(self.history.faults) < count:
                    fault, host, *how = next(upcoming)
                    while len(active) >= AT_ONCE or host in active.values():
                        for done in wait(active, return_when=FIRST_COMPLETED).done:
                            del active[done]
                            done.result()
                    if (
                        not backup
                        and len(self.history.faults) >= count // 2 - 1
                        and self.cluster.server not in active.values()
                    ):
                        backup = inspection.Backup(self.cluster, self.history.orders)
                    active[pool.submit(self._strike, fault, host, *how)] = host
                for pending in active:
                    pending.result()
                return backup or inspection.Backup(self.cluster, self.history.orders)
            finally:
                self.stream.stopping.set()
                for helper in helpers:
                    helper.result()

    def calm(self, jobs):
        """With no more faults all must come to rest, and more jobs must not make the daemons grow."""
        cluster, findings, marks = self.cluster, self.history.findings, []
        with self._expecting():
            for _ in range(2):
                self.stream.submit("array", jobs)
                wait_for(lambda: not self.stream.live(), "all jobs to end", timeout=180, every=0.3)
                cluster.wait_until_ready()
                marks.append(inspection.footprints(cluster))
            findings += inspection.growth(*marks)
        for node in cluster.hosts:
            with contextlib.suppress(TimeoutError):
                wait_for(lambda node=node: not any(inspection.leftovers(node)), "the node to be tidy", timeout=90)
            findings += [*inspection.leftovers(node), *inspection.bystanders(node)]

    def judge(self, backup):
        cluster, history = self.cluster, self.history
        history.outcomes, history.ledger = self.stream.outcomes(), self.stream.ledger()
        history.deaths = [(host.name, when) for host in (cluster.server, *cluster.hosts) for when in host.deaths]
        history.findings += [*backup.restore(history.outcomes), *inspection.tracebacks(cluster)]
        (cluster.root / "history.json").write_text(json.dumps(history, default=vars))
        (cluster.root / "events.json").write_text(json.dumps(newest(cluster.api, "/v1/events", None)))
        return checker.violations(history)

    def _strike(self, fault, host, seconds, luck):
        """A host gets a moment to come back, or it would never run a job."""
        if host is not self.cluster.server:
            self.history.findings += inspection.bystanders(host)
        began = now()
        if fault(host, seconds, luck) != "missed":
            self.history.faults.append(Fault(fault.__name__, host.name, began, now()))
        if luck.random() < 0.8:
            with self._expecting():
                wait_for(host.answers, f"{host.name} to come back from {fault.__name__}", timeout=120, every=0.2)

    def _drain_now_and_then(self):
        client, luck = self.cluster.client(), random.Random(f"drains {self.seed}")
        while not self.stream.stopping.wait(luck.uniform(2, 20)):
            name, reason = luck.choice(self.cluster.nodes), f"drain {luck.random()}"
            client.post("/v1/nodes/drain", {"nodes": name, "reason": reason})
            before = {job["id"] for job in client.get("/v1/jobs", node=name)}
            self.stream.stopping.wait(luck.uniform(1, 4))
            if reason not in client.get(f"/v1/nodes/{name}")["reason"]:
                self.history.findings.append(f"the drain of {name} was lost")
            if newcomers := {job["id"] for job in client.get("/v1/jobs", node=name)} - before:
                self.history.findings.append(f"{name} was drained, and got job {min(newcomers)}")
            client.post("/v1/nodes/resume", {"nodes": name})

    @contextlib.contextmanager
    def _expecting(self):
        try:
            yield
        except TimeoutError as error:
            self.history.findings.append(str(error))


def run_apart(root, seed, count):
    """The counts and violations of a run."""
    return apart.launch(__spec__.name, root, seed, count)


def _run_inside(root, cgroup, seed, count):
    with Cluster(root, NODES, cgroup) as cluster:
        run = Run(cluster, seed)
        backup = run.storm(count)
        run.calm(jobs=min(1000, 2 * count))
        violations = run.judge(backup)
    counts = Counter(f"{'server' if fault.host == 'server' else 'node'}: {fault.kind}" for fault in run.history.faults)
    starts = [mark.job for mark in run.history.ledger if mark.what == "start"]
    counts.update(faults=counts.total(), jobs=len(run.history.orders), restarts=len(starts) - len(set(starts)))
    return {"counts": counts, "violations": violations}


if __name__ == "__main__":
    apart.serve(_run_inside)
