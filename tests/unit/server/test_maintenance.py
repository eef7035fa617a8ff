"""Maintenance windows, and nodes that lack what their peers have, on the real server with simulated agents."""

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.in_process import OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, NODES, SETTINGS, Cluster

DAY = 86400
TROUBLE = {"alert", "held", "storm", "repairs_paused", "repair_started", "job_requeued"}


class Site(Cluster):
    def post(self, path, *names, **body):
        return self.server.call(OPERATOR, "POST", path, *names, **body)

    def plan(self, nodes, start, end):
        date = self.clock.wall()
        answer = self.post("/v1/nodes/windows", nodes=nodes, start=date + start, end=date + end, reason="switches")
        self.flow()
        return answer

    def skip(self, seconds):
        self.clock.offset += seconds
        self.wait(2)

    def events(self, *kinds):
        return [each for each in self.server.call(OPERATOR, "GET", "/v1/events") if each["kind"] in kinds]

    def states(self, *jobs):
        return [self.job(number)["state"] for number in jobs]

    def add_to_status(self, name, scheduler="builtin", **extras):
        host = self.hosts[name]
        status = type(host).status(host)
        status["capacity"]["scheduler"], status["extras"] = scheduler, status["extras"] | extras
        host.status = lambda: status | {"health": type(host).status(host)["health"]}
        self.flow()

    def reservations(self, name):
        orders = self.server.call(name, "POST", "/v1/agent/poll", session=self.hosts[name].session, wait=0)
        return orders["notices"]["slurm"]["reservations"]


@pytest.fixture
def site(tmp_path):
    clock = MadeUpClock()
    return Site(Server(tmp_path, clock, HOSTS, **SETTINGS), clock)


def test_no_job_starts_whose_time_limit_reaches_into_a_window(site):
    site.plan("n[1-3]", 1000, 2000)
    wide, long, alike, endless = (
        site.submit(**spec)
        for spec in ({"time_limit": 5000, "nodes": 3}, {"time_limit": 1020}, {"time_limit": 900}, {})
    )
    site.wait(1)
    assert site.states(wide, long, alike, endless) == ["pending", "pending", "running", "pending"]
    assert site.job(long)["reason"].startswith("waiting: its time limit reaches into the maintenance from ")
    assert "it has no time limit" in site.job(endless)["reason"]
    site.finish(alike)
    site.skip(1000)
    assert (site.node("n1")["state"], site.states(wide)) == ("drained", ["pending"])
    site.server.restart()
    site.skip(1000)
    assert (site.node("n1")["windows"], site.states(wide, long, endless)) == ([], ["running"] * 3)


def test_a_job_with_no_limit_waits_only_in_the_last_day(site):
    site.plan("n[1-3]", DAY + 100, 2 * DAY)
    early = site.submit()
    site.skip(0)
    site.skip(200)
    late = site.submit()
    site.wait(1)
    assert site.states(early, late) == ["running", "pending"]
    assert site.plan("n[1-3]", DAY, 2 * DAY)["staying"] == [early]


def test_checkpointed_jobs_move_or_are_suspended_before_it(site):
    moved = site.submit(checkpoint={}, exclude="n2")
    pinned = site.submit(checkpoint={}, nodelist="n2")
    short = site.submit(checkpoint={}, nodelist="n2", time_limit=100)
    site.wait(2)
    assert site.plan("n[1-2]", 3600, 7200)["staying"] == []
    site.wait(5)
    assert [site.job(each)["nodes"] for each in (moved, pinned)] == [["n1"], ["n2"]]
    site.skip(3300)
    site.wait(5)
    assert (site.job(moved)["nodes"], site.states(moved, pinned, short)) == (
        ["n3"],
        ["running", "suspended", "running"],
    )
    site.finish(short)
    site.skip(4000)
    site.wait(5)
    assert (site.states(pinned), len(site.events("job_restored")), site.events(*TROUBLE)) == (["running"], 2, [])


