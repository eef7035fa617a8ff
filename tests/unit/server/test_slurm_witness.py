"""What a node may say of Slurm's jobs, and of others that it does not hold. Slurm's controller is a double here."""

import pytest
from ansible_collections.nodemend.hpc.files.common.messages.slurm import Sighting
from ansible_collections.nodemend.hpc.files.server.access.credentials import Grant, digest
from ansible_collections.nodemend.hpc.files.server.checkpoints.witnesses import OPEN_PER_NODE, Claim, is_host
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.in_process import ALICE, BOB, OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster, Host


class SlurmHost(Host):
    """`slurm` is what it sees of the controller's jobs. With None it is an agent that knows of no questions."""

    slurm = None

    def status(self):
        status = super().status()
        status["capacity"]["scheduler"] = "slurm"
        return status

    def send(self, path, **body):
        answer = super().send(path, **body)
        if self.slurm is not None and (questions := answer.get("notices", {}).get("slurm_questions")):
            answers = {token: self.slurm.get(job, self.slurm.get("any", {})) for token, job in questions.items()}
            super().send("/v1/agent/slurm-sightings", answers=answers)
        return answer


class Site(Cluster):
    def __init__(self, server, clock):
        super().__init__(server, clock)
        self.hosts = {name: SlurmHost(name, self) for name in self.hosts}
        for host in self.hosts.values():
            host.start_agent()
        self.slurm = self.hosts["filer"].slurm = {}
        self.flow()

    def show(self, node, state="RUNNING", job=7, user=ALICE):
        self.slurm[job] = {"state": state, "user": user.name, "uid": user.uid, "names": [node] if node else []}
        self.wait(6)

    def ask(self, node, want="run", job=7, key="k", user="alice", uid=ALICE.uid, command=("solve",), **wish):
        spec = {"directory": "/home/a", "command": list(command), "slurm_job": job, "checkpoint": wish}
        state = self.server.call(node, "POST", "/v1/agent/slurm-run", want=want, key=key, user=user, uid=uid, spec=spec)
        self.wait(1)
        return state

    def refusal(self, *arguments, **more):
        with pytest.raises(Refused) as caught:
            self.ask(*arguments, **more)
        return caught.value.status, str(caught.value)

    def start(self, node="n1", **wish):
        self.show(node)
        number = self.ask(node, **wish)["job"]
        assert self.where(number) == [node]
        return number

    def where(self, number):
        return [host.name for host, part in self.parts() if part.job == number and part.running]

    def suspend(self, number, node="n1"):
        self.ask(node, "suspend")
        assert self.job(number)["state"] == "suspended"


@pytest.fixture
def site(tmp_path):
    clock = MadeUpClock()
    server = Server(tmp_path, clock, HOSTS, heartbeat=SETTINGS["heartbeat"])
    yield Site(server, clock)
    server.crash()


@pytest.mark.parametrize(
    "claim",
    [{"node": "n2"}, {"job": 8}, {"user": "bob", "uid": BOB.uid}, {"user": "bob"}, {"uid": BOB.uid}],
    ids=str,
)
def test_no_job_is_made_unless_the_controller_shows_it_there_under_that_user(site, claim):
    site.show("n1")
    status, message = site.refusal(**{"node": "n1", **claim})
    assert (status, message.partition(" job")[0]) == (403, "Slurm, asked through filer, shows no")
    assert not site.server.app.jobs.live


@pytest.mark.parametrize("want", ["run", "suspend", "cancel"])
def test_another_node_can_neither_see_nor_take_nor_end_a_job(site, want):
    number = site.start()
    assert site.refusal("n2", want) == site.refusal("n2", want, key="unused")
    assert site.where(number) == ["n1"]
    site.suspend(number)
    site.show(None, "PENDING")
    assert site.refusal("n2", want)[0] == 403
    assert site.job(number)["state"] == "suspended"


def test_a_node_with_a_job_of_one_user_cannot_go_on_from_the_checkpoint_of_another(site):
    number = site.start()
    site.suspend(number)
    site.ask("n1", "cancel")
    site.show("n2", job=8, user=BOB)
    going_on = {"job": 8, "command": (), "from_job": number, "key": "new"}
    assert site.refusal("n2", **going_on)[0] == 403
    assert site.refusal("n2", user="bob", uid=BOB.uid, **going_on) == (403, f"job {number} is not yours")
    site.show("n2", job=8)
    assert site.where(site.ask("n2", **going_on)["job"]) == ["n2"]


