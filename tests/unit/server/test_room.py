"""What the server does about room in the job storage. The file server's figures are a double's."""

import itertools

import pytest

from tests.in_process import ALICE, BOB, OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster

MIB = 1 << 20


@pytest.fixture
def cluster(tmp_path):
    clock, settings = MadeUpClock(), {"repairs": {}, "checkpoints": {}}
    cluster = Cluster(Server(tmp_path, clock, HOSTS, **SETTINGS | settings), clock)
    cluster.copy = 100 * MIB
    yield cluster
    cluster.server.crash()


def events(cluster, kind):
    return [each["message"] for each in cluster.server.call(OPERATOR, "GET", "/v1/events", kind=kind)]


def states(cluster):
    jobs = cluster.server.call(OPERATOR, "GET", "/v1/jobs", all=True)
    return [job["state"] for job in sorted(jobs, key=lambda job: job["id"])]


def test_an_array_is_copied_as_room_comes_free_and_another_user_does_not_wait(cluster):
    cluster.submit(checkpoint={}, array=list(range(20)))
    cluster.wait(4)
    assert states(cluster) == ["running"] * 2 + ["pending"] * 18
    assert "its copy of 100 MiB within your quota of 300 MiB" in cluster.job(3)["reason"]
    assert "behind other tasks" in cluster.job(20)["reason"]
    other = cluster.submit(BOB, checkpoint={})
    cluster.wait(1)
    assert cluster.job(other)["state"] == "running"

    reasons = [cluster.job(number)["reason"] for number in range(1, 21)]
    cluster.server.restart()
    cluster.wait(60)
    assert [cluster.job(number)["reason"] for number in range(1, 21)] == reasons

    for _ in range(200):
        for number in range(1, 21):
            cluster.finish(number)
        cluster.wait(0.5)
        assert cluster.space()["used"].get("1001", 0) <= 200 * MIB
    assert states(cluster)[:20] == ["completed"] * 20
    assert len(events(cluster, "job_requeued")) <= 18


def test_what_a_failed_job_left_is_not_taken_for_one_that_waits(cluster):
    cluster.copy = 200 * MIB
    failed = cluster.submit(checkpoint={})
    cluster.wait(1)
    cluster.finish(failed, 1)
    waiting = cluster.submit(checkpoint={})
    cluster.wait(30)
    assert cluster.job(failed)["volume"]
    assert "`nodemend purge`" in cluster.job(waiting)["reason"]
    cluster.server.call(ALICE, "POST", "/v1/jobs/{}/purge", failed)
    cluster.wait(4)
    assert cluster.job(waiting)["state"] == "running"


def test_a_job_that_starts_afresh_does_not_wait_for_its_own_lost_copy(cluster):
    cluster.copy = 200 * MIB
    job = cluster.submit(checkpoint={})
    cluster.wait(1)
    ((_, part),) = cluster.parts()
    part.end(cluster.now, "lost")
    cluster.wait(4)
    assert (cluster.job(job)["state"], cluster.job(job)["attempts"]) == ("running", 2)


def test_nor_for_what_its_lost_attempt_wrote_until_no_subvolume_could_be_made(cluster):
    job, filer = cluster.submit(checkpoint={}), cluster.hosts["filer"]
    cluster.wait(1)
    ((_, part),), filling, do = cluster.parts(), set(filer.paths), filer.do
    filer.do = lambda task: (
        {"error": "Disk quota exceeded"} if task["action"] == "create" and filling & filer.paths else do(task)
    )
    part.end(cluster.now, "lost")
    cluster.wait(25)
    assert cluster.job(job)["state"] == "running"


def test_a_copy_that_can_never_fit_is_refused(cluster):
    assert cluster.server.call(ALICE, "GET", "/v1/storage")["max_copy"] == 270 * MIB
    cluster.copy = 280 * MIB
    job = cluster.submit(checkpoint={})
    cluster.wait(1)
    assert cluster.job(job)["state"] == "failed"
    assert "needs 280 MiB, and your quota of 300 MiB" in cluster.job(job)["reason"]


def test_the_operator_is_alerted_once_at_each_level_and_jobs_wait_at_the_second(cluster):
    def alerts_with(foreign):
        cluster.foreign = foreign * MIB
        cluster.wait(4)
        cluster.server.restart()
        cluster.wait(4)
        return len(events(cluster, "alert"))

    assert [alerts_with(used) for used in (790, 810, 790, 810, 960)] == [0, 1, 1, 1, 2]
    job = cluster.submit(checkpoint={})
    cluster.wait(4)
    assert "the job storage is nearly full" in cluster.job(job)["reason"]
    assert [alerts_with(used) for used in (0, 750)] == [2, 3]
    assert cluster.job(job)["state"] == "running"


def test_a_user_sees_only_their_own_quota(cluster):
    for user in (ALICE, BOB):
        cluster.submit(user, checkpoint={})
    cluster.wait(2)
    rows = [{"user": name, "used": 100 * MIB, "quota": 300 * MIB} for name in ("alice", "bob")]
    assert cluster.server.call(BOB, "GET", "/v1/storage/quotas")["users"] == rows[1:]
    assert cluster.server.call(OPERATOR, "GET", "/v1/storage/quotas")["users"] == rows


def lose_for(cluster, seconds, outcome="lost"):
    """Returns when each attempt was lost."""
    times = []
    for _ in range(seconds * 2):
        for _, part in cluster.parts():
            if part.running:
                part.end(cluster.now, outcome)
                times.append(cluster.now)
        cluster.flow()
        cluster.wait(0.5)
    return times


def gaps(times):
    return [round(later - earlier - 0.25) for earlier, later in itertools.pairwise(times)]


@pytest.mark.parametrize("outcome", ["lost", "declined"])
def test_retries_are_prompt_at_first_and_then_back_off(cluster, outcome):
    job = cluster.submit(checkpoint={})
    cluster.flow()
    found = gaps(lose_for(cluster, 300, outcome))
    assert found[:2] == [0, 0]
    assert found[3:] == [5, 10, 20, 40, 80]
    assert f"since 9 attempts in a row were {outcome}" in cluster.job(job)["reason"]


def test_a_job_that_is_checkpointed_between_losses_is_always_rescued_at_once(cluster):
    job = cluster.submit(checkpoint={})
    for _ in range(8):
        cluster.flow()
        assert cluster.job(job)["state"] == "running"
        cluster.server.call(ALICE, "POST", "/v1/jobs/{}/checkpoint", job)
        cluster.wait(1)
        ((_, part),) = cluster.parts()
        part.end(cluster.now, "lost")


def test_a_plain_job_keeps_ever_longer_off_a_node_that_loses_it(cluster):
    cluster.submit(nodelist="n1")
    cluster.flow()
    assert gaps(lose_for(cluster, 60)) == [0, 0, 0, 5, 10, 20]