def test_inside_it_nothing_is_repaired_alerted_or_counted(site):
    site.plan("n[1-3]", 2, 40)
    site.wait(3)
    site.hosts["n1"].faults.append("licence")
    site.hosts["n1"].report(events=[{"key": "k", "time": 1, "kind": "alert", "message": "a check has no result"}])
    for name in ("n2", "n3"):
        site.hosts[name].power_off()
    site.wait(15)
    site.server.restart()
    site.wait(15)
    for name in ("n2", "n3"):
        site.hosts[name].boot()
    site.wait(2)
    assert site.events(*TROUBLE) == []
    assert site.server.app.recorder.tallies.since(0).keys().isdisjoint({"down", "faults"})
    site.wait(10)
    assert [each["node"] for each in site.events(*TROUBLE)] == ["n1"]
    assert {site.node(name)["state"] for name in NODES} == {"ready"}


def test_resume_ends_only_what_is_in_force_unless_it_is_told_to_call_windows_off(site):
    def resume(**more):
        answer = site.post("/v1/nodes/resume", nodes="n1", **more)
        node = site.node("n1")
        return answer["planned"], node["state"], bool(node["drain"]), len(node["windows"])

    assert [site.plan("n1", 0, 100)["changed"] for _ in range(2)] == [["n1"], []]
    site.plan("n1", 200, 300)
    site.post("/v1/nodes/drain", nodes="n1", reason="fans")
    assert [resume() for _ in range(3)] == [("n1", "drained", False, 2), *[("n1", "ready", False, 1)] * 2]
    assert resume(windows=True) == ("", "ready", False, 0)


@pytest.mark.parametrize(("start", "end", "words"), [(-20, -10, "in the past"), (20, 10, "before it begins")])
def test_an_impossible_window_is_refused(site, start, end, words):
    with pytest.raises(Refused, match=words):
        site.plan("n1", start, end)


def test_under_slurm_its_nodes_share_one_reservation(site):
    for name in ("n1", "n2"):
        site.add_to_status(name, "slurm", slurm={"node": f"c{name}"})
    site.plan("n[1-3]", 100, 200)
    (both,) = site.reservations("n1")
    site.server.restart()
    site.wait(1)
    assert (site.reservations("n2"), both["nodes"]) == ([both], "cn1,cn2")
    site.post("/v1/nodes/resume", nodes="n2", windows=True)
    (one,) = site.reservations("n1")
    assert (one["nodes"], one["name"] != both["name"], site.reservations("n2")) == ("cn1", True, [])


def test_an_admins_reservation_is_a_window_even_while_slurm_cannot_be_asked(site):
    date = site.clock.wall()
    site.add_to_status("n1", "slurm", slurm={"reservations": [{"name": "bios", "start": date, "end": date + 100}]})
    site.add_to_status("n1", "slurm")
    site.hosts["n1"].faults.append("licence")
    site.wait(10)
    assert "Slurm's reservation bios" in site.node("n1")["reason"]
    assert (site.reservations("n1"), site.events(*TROUBLE)) == ([], [])
    site.add_to_status("n1", "slurm", slurm={"reservations": []})
    site.wait(5)
    assert len(site.events("repair_started")) == 1


def test_a_node_that_lacks_what_its_peers_have_is_told_of_once(site):
    def equip(name, gpus, model="a"):
        site.add_to_status(name, hardware={"model": model, "threads": 64, "memory": 2**38 - gpus, "gpus": gpus})
        site.wait(1)
        return [(each["node"], each["message"].partition(";")[0]) for each in site.events("alert")]

    assert [equip("n1", 4), equip("n2", 4), equip("n3", 0, model="b")] == [[]] * 3
    told = [("n3", lacks := "it has 3 GPUs where most of its peers have 4")]
    assert equip("n3", 3) == told
    site.server.restart()
    assert equip("n3", 3) == told
    assert (site.node("n3")["state"], site.node("n3")["checks"][-1]["message"]) == ("ready", lacks)
    assert (equip("n3", 4), site.node("n3")["checks"]) == (told, [])


def test_a_job_that_cannot_be_moved_is_not_extended_into_a_window(site):
    plain, saved = site.submit(time_limit=100), site.submit(time_limit=100, checkpoint={})
    site.wait(2)
    site.plan("n[1-3]", 1000, 2000)
    site.post("/v1/jobs/{}/time-limit", plain, seconds=900)
    site.post("/v1/jobs/{}/time-limit", saved, seconds=5000)
    for seconds in (1100, None):
        with pytest.raises(Refused, match=f"job {plain} would run into the maintenance from .* on n"):
            site.post("/v1/jobs/{}/time-limit", plain, seconds=seconds)
    assert [site.job(each)["time_limit"] for each in (plain, saved)] == [900, 5000]
