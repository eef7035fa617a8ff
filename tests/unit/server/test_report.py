"""The report against a count of what users saw happen, over random histories in which the server is often killed."""

import asyncio
import contextlib
import json
import random
import re
import statistics
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.server.api import Call
from ansible_collections.nodemend.hpc.files.server.history.routes import Period
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused
from ansible_collections.nodemend.hpc.plugins.module_utils.records import to_json

from tests.in_process import ALICE, BOB, OPERATOR, ROUTES_BY_PATH, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, NODES, SETTINGS, Cluster

DAY = 86400
QUEUES = {"short": {"default": True}, "long": {}}
SPECS = [{}, {"retries": 1}, {"nodes": 2}, {"tasks_per_node": 2}, {"array": [1, 2]}]
SPECS += [{"checkpoint": {"every": 1}}, {"checkpoint": {"every": 2}, "nodes": 2}, {"checkpoint": {}}]


def ask(server, caller, path, query=None, **names):
    """A route that waits for a commit or a thread."""
    route = ROUTES_BY_PATH["GET", re.sub(r"{\w+}", "{}", path)]
    (group,) = [each for each in server.app.routes if route.handler.__qualname__.startswith(type(each).__name__)]
    call = Call(caller, SimpleNamespace(match_info=names, query={}, path=path.format(**names)))

    async def answer():
        asked = asyncio.ensure_future(route.handler(group, call, *[query] * bool(query)))
        await asyncio.sleep(0)
        server.app.store.commit()
        return await asked

    return asyncio.run(answer())


def report(server, days, caller=OPERATOR):
    return json.loads(to_json(ask(server, caller, "/v1/report", Period(days))))


class History:
    """Takes random steps, and notes what the API shows after each. It never looks at what the report is made from."""

    def __init__(self, root, seed):
        self.chance, self.clock = random.Random(seed), MadeUpClock()
        self.clock.offset += -self.clock.wall() % DAY - self.chance.randint(1, 60)
        self.server = Server(root, self.clock, HOSTS, **SETTINGS, queues=QUEUES)
        self.cluster, self.began = Cluster(self.server, self.clock), self.clock.wall()
        self.saved, self.open, self.faults, self.running = {}, {}, [], set()

    def get(self, path, *names, **query):
        return self.server.call(OPERATOR, "GET", path, *names, **query)

    def post(self, path, *names, **body):
        with contextlib.suppress(Refused):
            self.server.call(OPERATOR, "POST", path, *names, **body)

    def step(self):
        chance, cluster = self.chance, self.cluster
        host = cluster.hosts[chance.choice(NODES)]
        parts = [part for _, part in cluster.parts() if part.running and not part.assignment["rank"]]
        part, draw = chance.choice(parts) if parts else None, chance.random()
        if draw < 0.2 and len(self.get("/v1/jobs")) < 5:
            cluster.submit(chance.choice([ALICE, BOB]), queue=chance.choice(list(QUEUES)), **chance.choice(SPECS))
            host.poll() if host.well else None
            for offered in host.parts.values() if chance.random() < 0.3 else ():
                if not offered.running:
                    offered.end(cluster.now, chance.choice(["refused", "declined"]))
        elif draw < 0.3 and part:
            cluster.finish(part.job, chance.choice([0, 0, 3]))
        elif draw < 0.33 and part:
            part.say(at_limit=True) if part.wish else part.end(cluster.now, "timeout")
        elif draw < 0.36 and part:
            self.post("/v1/jobs/{}/cancel", part.job)
        elif draw < 0.42:
            host.faults[:], cluster.repairs_work = [] if host.faults else ["service:munge"], chance.random() < 0.5
        elif draw < 0.44:
            self.post("/v1/nodes/drain", nodes=host.name, reason="new fans")
        elif draw < 0.5:
            self.post("/v1/nodes/resume", nodes=host.name)
        elif draw < 0.52:
            host.power_off()
        elif draw < 0.6 and not host.on:
            host.boot()
        else:
            cluster.wait(0.5)
        self.note()
        cluster.flow()
        self.note()
        if chance.random() < 0.2:
            away = chance.choice([0, 0, 0, 30, DAY / 3])
            cluster.now, self.clock.uptime = cluster.now + away, self.clock.uptime + away
            self.server.restart()

    def note(self):
        now = self.clock.wall()
        before, self.running = self.running, {part.job for _, part in self.cluster.parts() if part.wish}
        for job in map(self.cluster.job, before | self.running):
            self.saved |= {(job["id"], each["attempt"]): each["time"] for each in job["checkpoints"]}
        for node in self.get("/v1/nodes"):
            present = {(node["name"], name) for name in node["faults"] + ["down"] * (node["state"] == "down")}
            for key in [key for key in self.open if key[0] == node["name"] and key not in present]:
                self.faults.append((key[1], self.open.pop(key), now))
            self.open = dict.fromkeys(() if node["drain"] else present, now) | self.open

    def count(self, since):
        """The attempts, and their core seconds by what came of them, for each user and queue."""
        sums, now = defaultdict(Counter), self.clock.wall()
        for number in [job["id"] for job in self.get("/v1/jobs", all=True)]:
            job = self.cluster.job(number)
            for attempt in job["history"]:
                start, end, outcome = attempt["started"], attempt["ended"] or now, attempt["outcome"]
                completed, saved = (
                    attempt["exit_code"] == 0 and outcome == "exited",
                    self.saved.get((number, attempt["number"]), 0),
                )
                kept = end if completed else start if not outcome else min(max(saved, start), end)
                called_off = job["state"] == "cancelled" and attempt is job["history"][-1] and end >= job["ended"]
                own = outcome in ("exited", "refused", "declined") or called_off
                rest = (
                    "running" if not outcome else "failed" if own else "lost" if "engine" in job else "lost_unprotected"
                )
                cores, its = len(attempt["nodes"]) * job["tasks_per_node"], Counter()
                its["useful"] = cores * max(kept - max(start, since), 0)
                its[rest] = cores * max(end - max(kept, since), 0)
                its["held"] = its.total()
                its["attempts"] = bool(outcome and end >= since)
                its["failures"] = its["attempts"] and not completed and outcome not in ("stopped", "suspended")
                for subject in ("all", job["user"], job["queue"]):
                    sums[subject].update(its)
        return sums


