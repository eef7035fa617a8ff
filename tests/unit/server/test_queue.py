"""What a restart, a large array or an impossible wish does to the queue."""

import pytest
from ansible_collections.nodemend.hpc.files.server.jobs.orders import BYTES_PER_TICK
from ansible_collections.nodemend.hpc.files.server.jobs.routes import SLICE
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused
from pydantic import ValidationError

from tests.in_process import ALICE, BOB, OPERATOR


def post(cluster, path, *names, **data):
    return cluster.server.call(OPERATOR, "POST", path, *names, **data)


def checkpointed(cluster, **spec):
    number = cluster.submit(**{"checkpoint": {}} | spec)
    cluster.flow()
    post(cluster, "/v1/jobs/{}/checkpoint", number)
    cluster.flow()
    return number


def restores(cluster, number):
    return [part.order["checkpoint"]["image"] is not None for _, part in cluster.parts() if part.job == number]


def test_a_job_that_waits_to_go_on_from_a_checkpoint_keeps_it_over_a_restart(cluster):
    post(cluster, "/v1/jobs/{}/cancel", first := checkpointed(cluster))
    post(cluster, "/v1/nodes/drain", nodes="n[1-3]", reason="to keep it waiting")
    cluster.flow()
    second = cluster.submit(command=[], checkpoint={"from_job": first})
    cluster.server.restart()
    post(cluster, "/v1/nodes/resume", nodes="n[1-3]")
    cluster.wait(2)
    assert restores(cluster, second) == [True]


def test_the_cancel_of_a_preempted_job_outlives_a_restart(cluster):
    victim = checkpointed(cluster)
    cluster.submit(OPERATOR, priority=1, nodes=3, exclusive=True)
    cluster.wait(2, until=lambda: len(cluster.job(victim)["checkpoints"]) == 2)
    assert cluster.job(victim)["state"] == "running"
    post(cluster, "/v1/jobs/{}/cancel", victim)
    cluster.server.restart()
    cluster.wait(2)
    assert cluster.job(victim)["state"] == "cancelled"


@pytest.mark.parametrize("busy", [True, False])
def test_a_node_that_dies_after_its_agent_was_stopped_is_fenced_if_jobs_wait_for_it(cluster, busy):
    number = cluster.submit(exclude="n1" * (not busy))
    cluster.flow()
    cluster.hosts["n1"].stop_agent()
    cluster.wait(10)
    assert not cluster.node("n1")["fenced"]
    cluster.hosts["n1"].power_off()
    cluster.wait(10)
    assert (cluster.node("n1")["fenced"], cluster.job(number)["nodes"]) == (busy, ["n2"])


@pytest.mark.parametrize("was_silent", [False, True])
def test_a_healthy_node_cannot_be_fenced_just_after_a_restart(cluster, was_silent):
    post(cluster, "/v1/remediation/pause")
    cluster.submit()
    cluster.flow()
    cluster.hosts["n1"].cut = was_silent
    cluster.wait(5)
    cluster.server.restart()
    cluster.hosts["n1"].cut, cluster.hosts["n1"].version = False, None
    with pytest.raises(Refused, match="report"):
        post(cluster, "/v1/nodes/fence", nodes="n1")


def test_a_failed_restart_command_falls_back_on_the_checkpoint_before_over_a_restart(cluster):
    number = checkpointed(cluster, checkpoint={"restart": "again", "signal": 10, "signal_wait": 0})
    post(cluster, "/v1/nodes/drain", nodes="n1", reason="to move it")
    post(cluster, "/v1/nodes/migrate", nodes="n1")
    cluster.wait(1)
    cluster.finish(number, 1)
    assert cluster.flow(until=lambda: len(cluster.job(number)["checkpoints"]) == 1)
    cluster.server.restart()
    cluster.wait(2)
    assert (cluster.job(number)["state"], restores(cluster, number)) == ("running", [True])


def test_a_moved_job_says_why_its_node_was_drained(cluster):
    number = checkpointed(cluster, checkpoint={"restart": "again", "signal": 10, "signal_wait": 0})
    post(cluster, "/v1/nodes/drain", nodes="n1", reason="new fans")
    post(cluster, "/v1/nodes/migrate", nodes="n1")
    cluster.wait(1)
    assert cluster.job(number)["history"][0]["reason"].endswith("drained: new fans")


