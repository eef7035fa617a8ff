"""When the server gives repairs out. The server is real; the runner and most nodes are doubles."""

import signal

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.integration.repair_rig import (
    QUICK,
    RunnerDouble,
    agent_doubles,
    let_the_server_review,
    repairs,
    wait_for_status,
    webhook_double,
)
from tests.waiting import wait_for

PATIENT = {"interval": 100, "grace": 100}


def restart_server(cluster):
    cluster.stop("server", signal.SIGKILL)
    cluster.start("server")
    cluster.api.get("/v1/whoami")


@pytest.fixture
def with_doubles(make_loopback):
    def make(count, policy, **server):
        cluster = make_loopback(nodes=(), server={"repairs": {**QUICK, **policy}, "heartbeat": PATIENT, **server})
        return cluster, RunnerDouble(cluster), agent_doubles(cluster, count)

    return make


def test_a_repair_that_was_due_does_not_run_on_a_node_that_has_recovered(make_loopback):
    cluster = make_loopback(nodes=("n1",), server={"repairs": {**QUICK, "ladders": {"fan": ["remount"]}}})
    runner = RunnerDouble(cluster)
    check = cluster.write_check("n1", "fan", "exit 2")
    wait_for_status(cluster, "n1", "remount is due")
    check.unlink()
    job = cluster.submit("sleep 600")
    cluster.wait_for_job(job, "running")
    restart_server(cluster)
    cluster.wait_for_node("n1", "ready")
    assert runner.poll() == []
    assert (repairs(cluster), cluster.job(job)["state"]) == ([], "running")


def test_a_held_fault_goes_only_with_a_repair_that_clears_and_succeeds(make_loopback, tmp_path):
    log = tmp_path / "kern.log"
    log.touch()
    ladder = [{"playbook": "clean_node", "verify": 0}, {"playbook": "remount", "clears": True, "attempts": 2}]
    cluster = make_loopback(
        nodes=("n1",),
        server={"repairs": {**QUICK, "ladders": {"kernel_log": ladder}}},
        agent={"checks": {"kernel_log": {"path": str(log)}}},
    )
    runner = RunnerDouble(cluster)
    log.write_text("EDAC MC0: 1 UE memory read error\n")
    runner.finish(*runner.take())
    runner.finish(*runner.take(), "failed")
    (order,) = runner.take()
    assert (order["fault"]["held"], cluster.node("n1")["state"]) == (True, "gated")
    # As in a reboot, the agent is away when the repair ends. The order to clear must also outlive the server.
    cluster.stop("n1")
    runner.finish(order)
    cluster.stop("server", signal.SIGKILL)
    cluster.start("server")
    cluster.start("n1")
    cluster.wait_for_node("n1", "ready")
    assert [repair["outcome"] for repair in repairs(cluster)] == ["ineffective", "failed", "repaired"]

    with log.open("a") as file:
        file.write("EDAC MC1: 1 UE memory read error\n")
    assert "MC1" in cluster.wait_for_node("n1", "gated")["reason"]


def test_a_lost_share_on_most_nodes_is_one_alert_and_no_repair(with_doubles):
    with webhook_double() as hook:
        cluster, runner, nodes = with_doubles(10, {"delay": 2, "cooldown": 60}, notify={"webhook": hook.url})
        for node in nodes[:8]:
            node.report("mount:/shared")
        wait_for_status(cluster, "d0", "many nodes have this fault")
        wait_for(lambda: hook.received, "the alert")
        restart_server(cluster)
        for node in nodes[:8]:
            node.report("mount:/shared")
        assert runner.poll() == []
        for node in nodes[:7]:
            node.report()
        wait_for_status(cluster, "d7", "cooling down")
        nodes[7].report()
        assert {node["state"] for node in cluster.api.get("/v1/nodes")} == {"ready"}
        assert (len(cluster.events(kind="repairs_paused")), len(hook.keys)) == (1, 1)
        assert repairs(cluster) == []


