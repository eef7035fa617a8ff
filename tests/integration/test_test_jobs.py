"""Test jobs on a real server and two real agents."""

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.checking import write_script
from tests.waiting import wait_for

RIGHT_ANSWER = 'read -r answer; [ "$answer" = 42 ] || { echo "got $answer, expected 42"; exit 1; }'


@pytest.fixture
def cluster(loopback):
    yield loopback
    for test in loopback.api.get("/v1/test-jobs"):
        if test["name"] != "basic":
            loopback.api.post(f"/v1/test-jobs/{test['name']}/remove")
    for node in loopback.nodes:
        loopback.wait_for_node(node, "ready")


def results(cluster, test, node=None):
    return cluster.api.get("/v1/test-results", test=test, node=node)


def set_test(cluster, name, script, **settings):
    """Returns once both nodes have run it."""
    cluster.api.post("/v1/test-jobs", {"name": name, "script": script, **settings})
    wait_for(lambda: {result["node"] for result in results(cluster, name)} == {"n1", "n2"}, f"both to run {name}")


def alerts(cluster, word):
    return [event for event in cluster.events() if event["kind"] == "alert" and word in event["message"]]


def test_a_node_that_fails_every_job_is_gated_and_all_the_jobs_finish(cluster, tmp_path):
    """The operator's test job uses what the jobs use, which then breaks on one node."""
    needs_library = f'[ ! -e "{tmp_path}/broken-on-$NODEMEND_NODE" ]'
    set_test(cluster, "library", needs_library, after_failures=1)
    broken = tmp_path / "broken-on-n2"
    broken.touch()
    cluster.nodemend("drain", "n1,n2", "--reason", "so that all the jobs wait")
    jobs = [cluster.submit(needs_library) for _ in range(50)]
    cluster.nodemend("resume", "n1,n2")
    assert "test_job: library: it exited with 1" in cluster.wait_for_node("n2", "gated")["reason"]
    assert {node for job in jobs for node in cluster.wait_for_job(job)["nodes"]} == {"n1"}
    assert cluster.node("n1")["state"] == "ready"

    broken.unlink()
    cluster.nodemend("clear", "n2", "test_job")
    cluster.wait_for_node("n2", "ready")


def test_a_job_that_fails_everywhere_gates_no_node(cluster):
    since = cluster.events()[-1]["id"]
    for node in ("n1", "n2") * 3:
        assert cluster.wait_for_job(cluster.submit("exit 7", nodelist=node), "failed")["exit_code"] == 7
    assert not [event for event in cluster.events() if event["id"] > since and event["kind"] == "gated"]
    wait_for(lambda: results(cluster, "basic", "n1"), "the result of the default test job")
    assert results(cluster, "basic", "n1")[0]["message"] == "arithmetic, memory and scratch I/O are right"


def test_a_new_test_job_that_is_broken_leaves_the_cluster_in_service(cluster):
    since = cluster.events()[-1]["id"]
    set_test(cluster, "typo", "no-such-program")
    (alert,) = alerts(cluster, "test job typo")
    assert "not found" in alert["message"]
    assert "gates no node" in alert["message"]
    for node in cluster.nodes:
        cluster.wait_for_job(cluster.submit("true", nodelist=node))
    assert not [event for event in cluster.events() if event["id"] > since and event["kind"] == "gated"]
    assert "no: it has not passed on any node yet" in cluster.nodemend("test-jobs").stdout


def test_a_proven_test_job_that_breaks_everywhere_lets_the_nodes_go(cluster, tmp_path):
    set_test(cluster, "licence", f"[ ! -e {tmp_path}/expired ]", every=1)
    (tmp_path / "expired").touch()
    assert "fails on most nodes" in wait_for(lambda: alerts(cluster, "test job licence"), "the alert")[0]["message"]
    for node in cluster.nodes:
        cluster.wait_for_job(cluster.submit("true", nodelist=node))