def test_a_checkpoint_at_the_limit_that_an_outage_spoils_is_taken_again(cluster):
    number = cluster.submit(checkpoint={"at_limit": True}, time_limit=60)
    cluster.flow()
    ((_, part),) = cluster.parts()
    part.say(at_limit=True)
    assert cluster.flow(until=lambda: part.order["checkpoint"]["round"])
    part.say(round={"name": part.order["checkpoint"]["round"]["name"], "error": "the server was not heard for 10s"})
    cluster.clock.uptime += 11
    cluster.server.restart()
    cluster.wait(3)
    assert (cluster.job(number)["state"], len(cluster.job(number)["checkpoints"])) == ("timeout", 1)


def test_a_wide_job_keeps_its_reservation_while_the_nodes_come_back_one_by_one(cluster):
    cluster.submit(nodelist="n3", exclusive=True)
    wide = cluster.submit(nodes=3, exclusive=True)
    small = cluster.submit(BOB)
    cluster.flow()
    cluster.server.restart()
    cluster.hosts["n3"].cut = True
    cluster.wait(2)
    assert f"reserved for job {wide}" in cluster.job(small)["reason"]


def test_a_job_that_needs_less_memory_passes_those_that_do_not_fit(cluster):
    for name in ("n1", "n2", "n3"):
        cluster.submit(nodelist=name, memory=5)
    waiting = [cluster.submit(memory=size) for size in (8, 7, 6, 4, 3, 5, 2, 1)]
    cluster.flow()
    assert [cluster.job(number)["memory"] for number in waiting if cluster.job(number)["state"] == "running"] == [3, 2]
    assert "7 B of memory" in cluster.job(waiting[1])["reason"]


def test_after_is_met_once_a_job_has_started_even_if_it_is_queued_again(cluster):
    first = cluster.submit(nodelist="n1")
    second = cluster.submit(nodelist="n1", exclusive=True, dependencies=[{"job": first, "condition": "after"}])
    cluster.flow()
    post(cluster, "/v1/nodes/drain", nodes="n1", reason="it reboots")
    cluster.hosts["n1"].boot()
    cluster.flow()
    cluster.server.restart()
    assert "waiting for nodes" in cluster.job(second)["reason"]


def test_an_array_with_a_large_script_is_handed_out_a_few_tasks_at_a_time(cluster):
    first = cluster.submit(script="#" * (BYTES_PER_TICK // 2 + 1), array=list(range(5)))
    other = cluster.submit(BOB)
    cluster.flow()
    assert sorted(part.job for _, part in cluster.parts()) == [first, first + 1, other]
    cluster.wait(1)
    assert [(part.running, part.status["attempt"]) for _, part in cluster.parts()] == [(True, 1)] * 6


def test_more_scratch_space_than_any_node_has_is_refused(cluster):
    cluster.submit(ALICE, scratch=100)
    with pytest.raises(Refused, match="needs 101 B of scratch space, and the largest that suit it have 100 B"):
        cluster.submit(ALICE, scratch=101)


@pytest.mark.parametrize(
    "progress",
    [{"exit_code": 10**30}, {"round": {"name": "", "image": {"path": "", "sha256": "", "size": 10**30, "stored": 0}}}],
)
def test_a_figure_that_the_database_cannot_hold_is_refused_before_any_step_follows_from_it(cluster, progress):
    checkpointed(cluster)
    ((host, part),) = cluster.parts()
    part.say(**progress)
    with pytest.raises(ValidationError):
        host.report()


@pytest.mark.parametrize("alive", [True, False])
def test_a_node_without_its_agent_can_be_fenced_only_if_no_supervisor_speaks_up(cluster, alive):
    cluster.submit()
    cluster.flow()
    cluster.hosts["n1"].stop_agent()
    cluster.clock.while_asleep = lambda: cluster.wait(1)
    if alive:
        with pytest.raises(Refused, match="its jobs are running"):
            post(cluster, "/v1/nodes/fence", nodes="n1")
    else:
        cluster.hosts["n1"].power_off()
        assert post(cluster, "/v1/nodes/fence", nodes="n1") == {"changed": ["n1"]}


@pytest.mark.parametrize("restart", [False, True])
def test_the_cancel_of_a_large_array_goes_on_when_its_request_is_cut_off(cluster, restart):
    first = cluster.submit(array=list(range(SLICE + 500)), nodelist="n1")
    post(cluster, "/v1/nodes/drain", nodes="n1", reason="so that all wait")
    if restart:
        # It is killed before it takes the steps that follow from the first commit.
        cluster.server.app.store.before_commit = lambda: None
    # With no event loop, the request ends where it first waits.
    with pytest.raises(RuntimeError, match="event loop"):
        post(cluster, "/v1/jobs/{}/cancel", first)
    if restart:
        cluster.server.restart()
    cluster.wait(2)
    assert not cluster.server.call(OPERATOR, "GET", "/v1/jobs")
