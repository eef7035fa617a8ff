"""Jobs on several of Slurm's nodes, and what the server asks of the witnesses when one is silent. Slurm is a double."""

import pytest
from ansible_collections.nodemend.hpc.files.common.messages.slurm import CALLS_DIFFER_IN
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import UNTESTED

from tests.in_process import ALICE, OPERATOR, MadeUpClock, Server
from tests.unit.server import simulated_cluster
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS
from tests.unit.server.test_slurm_witness import Site


class WideSite(Site):
    restarts = 0

    def allocate(self, *nodes):
        """Slurm runs its job 7 there, the batch host first."""
        others = [{"names": [node]} for node in nodes[1:]]
        self.slurm[7] = {"state": "RUNNING", "user": "alice", "uid": ALICE.uid, "names": [nodes[0]], "others": others}
        self.nodes = nodes
        self.wait(6)

    def requeue(self, *nodes):
        self.restarts += 1
        self.allocate(*nodes)

    def run(self, want="run", key="k", **wish):
        spec = {"directory": "/home/a", "command": ["solve"], "slurm_job": 7, "nodes": len(self.nodes)}
        who = {"key": key, "user": "alice", "uid": ALICE.uid, "restarts": self.restarts}
        state = self.server.call(
            self.nodes[0], "POST", "/v1/agent/slurm-run", want=want, spec=spec | {"checkpoint": wish}, **who
        )
        self.wait(1)
        return state

    def part(self, node, number, want="join", **changes):
        rank = self.nodes.index(node) if node in self.nodes else 1
        body = {"want": want, "job": number, "uid": ALICE.uid, "restarts": self.restarts, "rank": rank} | changes
        return self.server.call(node, "POST", "/v1/agent/slurm-part", **body)

    def launch(self, **wish):
        number = self.run(**wish)["job"]
        for node in self.nodes:
            self.part(node, number)
        self.state = self.run(**wish)
        return number

    def notices(self, host):
        return self.server.call(host, "POST", "/v1/agent/poll", session=self.hosts[host].session, wait=0)["notices"]

    def silence(self, *nodes):
        for node in nodes:
            self.hosts[node].cut = True
        self.wait(5)
        return self.notices("filer").get("slurm_rescues")

    def report(self, **body):
        self.server.call("filer", "POST", "/v1/agent/slurm-rescue", **body)
        self.wait(1)


@pytest.fixture
def site(tmp_path):
    clock = MadeUpClock()
    server = Server(tmp_path, clock, HOSTS, **SETTINGS | {"repairs": {}})
    site = WideSite(server, clock)
    site.notes = []
    site.allocate("n2", "n1")
    yield site
    server.crash()


def test_a_job_starts_once_every_node_that_the_controller_shows_has_joined(site):
    number = site.run()["job"]
    with pytest.raises(Refused, match="shows no job 7 of alice on n3"):
        site.part("n3", number)
    with pytest.raises(Refused, match="yet to be confirmed"):
        site.part("n1", number, restarts=1)
    assert site.part("n1", number, uid=5)["state"] == "cancelled"
    site.part("n2", number)
    assert (site.run()["reason"], site.where(number)) == ("", [])
    site.part("n1", number)
    site.run()
    assert site.job(number)["nodes"] == ["n2", "n1"]


def test_its_user_hears_when_criu_takes_a_job_off_the_fabric(site, monkeypatch):
    monkeypatch.setattr(simulated_cluster, "ABLE", simulated_cluster.ABLE | {"rdma": True})
    site.wait(1)
    assert "TCP in place of InfiniBand" in site.run()["notes"][0]


