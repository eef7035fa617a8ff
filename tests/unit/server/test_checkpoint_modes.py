"""Going on at the time limit, the automatic interval, outside services and `protected`. The agents are doubles."""

import math

import pytest
from ansible_collections.nodemend.hpc.files.server.checkpoints import interval
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError, Refused

from tests.in_process import ALICE, BOB, OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster

CONTINUING = {"checkpoint": {"continue_at_limit": True}, "time_limit": 60}


@pytest.fixture
def cluster(tmp_path):
    clock, settings = MadeUpClock(), {"repairs": {}, "checkpoints": {"licence_servers": ["27000@lic"]}}
    cluster = Cluster(Server(tmp_path, clock, HOSTS, **SETTINGS | settings), clock)
    yield cluster
    cluster.server.crash()


def start(cluster, **spec):
    job = cluster.submit(**spec)
    cluster.wait(1)
    return job


def part_of(cluster, job):
    return next(part for _, part in cluster.parts() if part.job == job and not part.assignment["rank"])


def checkpoint(cluster, job, **answer):
    """The node's answer to the round is amended with `answer`."""
    if not (part := part_of(cluster, job)).status["progress"].get("at_limit"):
        cluster.server.call(ALICE, "POST", "/v1/jobs/{}/checkpoint", job)

    def amend():
        if said := part.status["progress"].get("round"):
            part.say(round=said | answer)

    cluster.on_talk = amend
    cluster.wait(1)
    del cluster.on_talk


def reach_limit(cluster, job, **answer):
    part_of(cluster, job).say(at_limit=True)
    checkpoint(cluster, job, **answer)


def test_a_checkpoint_builds_on_the_one_before_the_last_and_never_on_one_that_was_given_up(cluster):
    def base(**answer):
        """The checkpoint that the next is told to build on."""
        part, told = part_of(cluster, job), set()
        cluster.server.call(ALICE, "POST", "/v1/jobs/{}/checkpoint", job)

        def listen():
            if order := part.order["checkpoint"]["round"]:
                told.add(order["base"] and int(order["base"]["path"].rpartition("-")[2]))
                part.say(round=(part.status["progress"].get("round") or {"name": ""}) | answer)

        cluster.on_talk = listen
        cluster.wait(1)
        del cluster.on_talk
        (only,) = told
        return only

    job = start(cluster, checkpoint={})
    assert [base(), base(), base(), base(error="it broke"), base()] == [None, None, 1, 2, 2]
    cluster.hosts["filer"].paths -= {path for path in cluster.hosts["filer"].paths if path.endswith("checkpoint-5")}
    part_of(cluster, job).end(cluster.now, "lost")
    cluster.wait(10)
    assert [base(), base()] == [None, 3]


def test_a_job_goes_on_at_its_limit_under_its_id_and_its_dependents_wait(cluster):
    job = start(cluster, **CONTINUING, nodes=2)
    after = cluster.submit(dependencies=[{"condition": "afterany", "job": job}])
    for turn in (2, 3, 4):
        reach_limit(cluster, job)
        cluster.server.restart()
        cluster.wait(2)
        assert (cluster.job(job)["state"], cluster.job(job)["attempts"]) == ("running", turn)
        assert part_of(cluster, job).order["checkpoint"]["image"]["path"].endswith(f"checkpoint-{turn - 1}")
        assert cluster.job(after)["state"] == "pending"
    cluster.finish(job)
    cluster.wait(1)
    assert (cluster.job(job)["state"], cluster.job(after)["state"]) == ("completed", "running")


def test_between_its_turns_a_job_lets_one_that_waits_go_first(cluster):
    job = start(cluster, **CONTINUING, nodes=3, exclusive=True)
    waiting = start(cluster, user=BOB, nodes=3)
    reach_limit(cluster, job)
    assert (cluster.job(job)["state"], cluster.job(waiting)["state"]) == ("suspended", "running")