def test_a_node_that_ran_a_job_of_our_queue_cannot_reach_it_by_its_key(cluster):
    number = cluster.submit(key="k", nodelist="n1")
    cluster.wait(1)
    cluster.hosts["n1"].__class__ = SlurmHost
    cluster.wait(1)
    with pytest.raises(Refused, match="has yet to ask Slurm"):
        Site.ask(cluster, "n1", "cancel")
    assert cluster.job(number)["state"] == "running"


def test_a_node_does_not_get_a_job_back_that_slurm_has_taken_from_it(site):
    number = site.start()
    site.suspend(number)
    site.show(None, "PENDING")
    assert "shows no job 7" in site.ask("n1")["reason"]
    site.show("n1", "COMPLETING")
    assert site.ask("n1")["reason"] == "Slurm's job 7 is COMPLETING, expected RUNNING"
    assert site.where(number) == []
    assert site.start("n2") == number
    assert site.refusal("n1", "cancel")[0] == 403


@pytest.mark.parametrize("witness_is_up", [True, False])
def test_a_job_runs_on_and_is_suspended_and_cancelled_after_a_restart_with_no_word_from_slurm(site, witness_is_up):
    number = site.start()
    site.slurm.clear()
    site.hosts["filer"].slurm = site.slurm if witness_is_up else None
    site.server.restart()
    site.wait(10)
    assert site.ask("n1")["here"]
    assert site.where(number) == ["n1"]
    site.suspend(number)
    site.server.restart()
    assert site.ask("n1", "cancel")["state"] == "cancelled"


def test_a_job_from_before_an_upgrade_can_be_cancelled_by_its_last_node(site):
    number = site.start()
    site.suspend(number)
    site.slurm.clear()
    site.server.db.execute("DELETE FROM saved WHERE subject = 'slurm_nodes'")
    site.server.restart()
    assert site.refusal("n2", "cancel")[0] == 403
    assert site.ask("n1", "cancel")["state"] == "cancelled"


def test_a_job_that_never_started_on_its_new_node_can_be_cancelled_from_there(site):
    number = site.start()
    site.suspend(number)
    site.server.call(OPERATOR, "POST", "/v1/nodes/drain", nodes="n2", reason="fans")
    site.show("n2")
    assert site.ask("n2")["objection"] == "fans"
    site.show(None, "CANCELLED")
    site.server.restart()
    assert site.ask("n2", "cancel")["state"] == "cancelled"


def test_an_ended_job_repeats_its_status_on_the_node_that_slurm_has_moved_to(site):
    site.finish(site.start(), 3)
    site.show("n2")
    assert site.ask("n2")["exit_code"] == 3
    assert site.refusal("n3")[0] == 403


@pytest.mark.parametrize("cause", ["gated", "drained"])
def test_a_job_that_a_move_would_set_back_stays_and_its_script_is_told_why(site, cause):
    number = site.start(engine="app", restart="solve --again")
    assert site.ask("n1")["reason"] == ""
    if cause == "gated":
        site.repairs_work = False
        site.hosts["n1"].faults.append("fan")
    else:
        site.server.call(OPERATOR, "POST", "/v1/nodes/drain", nodes="n1", reason="fans")
        site.server.call(OPERATOR, "POST", "/v1/nodes/migrate", nodes="n1")
    site.wait(10)
    state = site.ask("n1")
    assert (site.where(number), state["objection"]) == (["n1"], "")
    assert "a move would lose its latest work" in state["reason"]


def test_a_start_waits_while_slurm_cannot_be_asked(site):
    site.hosts["filer"].slurm = None
    status, message = site.refusal("n1")
    assert (status, message.partition(";")[0]) == (503, "filer has yet to ask Slurm about the job")
    site.hosts["filer"].slurm = {"any": {"trouble": "squeue: timed out"}}
    site.wait(2)
    assert site.refusal("n1") == (503, "filer cannot ask Slurm about the job: squeue: timed out")
    site.hosts["filer"].slurm = site.slurm
    site.start()