@pytest.mark.parametrize(
    ("on_n1", "reason"),
    [
        ("echo 41; exit", "its result is wrong: got 41, expected 42"),
        ("kill -SEGV $$", "it exited with 139"),
        ("sleep 600", "it did not end within 3s"),
    ],
)
def test_a_wrong_result_a_crash_and_a_hang_each_gate_the_node(cluster, tmp_path, on_n1, reason):
    (tmp_path / "test").write_text(f'#!/bin/sh\r\nif [ "$NODEMEND_NODE" = n1 ]; then {on_n1}; fi\r\necho 42\r\n')
    (tmp_path / "validator").write_text(RIGHT_ANSWER)
    options = ("--validator", tmp_path / "validator", "--timeout", "3s" if "sleep" in on_n1 else "1m", "--every", "1s")
    cluster.nodemend("test-jobs", "set", "sum", tmp_path / "test", *options)
    wait_for(lambda: reason in cluster.node("n1")["reason"], f"n1 to be gated because {reason}")
    assert cluster.query("test-jobs", "results", "sum", "--node", "n1")[-1]["status"] == "fail"


def test_a_much_slower_result_gates_the_node(cluster, tmp_path):
    set_test(cluster, "pace", f'[ ! -e "{tmp_path}/$NODEMEND_NODE" ] || sleep 2', every=1, max_slowdown=1, slack=1)
    wait_for(lambda: len(results(cluster, "pace", "n2")) >= 3, "n2 to learn its usual time")
    (tmp_path / "n2").touch()
    assert "and usually takes" in cluster.wait_for_node("n2", "gated")["reason"]


def test_a_routine_test_job_gives_way_to_a_job(cluster, tmp_path):
    script = f'echo $$ > "{tmp_path}/$NODEMEND_NODE"; exec sleep 600'
    cluster.api.post("/v1/test-jobs", {"name": "long", "script": script, "timeout": 900})
    pid = wait_for(lambda: (tmp_path / "n1").exists() and (tmp_path / "n1").read_text().strip(), "it to start")
    cluster.wait_for_job(cluster.submit(f"while kill -0 {pid}; do sleep 0.05; done", nodelist="n1", tasks_per_node=4))
    assert results(cluster, "long") == []


def test_a_mended_node_returns_only_after_its_test_job(cluster, tmp_path):
    set_test(cluster, "slow", f"while [ -e {tmp_path}/wait ]; do sleep 0.05; done")
    wait_for(lambda: not any(test["doubt"] for test in cluster.api.get("/v1/test-jobs")), "it to be trusted")
    (tmp_path / "wait").touch()
    cluster.write_check("n2", "fan", "exit 2")
    cluster.wait_for_node("n2", "gated")
    check = cluster.write_check("n2", "fan", "exit 0")
    wait_for(lambda: "returns if its test job does" in cluster.node("n2")["reason"], "n2 to wait for its test job")
    assert cluster.node("n2")["state"] == "gated"
    (tmp_path / "wait").unlink()
    cluster.wait_for_node("n2", "ready")
    wait_for(lambda: results(cluster, "slow", "n2")[0]["occasion"] == "mended", "the result")
    check.unlink()


def test_only_operators_change_test_jobs_and_bad_ones_are_refused(cluster, tmp_path):
    with pytest.raises(Refused, match="operator"):
        cluster.as_user("bob", 1002).post("/v1/test-jobs", {"name": "x", "script": "true"})
    (tmp_path / "binary").write_bytes(b"\x7fELF\0\xff")
    (tmp_path / "fine").write_text("true")
    for arguments, cause in (
        (("set", "x", tmp_path / "binary"), "must be a script"),
        (("set", "x", tmp_path / "fine", "--every", "often"), "not a duration"),
        (("set", "a b", tmp_path / "fine"), "name"),
        (("remove", "nosuch"), "there are: basic"),
    ):
        refused = cluster.nodemend("test-jobs", *arguments, check=False)
        assert refused.returncode == 1
        assert cause in refused.stderr
    assert [test["name"] for test in cluster.query("test-jobs")] == ["basic"]


def test_the_default_test_job_gates_a_node_that_cannot_start_jobs(make_loopback, tmp_path):
    hook = write_script(tmp_path / "prepare", "echo no room for the sandbox; exit 1")
    cluster = make_loopback(per_node={"n1": {"prepare_node": str(hook)}})
    cluster.nodemend("drain", "n2", "--reason", "so that n1 gets the jobs")
    jobs = [cluster.submit("true") for _ in range(12)]
    assert "test_job: basic: it could not start" in cluster.wait_for_node("n1", "gated")["reason"]
    cluster.nodemend("resume", "n2")
    assert {node for job in jobs for node in cluster.wait_for_job(job)["nodes"]} == {"n2"}