def test_it_goes_on_from_any_checkpoint_of_the_turn_and_stops_after_a_turn_with_none(cluster):
    job = start(cluster, **CONTINUING)
    checkpoint(cluster, job)
    reach_limit(cluster, job, error="no room")
    assert (cluster.job(job)["state"], cluster.job(job)["attempts"]) == ("running", 2)
    reach_limit(cluster, job, error="no room")
    seen = cluster.job(job)
    assert (seen["state"], seen["attempts"]) == ("timeout", 2)
    assert "this turn left no checkpoint: n1: no room" in seen["reason"].replace(seen["nodes"][0], "n1")


def test_a_job_whose_restore_takes_its_whole_limit_does_not_go_round_for_ever(cluster):
    job = start(cluster, **CONTINUING)
    cluster.on_talk = lambda: [part.say(at_limit=True) for _, part in cluster.parts() if part.running]
    cluster.on_talk()
    cluster.wait(5)
    seen = cluster.job(job)
    assert (seen["state"], seen["attempts"]) == ("timeout", 2)
    assert "the limit had passed before it was restored" in seen["reason"]


@pytest.mark.parametrize(
    ("wish", "complaint"),
    [
        ({"continue_at_limit": True}, "--continue-at-limit needs a time limit"),
        ({"every": 5, "auto_interval": True}, "not both"),
        *(({"connect": [text]}, "is not HOST:PORT") for text in ("db", "db:", ":1", "[::1]:1", "a b:1", "db:1\n")),
        *(({"connect": [text]}, "ports go from") for text in ("db:0", "db:65536", "db:9-8", "0@db")),
        *(({"connect": [text]}, "of its own") for text in ("localhost:1", "127.0.0.1:1", "1@LOCALHOST.")),
    ],
)
def test_a_bad_wish_is_refused(cluster, wish, complaint):
    with pytest.raises(Refused, match=complaint):
        cluster.submit(checkpoint=wish)


def test_a_bad_licence_server_keeps_the_server_from_starting(tmp_path):
    with pytest.raises(NodemendError, match="licence_servers: 'lic' is not HOST:PORT"):
        Server(tmp_path, MadeUpClock(), HOSTS, checkpoints={"licence_servers": ["lic"]})


@pytest.mark.parametrize(
    ("connect", "waits"),
    [([], False), (["LIC:27000", "lic:2000-3000"], False), (["lic:22"], True), (["lic:27000", "db:5432"], True)],
)
def test_only_a_job_that_reaches_more_than_the_licence_servers_waits_for_a_fence(cluster, connect, waits):
    job = start(cluster, checkpoint={"connect": connect})
    assert part_of(cluster, job).order["checkpoint"]["licence_servers"] == ["27000@lic"]
    checkpoint(cluster, job)
    (node,) = cluster.job(job)["nodes"]
    cluster.hosts[node].cut = True
    cluster.wait(30)
    assert (cluster.job(job)["nodes"] == [node], "nodemend fence" in cluster.job(job)["reason"]) == (waits, waits)
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/fence", nodes=node)
    cluster.wait(2)
    assert (cluster.job(job)["state"], cluster.job(job)["attempts"]) == ("running", 2)


@pytest.mark.parametrize(("code", "state"), [(0, "completed"), (1, "failed")])
def test_a_job_that_was_refused_a_connection_on_any_node_is_told_the_option(cluster, code, state):
    job = start(cluster, checkpoint={"connect": ["db:27000"]}, nodes=2)
    next(part for _, part in cluster.parts() if part.assignment["rank"]).say(
        refused=["db.example:40001", "ntp:123/udp"]
    )
    cluster.wait(1)
    told = cluster.job(job)["connection_error"]
    assert all(
        each in told for each in ("needs --connect db.example:40001;", "--connect 27000@db", "UDP needs --engine app")
    )
    checkpoint(cluster, job)
    cluster.finish(job, code)
    cluster.wait(1)
    assert (cluster.job(job)["state"], told in cluster.job(job)["reason"]) == (state, True)
    assert len(cluster.server.call(ALICE, "GET", "/v1/events", kind="connection_refused")) == 1
    again = start(cluster, command=[], checkpoint={"from_job": job, "connect": ["db:40001"]})
    assert cluster.job(again)["connect"] == ["db:27000", "db:40001"]