def test_with_no_host_that_has_slurms_commands_a_start_is_refused_and_told_what_to_do(site):
    site.hosts["filer"].slurm = {"any": {"has_slurm": False}}
    status, message = site.refusal("n1")
    assert (status, "install Slurm's commands" in message) == (403, True)

    site.server.app.credentials.add(Grant("login", digest("login"), ["login"]))
    site.hosts["login"] = SlurmHost("login", site)
    site.hosts["login"].slurm = site.slurm
    site.start()


def test_a_node_that_is_the_file_server_is_no_witness_for_itself(site):
    site.server.app.credentials.add(Grant("n1", digest("n1"), ["compute", "storage"]))
    site.hosts["n1"].slurm = {7: {"state": "RUNNING", "user": "alice", "uid": ALICE.uid, "names": ["n1"]}}
    site.wait(1)
    assert site.refusal("n1")[0] == 403


def test_one_node_cannot_swamp_the_controller(site):
    site.hosts["filer"].slurm = None
    for job in range(1, 2 * OPEN_PER_NODE):
        site.refusal("n1", job=job)
    site.refusal("n2", job=99)
    app = site.server.app
    witnesses = next(group.witnesses for group in app.routes if hasattr(group, "witnesses"))
    assert sorted(witnesses.notice(app.nodes.hosts["filer"]).values()) == [*range(1, OPEN_PER_NODE + 1), 99]


@pytest.mark.parametrize(
    ("hosts", "seen", "believed"),
    [
        (["n1", "n2"], {"names": ["n1"]}, ["n1"]),
        (["n1.example.org", "n2.example.org"], {"names": ["n1"]}, ["n1.example.org"]),
        (["fat", "thin"], {"names": ["n1", "thin"]}, ["thin"]),
        (["a", "n1"], {"names": ["n1"], "hosts": ["a"]}, ["a"]),
        (["a", "b"], {"names": ["n1"], "addresses": ["address of b"]}, ["b"]),
        (["n1", "b"], {"names": ["n1"], "addresses": ["address of b"]}, ["n1"]),
        (["n1.example.org", "n1.example.net"], {"names": ["n1"]}, []),
        (["a", "b"], {"names": ["n1"]}, []),
    ],
)
def test_which_host_a_node_of_slurms_is(hosts, seen, believed):
    claims = [Claim(host, f"address of {host}", 7, "alice", 1001, True) for host in hosts]
    assert [claim.node for claim in claims if is_host(claim, Sighting(**seen), hosts)] == believed


def test_the_file_server_cannot_put_words_into_a_users_job(site):
    number = site.start()
    site.hosts["filer"].report(events=[{"key": "a", "time": 1, "kind": "note", "message": "forged", "job": number}])
    seen = {caller.name: str(site.server.call(caller, "GET", "/v1/events")) for caller in (ALICE, OPERATOR)}
    assert [name for name, text in seen.items() if "forged" in text] == ["root"]


@pytest.mark.parametrize("liar", ["n2", "filer"])
def test_after_a_restore_a_host_is_not_believed_about_a_job_that_it_could_not_have_had(tmp_path, liar):
    clock = MadeUpClock()
    cluster = Cluster(Server(tmp_path, clock, HOSTS, heartbeat=SETTINGS["heartbeat"]), clock)
    number = cluster.submit(nodelist="n1")
    cluster.wait(1)
    cluster.server.config.back_up(str(tmp_path / "backup"))
    cluster.server.restore(tmp_path / "backup")

    host, claimed = cluster.hosts[liar], {"job": number, "attempt": 2, "phase": "running"}
    said = {"session": "s", "sequence": 1, "boot_id": "b0", "status": host.status(), "attempts": [claimed]}
    cluster.server.call(liar, "POST", "/v1/agent/report", **said)
    cluster.server.call(liar, "POST", "/v1/agent/poll", session="s", known=[f"{number}.2"], wait=0)
    assert cluster.job(number)["nodes"] == ["n1"]
    cluster.wait(2)
    assert [part.status["attempt"] for part in cluster.hosts["n1"].parts.values() if part.running] == [1]
    cluster.server.crash()
