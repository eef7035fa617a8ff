"""One run: Bob on a full cluster, then Bob beside Alice, then the verdict."""

import json
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.nodemend.hpc.files.cli.server import newest

from tests.integration.repair_rig import RunnerDouble
from tests.waiting import wait_for

from .. import apart, inspection
from .careless_user import MOVED_FROM, TMP_FILLED, CarelessUser
from .small_cluster import NODES, SmallCluster
from .steady_user import SCRIPTS, SteadyUser

FULL_RUN, SHORT_WAIT = 120, 0.5
"""A run of fewer seconds has too few jobs to compare small medians, so there a shorter wait counts as this long."""
READY_WITHIN = 60
DRAINED_FOR = 4
PATIENCE = 120
"""For all of Alice's jobs to have met their limits."""
ALARMS = ("storm", "held", "alert", "repair_started", "repairs_paused", "fenced")
OPERATORS_RULES = "free_disk has started for disk:/tmp"
"""The one playbook that may be ordered: it applies the operator's rules to a host's own /tmp."""


class Run:
    def __init__(self, cluster):
        self.cluster, self.alice, self.bob = cluster, CarelessUser(cluster), SteadyUser(cluster)
        self.violations, self.figures = [], {}

    def alone(self, seconds):
        """The cluster is as full as it will be later, but of jobs that behave."""
        with self.alice.keeping_every_slot_busy():
            until = time.monotonic() + seconds
            jobs = self.bob.submit_until(lambda: time.monotonic() > until)
        wait_for(self.bob.is_done, "bob's first jobs to end", PATIENCE)
        return jobs

    def beside_alice(self, seconds):
        self.violations += self.alice.unclear_refusals()
        self.alice.begin()
        until, enough = time.monotonic() + seconds, threading.Event()
        with ThreadPoolExecutor() as pool:
            runner = pool.submit(self._take_repairs, RunnerDouble(self.cluster), enough)
            stream = pool.submit(self.bob.submit_until, enough.is_set)
            try:
                self._expect(self._log_the_odd_name, "the oddly named process")
                self._expect(self._full_tmp_is_blamed, f"{TMP_FILLED} to say who filled its /tmp")
                self._drain()
                self._expect(self._alice_is_told, "alice to be told")
                last = self.bob.last_checkpoint()
                self._expect(lambda: self.bob.last_checkpoint() != last, "a checkpoint of bob's, now that hers fail")
                time.sleep(max(until - time.monotonic(), 0))
            finally:
                enough.set()
                self.alice.stop_submitting()
            runner.result()
            return stream.result()

    def recover(self):
        self.alice.end()
        self._expect(self.alice.is_done, "alice's jobs to end")
        ended = time.monotonic()
        self._expect(self._all_are_ready, "every node to be ready", READY_WITHIN)
        self.figures["time until every node was ready"] = [time.monotonic() - ended]
        self._expect(self.bob.is_done, "bob's jobs to end")

    def judge(self, alone, beside, shortest_wait):
        cluster, events = self.cluster, newest(self.cluster.api, "/v1/events", None)
        (cluster.root / "events.json").write_text(json.dumps(events, indent=1))
        (cluster.root / "jobs.json").write_text(json.dumps(newest(cluster.api, "/v1/jobs", None, all=True), indent=1))
        self.violations += [*self.bob.harm(), *inspection.tracebacks(cluster), *self._alarms(events)]
        self.violations += [
            f"{host.name} restarted" for host in (cluster.server, *cluster.hosts.values()) if host.deaths
        ]
        before, after = (statistics.median(job.wait for job in jobs) for jobs in (alone, beside))
        self.figures["median wait for a slot, before and beside alice"] = [before, after]
        if not after <= 2 * max(before, shortest_wait):
            self.violations.append(f"bob's median wait for a slot went from {before:.3f} to {after:.3f} s")
        for kind in SCRIPTS:
            self.figures[f"median time to a {kind} job's first command, before and beside alice"] = [
                statistics.median(job.start for job in jobs if job.kind == kind) for jobs in (alone, beside)
            ]
        counts, bobs = Counter(event["kind"] for event in events), {job.id for job in beside}
        saved = sum(event["kind"] == "checkpoint" and event["job"] in bobs for event in events)
        return {
            "jobs beside a careless user": len(beside),
            "checkpoints beside a careless user": saved,
            "careless jobs that were stopped or failed": sum(counts[f"job_{end}"] for end in ("failed", "timeout")),
            "careless submissions": self.alice.submissions,
        }

    def _take_repairs(self, runner, enough):
        """As at a site with no rules, each playbook succeeds and changes nothing."""
        while not enough.wait(0.2):
            for order in runner.poll():
                runner.known.append(order["id"])
                runner.finish(order)

    def _alarms(self, events):
        bobs = {job.id for job in self.bob.sent}
        for event in events:
            too_early = "handles signal" in event["message"]
            wrongly_gated = event["kind"] == "gated" and "alice" not in event["message"]
            by_the_rules = event["node"] == TMP_FILLED and event["message"].endswith(OPERATORS_RULES)
            if (
                (event["kind"] in (*ALARMS, "down") and not by_the_rules)
                or (wrongly_gated and "first sweep" not in event["message"])
                or (event["kind"] == "checkpoint_failed" and event["job"] in bobs and not too_early)
            ):
                yield f"{event['kind']} (node {event['node']}, job {event['job']}): {event['message']}"

    def _log_the_odd_name(self):
        if message := self.alice.kernel_message():
            self.cluster.kernel_log("c1").write_text(message + "\n")
        return message

    def _full_tmp_is_blamed(self):
        """Alice then cancels the job, which removes its file: nobody else may."""
        node = self.cluster.api.get(f"/v1/nodes/{TMP_FILLED}")
        assert node["state"] == "gated" and "/tmp has" in node["reason"] and "alice" in node["reason"], node["reason"]
        return self.alice.cancel("host's tmp")

    def _drain(self):
        """Bob's checkpointed jobs move. Alice's, which has no signal, would lose work, and must run on."""
        api, number = self.cluster.api, self.alice.ids["app"]
        self._expect(lambda: api.get(f"/v1/jobs/{number}")["checkpoints"], "a checkpoint of alice's app job")
        api.post("/v1/nodes/drain", {"nodes": MOVED_FROM, "reason": "maintenance"})
        api.post("/v1/nodes/migrate", {"nodes": MOVED_FROM})
        self._expect(
            lambda: "a move would lose" in self.alice.story("app"), "alice to be told why her job was not moved"
        )
        time.sleep(DRAINED_FOR)
        api.post("/v1/nodes/resume", {"nodes": MOVED_FROM})

    def _alice_is_told(self):
        assert not (untold := self.alice.not_yet_told()), f"she heard nothing of {untold}"
        app = self.cluster.api.get(f"/v1/jobs/{self.alice.ids['app']}")
        if (app["state"], len(app["history"])) != ("running", 1):
            self.violations.append(f"alice's app job did not run on: {app['history']}")
        return True

    def _all_are_ready(self):
        for name in NODES:
            node = self.cluster.api.get(f"/v1/nodes/{name}")
            assert node["state"] == "ready", f"{name} is {node['state']}: {node['reason']}"
        return True

    def _expect(self, condition, what, seconds=PATIENCE):
        """A run that has failed already is not drawn out."""
        try:
            wait_for(condition, what, min(seconds, 20) if self.violations else seconds, every=1)
        except TimeoutError as error:
            self.violations.append(str(error))


def run_apart(root, seed, seconds):
    """The counts, figures and violations of a run in which Alice is careless for that long at least."""
    return apart.launch(__spec__.name, root, seconds)


def _run_inside(root, cgroup, seconds):
    with SmallCluster(root, cgroup) as cluster:
        run = Run(cluster)
        alone = run.alone(seconds / (2 if seconds >= FULL_RUN else 3))
        beside = run.beside_alice(seconds)
        run.recover()
        counts = run.judge(alone, beside, 0 if seconds >= FULL_RUN else SHORT_WAIT)
    return {"counts": counts, "figures": run.figures, "violations": run.violations, "failures": run.bob.restarts}


if __name__ == "__main__":
    apart.serve(_run_inside)