def compare(history, days):
    since = (history.clock.wall() // DAY - days + 1) * DAY
    got, sums = report(history.server, days), history.count(since)
    total, work = sums.pop("all"), got["work"]
    assert (got["attempts"], got["failed_attempts"]) == (total["attempts"], total["failures"])
    for fate in ("useful", "running", "failed", "lost", "lost_unprotected"):
        assert work[fate] == pytest.approx(total[fate]), fate
    offered = 2 * len(NODES) * (history.clock.wall() - max(history.began, since))
    assert (work["offered"], work["share"]) == pytest.approx((offered, (total["useful"] + total["running"]) / offered))
    rows = {row["name"]: row for row in got["users"] + got["queues"]}
    assert rows.keys() == {name for name, its in sums.items() if its["held"] or its["attempts"]}
    for name, row in rows.items():
        its = sums[name]
        expected = its["attempts"], its["failures"], its["held"], its["lost"] + its["lost_unprotected"]
        assert (row["attempts"], row["failed_attempts"], row["held"], row["lost"]) == pytest.approx(expected), name

    lasted = [ended - began for _, began, ended in history.faults if began >= since]
    still = sum(began >= since for began in history.open.values())
    assert (got["all_faults"]["count"], got["all_faults"]["open"]) == (len(lasted) + still, still)
    assert got["all_faults"]["median"] == (statistics.median(lasted) if lasted else None)
    return total


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 100), marks=pytest.mark.slow)], ids=["few", "many"])
def test_the_report_equals_a_count_over_a_random_history_with_restarts(tmp_path, seeds):
    seen = Counter()
    for seed in seeds:
        history = History(tmp_path / str(seed), seed)
        with contextlib.closing(history.server.db):
            for _ in range(250):
                history.step()
            history.cluster.wait(0.5)
            history.note()
            history.server.restart()
            compare(history, 1)
            seen.update(compare(history, 30))
            history.server.crash()
    assert all(seen[what] for what in ("useful", "running", "failed", "lost", "lost_unprotected", "failures")), seen


def test_every_page_can_be_drawn_along_a_random_history(tmp_path):
    history = History(tmp_path / "head", 1)
    for _ in range(8):
        for _ in range(25):
            history.step()
        pages = [(path, {}) for path in ("/", "/nodes", "/jobs", "/repairs", "/events", "/report")]
        pages += [("/nodes/{name}", {"name": name}) for name in NODES]
        pages += [("/jobs/{job}", {"job": str(job["id"])}) for job in history.get("/v1/jobs", all=True, limit=6)]
        assert {ask(history.server, OPERATOR, path, **names).status for path, names in pages} == {200}
    history.server.crash()


