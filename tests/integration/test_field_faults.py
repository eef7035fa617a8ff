"""Faults that sites have met, from the node's trouble to what the server and its users see."""

import signal

import pytest

from tests.faulty_storage import FuseShare, fill, tmpfs
from tests.integration.loopback import Loopback
from tests.simulated_bmc import SimulatedBmc
from tests.waiting import wait_for

QUICK = {"sweep_interval": 0.1, "measurements": {"window": 1}}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    root = tmp_path_factory.mktemp("parts")
    (root / "kern.log").touch()
    with tmpfs(root / "cluster" / "n1" / "state") as state, FuseShare(root / "shared") as share:
        yield root, state, share


@pytest.fixture(scope="module")
def cluster(parts):
    """One node, whose state and scratch directories lie on a small disk, and which needs a share."""
    root, state, share = parts
    checks = {
        "shared": {"kind": "mount", "path": str(share.path), "timeout": "2s"},
        "kernel_log": {"path": str(root / "kern.log")},
    }
    agent = {**QUICK, "checks": checks, "scratch_dir": str(state / "scratch")}
    with Loopback(root / "cluster", nodes=("n1",), agent=agent) as started:
        yield started


@pytest.fixture(autouse=True)
def _ready_at_the_start(request):
    if "cluster" in request.fixturenames:
        request.getfixturevalue("cluster").wait_for_node("n1", "ready")


def reason_has(cluster, words):
    return wait_for(lambda: words in (node := cluster.node("n1"))["reason"] and node, f"the reason {words!r}")


def test_a_bouncing_check_holds_the_node_until_it_is_cleared(cluster, tmp_path):
    cluster.write_check("n1", "flap", f"rm {tmp_path}/flag || {{ touch {tmp_path}/flag; exit 2; }}")
    since = next(event["id"] for event in reversed(cluster.events()) if event["kind"] == "ready")
    reason_has(cluster, "keeps bouncing")
    assert not [event for event in cluster.events() if event["id"] > since and event["kind"] == "ready"]
    script = cluster.write_check("n1", "flap", "exit 0")
    assert "the faults there are flap" in cluster.nodemend("clear", "n1", "flop", check=False).stderr
    cluster.nodemend("clear", "n1", "flap")
    cluster.wait_for_node("n1", "ready")
    script.unlink()


def test_a_logged_fault_outlives_restarts_and_a_clear_reaches_an_agent_that_was_away(cluster, parts):
    (parts[0] / "kern.log").write_text("EXT4-fs (sda3): Remounting filesystem read-only\n")
    reason_has(cluster, "kernel_log: EXT4-fs (sda3)")
    cluster.stop("n1", signal.SIGKILL)
    cluster.start("n1")
    wait_for(lambda: (parts[0] / "cluster" / "n1.log").read_text().count("is up") == 2, "the agent")
    operator = cluster.as_user("root", 0, operator=True)
    assert cluster.node("n1")["faults"] == ["kernel_log"]
    cluster.stop("n1")
    operator.post("/v1/nodes/clear", {"nodes": "n1", "fault": "kernel_log"})
    cluster.stop("server", signal.SIGKILL)
    cluster.start("server")
    cluster.start("n1")
    cluster.wait_for_node("n1", "ready")


def test_a_job_waits_for_a_share_that_comes_after_the_agent(cluster, parts):
    share = parts[2]
    cluster.stop("n1", signal.SIGKILL)
    share.__exit__()
    cluster.start("n1")
    reason_has(cluster, "is not mounted")
    job = cluster.submit(f"mountpoint {share.path}")
    wait_for(lambda: cluster.api.get("/v1/nodes/n1/measurements")[-1]["time"] > cluster.job(job)["submitted"], "sweeps")
    assert cluster.job(job)["state"] == "pending"
    share.__enter__()
    assert len(cluster.wait_for_job(job)["history"]) == 1


def test_heartbeats_and_other_checks_go_on_while_a_share_hangs(cluster, parts):
    parts[2].stop()
    try:
        seen = reason_has(cluster, "hangs")["last_seen"]
        wait_for(lambda: cluster.api.get("/v1/nodes/n1/measurements")[-1]["time"] > seen + 1, "ten more sweeps")
        assert (cluster.node("n1")["state"], cluster.node("n1")["faults"]) == ("gated", ["shared"])
    finally:
        parts[2].go_on()