def test_a_node_that_is_still_testing_its_engine_is_waited_for_and_not_excluded(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(simulated_cluster, "ABLE", simulated_cluster.ABLE | {"engines": {"criu": UNTESTED}})
        site.wait(1)
        number = site.launch()
        assert (site.state["objection"], "self-test" in site.state["reason"], site.where(number)) == ("", True, [])
    site.wait(1)
    assert site.where(site.launch()) == ["n1", "n2"]


def test_any_node_can_say_that_slurm_has_taken_the_job_back(site):
    number = site.launch()
    site.part("n3", number, "leave")
    site.wait(1)
    assert site.job(number)["state"] == "running"
    assert not site.part("n1", number, "leave")["stranded"]
    site.wait(1)
    assert (site.job(number)["state"], len(site.job(number)["checkpoints"])) == ("suspended", 1)


@pytest.mark.parametrize(("wish", "private"), [({}, True), ({"writable": ["/shared"]}, False)])
def test_silence_ends_nothing_and_the_witness_is_told_what_is_at_stake(site, wish, private):
    number = site.launch(**wish)
    jobs = [{"job": 7, "restarts": 0, "private": private, "left": False}]
    order = {"name": "n1", "jobs": jobs, "due": True, "fenced": False}
    assert site.silence("n1") == {"n1": order}
    assert "slurm_rescues" not in site.notices("n3")
    site.report(node="n1", obstacle="its slurmd answers")
    site.server.restart()
    site.wait(5)
    assert site.notices("filer")["slurm_rescues"] == {"n1": order}
    assert "is not set DOWN in Slurm: its slurmd answers" in site.job(number)["reason"]
    site.hosts["n1"].cut = False
    site.wait(2)
    assert (site.where(number), site.job(number)["attempts"], site.job(number)["reason"]) == (["n1", "n2"], 1, "")
    assert "slurm_rescues" not in site.notices("filer")


def test_once_the_node_is_down_the_job_goes_on_elsewhere_and_the_node_is_told(site):
    number, before = site.launch(), site.notices("n1")["slurm"]["downs"]
    site.report(node="n1", set_down=True, freed=site.silence("n1")["n1"]["jobs"])
    assert site.part("n2", number, "leave")["stranded"]
    assert site.job(number)["state"] == "pending"
    site.requeue("n2", "n3")
    site.launch()
    assert site.job(number)["nodes"] == ["n2", "n3"]
    assert site.notices("n1")["slurm"]["downs"] != before


def test_a_silent_node_is_still_seen_to_once_the_attempt_is_over(site):
    number = site.launch()
    site.silence("n1")
    site.part("n2", number, "leave")
    assert site.silence()["n1"]["jobs"] == [{"job": 7, "restarts": 0, "private": True, "left": True}]
    site.requeue("n2", "n3")
    site.launch()
    assert site.silence() is None


def test_a_job_that_writes_through_waits_for_a_fence_though_slurm_has_requeued_it(site):
    number = site.launch(writable=["/shared"])
    site.silence("n1")
    site.requeue("n2", "n3")
    site.launch()
    assert "n1 is silent and may still be running it" in site.state["reason"]
    site.server.call(OPERATOR, "POST", "/v1/nodes/fence", nodes="n1")
    site.launch()
    assert site.job(number)["nodes"] == ["n2", "n3"]


def test_in_a_storm_only_a_fenced_node_is_set_down(site):
    number = site.launch()
    assert site.silence("n1", "n3") is None
    assert "many nodes are in trouble" in site.job(number)["reason"]
    site.server.call(OPERATOR, "POST", "/v1/nodes/fence", nodes="n1")
    assert site.silence()["n1"]["fenced"]


def test_a_job_that_slurm_has_given_fewer_nodes_asks_for_its_own_number(site):
    site.launch()
    site.run("suspend")
    site.requeue("n3")
    assert site.run()["move"] | {"at_once": True, "nodes": 2} == site.run()["move"]


def test_a_job_that_no_node_can_restore_is_held_at_the_second_try_and_goes_on_when_released(site):
    site.allocate("n1")
    number = site.launch()
    site.run("suspend")
    moves, resumption = [], site.server.app.attempts.resumption
    for node in ("n2", "n3"):
        site.requeue(node)
        site.run()
        resumption.note_setback(site.server.app.jobs.live[number], "mismatch", "/lib/libc.so differs", node)
        site.server.app.ledgers.update(number, verdict=None)
        site.launch()
        moves.append([site.state["move"][name] for name in ("hold", "exclude", "readmit")])
    assert moves == [[False, ["n2"], []], [True, [], ["n2"]]]
    assert "/lib/libc.so differs" in site.job(number)["reason"]
    site.requeue("n3")
    site.launch()
    assert site.where(number) == ["n3"]


def test_a_completed_job_keeps_its_output_until_slurms_job_is_over(site):
    site.finish(site.launch())
    site.wait(10)
    site.requeue("n3", "n1")
    assert site.run()["output"] in {f"/srv/{path}/output" for path in site.hosts["filer"].paths}
    site.run("cancel")
    site.wait(10)
    assert not site.hosts["filer"].paths
    state = site.run()
    assert (state["exit_code"], state["output"], "cannot be repeated" in state["reason"]) == (1, None, True)


def calls(site, *seeds):
    """The job that each call gets, in a run of a script whose calls of one command differ in their SEED."""
    numbers, who = [], {"user": "alice", "uid": ALICE.uid, "restarts": site.restarts}
    for count, seed in enumerate(seeds):
        variables = {"SEED": seed, "HOST": site.nodes[0], CALLS_DIFFER_IN: "SEED" * (seed != seeds[0])}
        spec = {"directory": "/a", "command": ["solve"], "slurm_job": 7, "checkpoint": {}, "environment": variables}
        for _ in range(2):
            site.state = site.server.call(
                site.nodes[0], "POST", "/v1/agent/slurm-run", want="run", key=f"k-{count}", spec=spec, **who
            )
            site.notes += site.state["notes"]
        numbers.append(site.state["job"])
    return numbers


@pytest.mark.parametrize(
    ("runs", "jobs"),
    [
        (["aaa", "aa", "aaaa"], [1, 2, 3, 4]),
        (["abc", "cab"], [3, 1, 2]),
        (["abc", "cd"], [3, 4]),
        (["a", "ab", "bc", "c"], [3]),
        (["aabb", "bba"], [3, 4, 1]),
    ],
    ids=["alike", "started together", "skipping what is done", "one more in each run", "in pairs"],
)
def test_after_a_requeue_each_call_of_a_command_finds_its_own_job(site, runs, jobs):
    for turn, seeds in enumerate(runs):
        site.allocate(f"n{turn % 3 + 1}")
        site.restarts = turn
        found = calls(site, *seeds)
        site.server.restart()
        site.wait(5)
    assert found == jobs


def test_a_call_says_so_when_it_passes_over_an_unfinished_job(site):
    site.allocate("n1")
    calls(site, "a", "b")
    site.requeue("n2")
    assert calls(site, "a", "c") == [1, 3]
    assert site.notes == ["it does not go on from job 2, which had another SEED"]


def test_a_call_says_so_when_its_arguments_have_changed_since_the_requeue(site):
    site.allocate("n1")
    site.run(key="slurm-7-monday-0")
    site.requeue("n2")
    notes = site.run(key="slurm-7-tuesday-0")["notes"]
    assert notes == ["it does not go on from job 1, which had other arguments or another directory"]


@pytest.mark.parametrize("ours", [True, False])
def test_a_node_is_told_of_a_boot_that_a_repair_has_caused(tmp_path, ours):
    clock, policy = MadeUpClock(), {"enable": ["power_cycle"], "ladders": {"down": ["power_cycle"]}, "down_delay": 1}
    server = Server(tmp_path, clock, HOSTS, heartbeat=SETTINGS["heartbeat"], repairs=policy if ours else {})
    site = WideSite(server, clock)
    site.hosts["n1"].power_off()
    site.wait(10)
    site.hosts["n1"].boot()
    site.wait(2)
    assert site.notices("n1")["slurm"]["expected_boot"] == ("b1" if ours else "")
    server.crash()