def test_a_job_that_cannot_start_on_several_nodes_is_a_failed_attempt(cluster):
    number = cluster.submit(nodes=3)
    cluster.hosts["n2"].poll()
    cluster.hosts["n2"].parts["1.1"].end(cluster.now, "refused")
    cluster.flow()
    assert [each["outcome"] for each in cluster.job(number)["history"]] == ["refused"]
    assert report(cluster.server, 1)["failed_attempts"] == 1


def test_a_user_sees_no_other_users_use(cluster):
    cluster.submit(ALICE), cluster.submit(BOB)
    cluster.wait(1)
    assert [row["name"] for row in report(cluster.server, 1, BOB)["users"]] == ["bob"]
    assert [row["name"] for row in report(cluster.server, 1)["users"]] == ["alice", "bob"]


def test_use_adds_up_over_nodes_and_attempts_and_outlives_a_dead_supervisor(cluster):
    number = cluster.submit(nodes=2)
    for figures in ([(10, 500), (20, 700)], [(1, 600), (2, 100)]):
        cluster.wait(1)
        parts = [part for _, part in cluster.parts()]
        for part, (cpu, memory) in zip(parts, figures, strict=True):
            part.status = part.status | {"used": {"cpu_seconds": cpu, "peak_memory": memory}}
        cluster.flow()
        cluster.server.restart()
        parts[0].status = parts[0].status | {"used": None}
        parts[0].end(cluster.now, "lost") if cpu == 20 else None
        cluster.wait(1)
    job = cluster.job(number)
    assert (job["state"], job["attempts"], job["cpu_seconds"], job["peak_memory"]) == ("running", 2, 33, 700)
    assert report(cluster.server, 1)["users"][0]["cpu_seconds"] == pytest.approx(33)


def test_a_fault_under_a_drain_counts_from_the_resume(cluster):
    cluster.repairs_work = False
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/drain", nodes="n1", reason="new fans")
    cluster.hosts["n1"].faults.append("fan")
    cluster.flow()
    cluster.wait(5)
    cluster.server.restart()
    assert report(cluster.server, 1)["faults"] == []
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/resume", nodes="n1")
    cluster.wait(2)
    cluster.hosts["n1"].faults.clear()
    cluster.flow()
    assert [(each["count"], each["median"]) for each in report(cluster.server, 1)["faults"]] == [(1, 2)]
    assert [each["ended"] - each["began"] for each in cluster.server.app.recorder.faults_of("n1", 9)] == [7]


def test_a_node_that_dies_while_the_server_is_away_keeps_its_last_readings(cluster):
    host, check = cluster.hosts["n1"], {"name": "fan", "status": "pass", "message": "", "measurements": {"a_rpm": 9}}
    status = host.status()
    host.status = lambda: status | {"health": {"swept": True, "results": [check]}}
    cluster.wait(3)
    host.power_off()
    cluster.server.restart()
    assert (cluster.node("n1")["state"], cluster.node("n1")["unheard"]) == ("ready", True)
    cluster.wait(15)
    node = cluster.node("n1")
    assert (node["state"], node["unheard"], node["checks"]) == ("down", False, [check])


def test_a_sign_that_comes_with_a_fault_did_not_come_before_it(cluster):
    for name, warned_for in (("n1", 0), ("n2", 2)):
        host, check = cluster.hosts[name], {"name": f"ecc of {name}", "status": "warn", "message": ""}
        host.status = lambda plain=host.status, check=check: (
            plain() | {"health": plain()["health"] | {"results": [check]}}
        )
        cluster.wait(warned_for)
        host.faults.append("fan")
        cluster.flow()
    signs = report(cluster.server, 1)["before_faults"]
    assert [(each["sign"], each["cases"]) for each in signs] == [("warning: ecc of n2", 1)]


def test_a_cancelled_array_names_the_silent_node_until_it_is_fenced(cluster):
    number = cluster.submit(array=[1, 2, 3, 4])
    cluster.flow()
    (silent,) = cluster.job(number + 3)["nodes"]
    cluster.hosts[silent].cut = True
    cluster.server.call(ALICE, "POST", "/v1/jobs/{}/cancel", f"{number}_4")
    assert cluster.job(number + 3)["reason"] == f"cancelled by alice; it runs until {silent} has stopped it"
    cluster.wait(4.5)
    cluster.server.restart()
    assert cluster.job(number)["may_run_on"] == cluster.job(number + 3)["may_run_on"] == [silent]
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/fence", nodes=silent)
    assert cluster.job(number)["may_run_on"] == cluster.job(number + 3)["may_run_on"] == []