def test_few_run_at_once_and_an_order_that_never_arrived_costs_no_attempt(with_doubles):
    cluster, runner, nodes = with_doubles(9, {"concurrency": 2, "attempts": 1})
    for node, fault in zip(nodes, ("disk", "service", "shm"), strict=False):
        node.report(fault)
    assert [order["node"] for order in runner.poll(20)] == ["d0", "d1"]
    first, second = runner.take()
    assert [(repair["node"], repair["outcome"]) for repair in repairs(cluster)] == [
        ("d0", "running"),
        ("d1", "running"),
    ]
    assert runner.poll() == []

    nodes[0].report()
    assert cluster.node("d0")["reason"] == "under repair by free_disk"
    runner.finish(first)
    assert cluster.node("d0")["state"] == "ready"
    assert [order["node"] for order in runner.take()] == ["d2"]

    runner.finish(second)
    nodes[1].report(swept=False)
    assert [repair["outcome"] for repair in repairs(cluster)] == ["repaired", "verifying", "running"]


def test_a_pause_and_a_drain_keep_repairs_away_and_retry_starts_afresh(with_doubles):
    cluster, runner, (node,) = with_doubles(1, {"attempts": 1})
    cluster.nodemend("repairs", "pause", "--reason", "upgrade")
    restart_server(cluster)
    node.report("disk")
    wait_for_status(cluster, "d0", "upgrade")
    cluster.api.post("/v1/nodes/drain", {"nodes": "d0", "reason": "mine"})
    cluster.nodemend("repairs", "resume")
    assert runner.poll() == []
    cluster.api.post("/v1/nodes/resume", {"nodes": "d0"})
    runner.finish(*runner.take(), "failed")
    wait_for_status(cluster, "d0", "held for a person: free_disk did not help")
    cluster.nodemend("repairs", "retry", "d0")
    assert [order["playbook"] for order in runner.take()] == ["free_disk"]

    user = cluster.as_user("bob", 4242)
    assert [repair.keys() & {"output"} for repair in user.get("/v1/repairs")] == [set(), set()]
    for refused in (
        lambda: user.get("/v1/repairs/1"),
        lambda: user.post("/v1/remediation/pause"),
        lambda: node.client.post("/v1/runner/poll"),
    ):
        with pytest.raises(Refused, match="callers only"):
            refused()


def test_a_reboot_holds_the_node_and_waits_for_its_jobs_and_observe_mode_runs_nothing(with_doubles):
    cluster, runner, nodes = with_doubles(6, {"enable": ["reboot"], "ladders": {"gpu": ["reboot"]}})
    nodes[0].report("gpu", foreign_jobs=["77"])
    nodes[1].report("disk", observing=True)
    wait_for(lambda: "reboot waits for 1 running job" in cluster.node("d0")["reason"], "the hold")
    assert runner.poll() == []
    assert [(each["node"], each["playbook"], each["outcome"]) for each in repairs(cluster)] == [
        ("d1", "free_disk", "observed")
    ]
    nodes[0].report("gpu", "fan \udcff")
    runner.finish(*runner.take())
    nodes[0].report(swept=False)
    assert "under repair by reboot" in cluster.node("d0")["reason"]
    nodes[0].report()
    assert cluster.node("d0")["state"] == "ready"


def test_a_dead_node_is_fenced_by_its_bmc_but_a_stopped_agent_is_left_alone(with_doubles):
    policy = {"enable": ["fence"], "down_delay": 0}
    cluster, runner, (_, stopped) = with_doubles(2, policy, heartbeat={"interval": 0.5, "grace": 2.5})
    stopped.report(leaving=True)
    (order,) = runner.take()
    assert (order["node"], order["playbook"]) == ("d0", "fence")
    runner.finish(order, "failed")
    assert not cluster.node("d0")["fenced"]
    runner.finish(*runner.take())
    assert cluster.node("d0")["fenced"]
    let_the_server_review()
    assert [(repair["node"], repair["outcome"]) for repair in repairs(cluster)] == [("d0", "failed"), ("d0", "fenced")]
    assert [incident["node"] for incident in cluster.api.get("/v1/incidents")] == ["d0"]
