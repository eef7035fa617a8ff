"""The modules and the inventory plugin that talk to a server or a BMC, and the agent's own fixes."""

import json
import signal
import subprocess
import sys

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.integration.loopback import BIN
from tests.lab.harness.system import CHECKOUT
from tests.modules import run_module
from tests.power import assert_power_is_switched
from tests.simulated_bmc import SimulatedBmc
from tests.waiting import wait_for


def test_node_drains_waits_and_lifts_only_its_own_drain(loopback):
    def node(**arguments):
        return run_module("node", env=loopback.environment, **arguments)

    job = loopback.submit("sleep 600", nodelist="n1")
    loopback.wait_for_job(job, "running")
    loopback.api.post("/v1/nodes/drain", {"nodes": "n2", "reason": "the operator's"})
    drain = {"name": "n[1-2]", "state": "drained", "reason": "ours"}
    assert node(**drain, check_mode=True)["diff"]["after"] == {"n1": {"drain": "ours"}}
    assert [node(**drain)["changed"] for _ in range(2)] == [True, False]
    assert f"n1 still runs job {job}" in node(name="n1", wait_for="idle", wait_timeout="0s")["msg"]
    assert "still reporting" in node(name="n1", state="fenced")["msg"]
    loopback.api.post(f"/v1/jobs/{job}/cancel")
    lifted = node(name="n[1-2]", state="resumed", reason="ours", wait_for="idle")
    assert [(each["state"], each["jobs"]) for each in lifted["nodes"]] == [("ready", []), ("drained", [])]
    assert node(name="n2", state="resumed", wait_for="healthy")["nodes"][0]["state"] == "ready"


def test_job_submits_once_by_name_cancels_and_waits(loopback):
    def job(**arguments):
        return run_module("job", env=loopback.environment, chdir=loopback.work, **arguments)

    done = job(command="sh -c 'echo $COLOUR, {{ x }}; exit 3'", variables={"COLOUR": "red"}, time="1h", wait=True)
    assert (done["failed"], done["stdout"], done["job"]["exit_code"]) == (True, "red, {{ x }}\n", 3)
    results = [job(name="burn-in", command=["sleep", 600], check_mode=check) for check in (True, False, False)]
    assert [(each["changed"], bool(each["job"])) for each in results] == [(True, False), (True, True), (False, True)]
    assert job(name="burn-in", state="cancelled", wait=True)["job"]["state"] == "cancelled"
    assert not job(name="burn-in", state="cancelled")["changed"]


def test_the_inventory_groups_nodes_by_state_and_fault_and_orphans_runs_on_the_gated(loopback):
    check = loopback.write_check("n2", "fan-1", "echo '{{ 6 * 7 }}'; exit 2")
    loopback.wait_for_node("n2", "gated")
    command = [BIN / "ansible", "-i", "inventories/live.nodemend.yml", "gated:&fault_fan_1", "--connection=local"]
    command += [
        "-m",
        "nodemend.hpc.orphans",
        "-a",
        'jobs="{{ nodemend_node.reason | length }}-none"',
        "--check",
        "-vvv",
    ]
    env = {**loopback.environment, "ANSIBLE_PYTHON_INTERPRETER": sys.executable, "ANSIBLE_INJECT_INVOCATION": "1"}
    done = subprocess.run(
        command, cwd=CHECKOUT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    reason = loopback.node("n2")["reason"]
    check.unlink()
    loopback.wait_for_node("n2", "ready")
    assert (done.returncode, "n2 | SUCCESS" in done.stdout, "n1 |" in done.stdout) == (0, True, False), done.stdout
    assert f"{len(reason)}-none" in done.stdout


def test_a_purge_above_the_agents_scratch_directory_spares_it(make_loopback, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    cluster = make_loopback(nodes=("n1",), agent={"scratch_dir": str(disk / "jobs")})
    (disk / "junk").touch()
    run_module("scratch", path=disk, older_than="0", agent_state_dir=cluster.root / "n1/state")
    assert [path.name for path in disk.iterdir()] == ["jobs"]


def test_ipmi_power_switches_reads_back_and_keeps_the_password(tmp_path):
    with SimulatedBmc(tmp_path) as bmc:
        assert_power_is_switched(bmc)


def test_with_the_server_away_the_agent_removes_only_what_an_ended_attempt_left(make_loopback):
    cluster = make_loopback(nodes=("n1",), agent={"sweep_interval": 0.2})
    job = cluster.submit("echo mine > $TMPDIR/file; echo up; sleep 600")
    cluster.wait_for_output(job, "up")
    cluster.stop("server", signal.SIGKILL)
    scratch = cluster.root / "n1/scratch"
    for name in ("draft", "notes"):
        (scratch / name).mkdir()
        (scratch / name / "file").touch()
    ended = {"NODEMEND_JOB_ID": "999"}
    with (
        subprocess.Popen(["sleep", "600"], env={**ended, "TMPDIR": f"{scratch}/999.1"}, start_new_session=True) as left,
        subprocess.Popen(["sleep", "600"], env=ended, start_new_session=True) as heir,
    ):
        try:
            (scratch / "draft").rename(scratch / "999.1")
            wait_for(lambda: not (scratch / "999.1").exists(), "the cleanup")
            assert (left.wait(30), processes.alive(processes.read(heir.pid))) == (-signal.SIGTERM, True)
        finally:
            left.kill()
            heir.kill()
    assert sorted(path.parent.name for path in scratch.glob("*/file")) == [f"{job}.1", "notes"]
    cluster.start("server")
    (event,) = wait_for(lambda: cluster.events(kind="cleaned"), "the report")
    assert "999.1 left: 1 processes, 1 files" in event["message"]


@pytest.mark.slow
def test_the_power_playbooks_run_by_hand(tmp_path):
    """The host is a name with a simulated BMC, and no task runs on it."""
    with SimulatedBmc(tmp_path) as bmc:
        variables = json.dumps({"nodemend_bmc": bmc.login(), "nodemend_force": True})

        def play(name, *options):
            command = [BIN / "ansible-playbook", "-i", "n1,n2", "-c", "local", f"nodemend.hpc.{name}", "-e", variables]
            done = subprocess.run(
                [*command, *options], cwd=CHECKOUT, input="", capture_output=True, text=True, check=False
            )
            return done.returncode, "changed=1" in done.stdout, bmc.client().power(60)

        assert play("fence") == (2, False, "on")
        assert play("power_cycle", "--limit", "n1", "--check") == (0, True, "on")
        assert play("fence", "--limit", "n1") == (0, True, "off")