def test_a_job_is_protected_while_it_has_a_checkpoint_and_the_latest_try_succeeded(cluster):
    plain, job = start(cluster), start(cluster, checkpoint={})

    def marks(number=job):
        (listed,) = (each for each in cluster.server.call(ALICE, "GET", "/v1/jobs", all=True) if each["id"] == number)
        return listed["protected"], listed["unprotected"] and listed["unprotected"].partition(":")[0]

    assert (marks(plain), marks()) == ((False, None), (False, "it has no checkpoint yet"))
    checkpoint(cluster, job)
    assert marks() == (True, None)
    checkpoint(cluster, job, error="it holds a GPU")
    assert marks() == (False, "its last checkpoint failed")
    checkpoint(cluster, job)
    assert marks() == (True, None)

    def damage():
        for _, part in cluster.parts():
            if part.job == job and part.order["checkpoint"]["image"]:
                part.say(setback="damaged")
                part.end(cluster.now, "declined")

    part_of(cluster, job).end(cluster.now, "lost")
    cluster.on_talk = damage
    cluster.wait(20)
    assert (cluster.job(job)["state"], marks()) == ("running", (False, "none of its checkpoints is usable"))


def test_a_checkpoint_that_no_node_can_restore_protects_nothing(cluster):
    job = start(cluster, checkpoint={})
    checkpoint(cluster, job)

    def differ():
        for _, part in cluster.parts():
            if part.order["checkpoint"]["image"]:
                part.say(setback="mismatch")
                part.status["reason"] = "its libc differs"
                part.end(cluster.now, "declined")

    part_of(cluster, job).end(cluster.now, "lost")
    cluster.on_talk = differ
    cluster.wait(10)
    seen = cluster.job(job)
    assert (seen["protected"], seen["unprotected"]) == (False, "too few nodes can restore its checkpoint")


@pytest.mark.parametrize("cost", [0.1, 5, 300, 3000])
@pytest.mark.parametrize("mean", [3600, 86400, 3e6])
def test_the_interval_loses_hardly_more_than_the_best_that_a_search_finds(cost, mean):
    def slowdown(work):
        """The expected time for a stretch of work and its checkpoint under random failures, over the work alone."""
        return mean * math.expm1((work + cost) / mean) / work

    best = min(slowdown(mean * 1.01**-step) for step in range(1500))
    assert slowdown(interval.best_interval(cost, mean)) - 1 < 1.001 * (best - 1)


def test_the_automatic_interval_follows_the_jobs_cost_and_size_and_the_clusters_failures(cluster):
    job = start(cluster, checkpoint={"auto_interval": True})
    cluster.wait(55)
    assert (cluster.job(job)["checkpoints"], cluster.job(job)["checkpoint_interval"]) == ([], 60)
    cluster.wait(10)
    assert len(cluster.job(job)["checkpoints"]) == 1
    checkpoint(cluster, job, pause=4)
    first = cluster.job(job)["auto_interval"]
    assert (first["cost"], first["failures"]) == (2, 0)
    assert first["interval"] == pytest.approx(math.sqrt(2 * 2 * 30 * 86400), rel=0.01)

    victim = next(host for name, host in cluster.hosts.items() if name not in cluster.job(job)["nodes"])
    for _ in range(3):
        victim.power_off()
        cluster.wait(10)
        victim.boot()
        cluster.wait(2)
    cluster.server.restart()
    wide = start(cluster, checkpoint={"auto_interval": True}, nodes=2)
    checkpoint(cluster, job, pause=2)
    later = cluster.job(job)["auto_interval"]
    assert (later["failures"], later["interval"]) == (3, pytest.approx(first["interval"] / 2, rel=0.01))
    halved = pytest.approx(later["mean_time_to_failure"] / 2, rel=0.01)
    assert cluster.job(wide)["auto_interval"]["mean_time_to_failure"] == halved


def test_a_job_that_cannot_be_saved_is_tried_ever_less_often(cluster):
    job, seen = start(cluster, checkpoint={"auto_interval": True}), []
    for _ in range(6):
        checkpoint(cluster, job, error="it holds a GPU")
        seen.append(cluster.job(job)["checkpoint_interval"])
    assert seen == [120, 240, 480, 960, 1800, 1800]
