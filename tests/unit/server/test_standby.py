"""What must hold when the leader changes host, and with a runner on each."""

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.in_process import OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster


def test_the_steady_clock_and_the_ids_go_on_between_hosts_whose_clocks_differ(cluster):
    head, clock = cluster.server, cluster.clock
    last = cluster.submit()
    for boots, uptime, skew in ((2, 9e6, -7200), (1, 500, 7200), (2, 9e6 + 900, -7200)):
        cluster.wait(15)
        before = head.app.clock.now()
        clock.offset, clock.uptime, clock.boots = clock.wall() + skew - uptime, uptime, boots
        head.restart()
        assert 0 <= head.app.clock.now() - before <= 10
        assert cluster.submit() == (last := last + 1)


def test_a_second_runner_gets_nothing_until_the_time_of_the_firsts_repair_is_up(tmp_path):
    ladder = [{"playbook": "mend", "disruptive": True, "timeout": 100}]
    settings = SETTINGS | {"repairs": {"delay": 0, "cooldown": 0, "ladders": {"fan": ladder}}}
    cluster = Cluster(head := Server(tmp_path, clock := MadeUpClock(), HOSTS | {"@b": "runner"}, **settings), clock)
    cluster._repair = lambda: None

    def confirm(runner):
        head.call(runner, "POST", "/v1/runner/confirm", id=order["id"], seconds=100)

    cluster.hosts["n1"].faults.append("fan")
    cluster.wait(2)
    (order,) = head.repairs_due([])
    cluster.wait(90)
    confirm("@runner")
    head.restart()
    cluster.hosts["n1"].faults.clear()
    cluster.wait(20)
    cluster.hosts["n2"].faults.append("fan")
    cluster.wait(120)
    assert head.repairs_due([], "@b") == []
    assert "under repair" in cluster.node("n1")["reason"]
    with pytest.raises(Refused):
        confirm("@b")

    cluster.wait(25)
    assert [each["node"] for each in head.repairs_due([], "@b")] == ["n2"]
    with pytest.raises(Refused):
        confirm("@runner")
    assert head.repairs_due([]) == []
    assert [each["outcome"] for each in head.call(OPERATOR, "GET", "/v1/repairs")] == ["running", "interrupted"]


def test_a_checkpointed_job_whose_node_dies_with_the_leader_goes_on_elsewhere(cluster):
    number = cluster.submit(checkpoint={"every": 10})
    cluster.wait(30)
    (node,) = cluster.job(number)["nodes"]
    cluster.hosts[node].power_off()
    cluster.clock.reboot(off_for=8)
    cluster.server.restart()
    cluster.wait(150)
    job = cluster.job(number)
    assert (job["state"], job["attempts"], node in job["nodes"]) == ("running", 2, False)
    assert len(cluster.server.call(OPERATOR, "GET", "/v1/events", kind="job_restored")) == 1
    assert [event["node"] for event in cluster.server.call(OPERATOR, "GET", "/v1/events", kind="down")] == [node]