def test_with_its_own_directories_full_only_the_disk_check_fails_and_the_server_hears(cluster, parts):
    filler = fill(parts[1])
    seen = reason_has(cluster, "0 B free")["last_seen"]
    wait_for(lambda: cluster.api.get("/v1/nodes/n1/measurements")[-1]["time"] > seen + 2, "the dear checks to run")
    node = cluster.node("n1")
    assert [check["name"] for check in node["checks"] if check["status"] in ("fail", "unknown")] == node["faults"]
    assert node["faults"] == [f"disk:{parts[1]}"]
    filler.unlink()


def test_a_process_that_outlives_sigkill_gates_the_node_until_it_goes(cluster, tmp_path):
    with FuseShare(tmp_path / "deaf") as share:
        share.behave("deaf")
        job = cluster.submit(f"stat -f {share.path} & echo $!; until [ -e {tmp_path}/go ]; do sleep 0.05; done")
        share.wait_for_request()
        (tmp_path / "go").touch()
        cluster.wait_for_job(job)
        reason_has(cluster, f"outlived SIGKILL: stat (PID {cluster.output(job).strip()})")
    cluster.wait_for_node("n1", "ready")


def test_jobs_and_sweeps_go_on_while_the_server_stalls_and_each_window_arrives_once(cluster, tmp_path):
    since, server = cluster.events()[-1]["id"], cluster.daemons["server"]
    job = cluster.submit(f"touch {tmp_path}/on; until [ -e {tmp_path}/go ]; do sleep 0.05; done; touch {tmp_path}/off")
    wait_for((tmp_path / "on").exists, "the job to start")
    server.send_signal(signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        wait_for((tmp_path / "off").exists, "the job to go on")
        script = cluster.write_check("n1", "count", f"echo >> {tmp_path}/sweeps")
        wait_for(lambda: (tmp_path / "sweeps").exists() and (tmp_path / "sweeps").stat().st_size > 15, "sweeps")
    finally:
        server.send_signal(signal.SIGCONT)
    script.unlink()
    cluster.wait_for_job(job)
    assert not [event for event in cluster.events() if event["id"] > since and event["kind"] in ("gated", "down")]
    upload = {"windows": [{"key": "again", "age": 0, "seconds": 777, "series": []}]}
    for _ in range(2):
        cluster.as_host("n1").post("/v1/agent/measurements", upload)
    assert [window["seconds"] for window in cluster.api.get("/v1/nodes/n1/measurements")].count(777) == 1


def test_measurements_arrive_as_minimum_mean_and_maximum(cluster, tmp_path):
    script = cluster.write_check(
        "n1", "swing", f'rm {tmp_path}/f && echo "|t=10" || {{ >{tmp_path}/f; echo "|t=30"; }}'
    )

    def swung():
        windows = cluster.api.get("/v1/nodes/n1/measurements")
        return [s for window in windows for s in window["series"] if s["check"] == "swing" and s["min"] < s["max"]]

    series = wait_for(swung, "a window")[0]
    assert (series["name"], series["min"], series["max"]) == ("t", 10, 30)
    assert 13 < series["mean"] < 27
    script.unlink()
    wait_for(lambda: any("behind" in c["message"] or "ahead" in c["message"] for c in cluster.node("n1")["checks"]))


def test_a_critical_reading_gates_at_once_and_an_observer_only_says_that_it_would_shut_down(make_loopback, tmp_path):
    with SimulatedBmc(tmp_path / "bmc") as bmc:
        checks = {
            "ipmi": {**bmc.settings(), "interval": "1s", "shutdown": True},
            "mute": {"kind": "script", "command": "exit 3"},
        }
        cluster = make_loopback(nodes=("n1",), agent={**QUICK, "checks": checks, "observe": True})
        bmc.set("CPU Temp", 90)
        reason_has(cluster, "would be gated by ipmi: CPU Temp is 90 °C, and its critical limit is 85")

        def alerts():
            return [event["message"] for event in cluster.events() if event["kind"] == "alert"]

        wait_for(lambda: len(alerts()) == 2, "two alerts")
        assert sorted(message.split()[1:4] for message in alerts()) == [["mute", "has", "had"], ["node", "would", "be"]]
