"""Real agents, a real server and a real runner that plays real playbooks."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.integration.loopback import BIN
from tests.integration.repair_rig import QUICK, add_runner, repairs
from tests.waiting import wait_for

HOSTILE = "{{ 6 * 7 }} {% raw %} $(id) 'a\" 007 \\n ü"


def test_a_playbook_repairs_the_lone_sick_node_of_two_and_its_words_stay_text(make_loopback, tmp_path):
    policy = {**QUICK, "ladders": {"fan": [{"playbook": "mend.yml", "vars": {"flag": str(tmp_path / "sick")}}]}}
    cluster = make_loopback(server={"repairs": policy})
    seen = tmp_path / "seen"
    note = {"content": "{{ ansible_play_hosts_all | join }} {{ nodemend_fault.message }}", "dest": str(seen)}
    add_runner(cluster, policy, {"mend": [{"copy": note}, {"name": "Mend it", "raw": "rm {{ flag }}"}]})
    (tmp_path / "sick").write_text(HOSTILE)
    cluster.write_check("n2", "fan", f"cat {tmp_path}/sick 2>/dev/null && exit 2; echo well")

    wait_for(lambda: [repair["outcome"] for repair in repairs(cluster)] == ["repaired"], "the repair")
    cluster.wait_for_node("n2", "ready")
    assert seen.read_text() == f"n2 {HOSTILE}"
    (repair,) = cluster.query("repairs")
    assert (repair["node"], repair["fault"], repair["playbook"], repair["cause"]) == ("n2", "fan", "mend", HOSTILE)
    assert repair["duration"] > 0
    assert "TASK [Mend it]" in cluster.nodemend("repairs", repair["id"]).stdout
    assert "repaired" in cluster.nodemend("repairs").stdout


def test_useless_failing_and_hanging_playbooks_run_the_allowed_number_of_times(make_loopback, tmp_path):
    """The hanging one is cut short by its timeout, and then by the runner's death unless the timeout comes first."""
    ladders = {"useless": ["useless"], "failing": ["failing"], "hanging": [{"playbook": "hanging", "timeout": 3}]}
    policy = {**QUICK, "verify": 0.5, "attempts": 2, "ladders": ladders}
    cluster = make_loopback(nodes=("n1",), server={"repairs": policy})
    log, marker = tmp_path / "runs", f"{tmp_path}/hanging"
    note = {"raw": f"echo {{{{ nodemend_fault.name }}}} >> {log}"}
    playbooks = {
        "useless": [note],
        "failing": [note, {"name": "Give up", "fail": {"msg": "no spare part"}}],
        "hanging": [{"raw": f"sleep 600; : {marker}"}],
    }
    add_runner(cluster, policy, playbooks)

    def outcomes(fault):
        return [repair["outcome"] for repair in repairs(cluster) if repair["fault"] == fault]

    def break_and_wait(fault, first):
        cluster.write_check("n1", fault, "echo broken; exit 2")
        wait_for(lambda: outcomes(fault)[:1] == [first], f"the first try at {fault}")

    def wait_until_held(count):
        wait_for(lambda: len(cluster.events(kind="held")) == count, "the fault to be held")

    cluster.write_check("n1", "failing", "echo broken; exit 2")
    break_and_wait("useless", "ineffective")
    for name in ("n1", "server"):
        cluster.stop(name, signal.SIGKILL)
        cluster.start(name)
    wait_until_held(2)

    break_and_wait("hanging", "timeout")
    wait_for(
        lambda: any((cluster.root / "repairs/state/runs").glob("*/variables.yml")) and outcomes("hanging")[1:],
        "the second try",
    )
    cluster.stop("runner", signal.SIGKILL)
    cluster.start("runner")
    wait_until_held(3)

    assert outcomes("useless") == ["ineffective"] * 2
    assert outcomes("failing") == ["failed"] * 2
    assert outcomes("hanging") in (["timeout", "interrupted"], ["timeout"] * 2)
    assert sorted(log.read_text().split()) == ["failing"] * 2 + ["useless"] * 2
    assert {repair["detail"] for repair in repairs(cluster) if repair["fault"] == "failing"} == {
        "Give up: no spare part"
    }
    assert not [pid for pid in processes.pids() if marker.encode() in processes.content(pid, "cmdline")]
    assert cluster.node("n1")["state"] == "gated"
    assert cluster.nodemend("repairs", "open").stdout.count("held for a person") == 3


def test_the_runner_plays_nothing_that_its_own_policy_lacks(make_loopback, tmp_path):
    cluster = make_loopback(nodes=("n1",), server={"repairs": {**QUICK, "attempts": 1, "ladders": {"*": ["touch"]}}})
    add_runner(cluster, {}, {"touch": [{"raw": f"touch {tmp_path}/played"}]})
    cluster.write_check("n1", "fan", "exit 2")
    wait_for(lambda: cluster.events(kind="held"), "the fault to be held")
    (repair,) = repairs(cluster)
    assert (repair["outcome"], "policy does not allow touch" in repair["detail"]) == ("failed", True)
    assert not (tmp_path / "played").exists()


@pytest.mark.parametrize(("playbook", "words"), [("remont", "did you mean 'remount'"), ("../x", "no directory")])
def test_a_policy_with_an_unknown_playbook_is_refused_in_one_line(tmp_path, playbook, words):
    config = dict.fromkeys(("ca", "credential", "state_dir", "inventory"), str(tmp_path))
    config |= {"server": "https://127.0.0.1:1", "policy": {"ladders": {"mount": [playbook]}}}
    (tmp_path / "runner.yml").write_text(json.dumps(config))
    argv = [BIN / "nodemend-runner", "validate", "--config", tmp_path / "runner.yml"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert words in done.stderr


def test_the_runner_reports_a_repair_whose_saved_result_is_damaged(make_loopback):
    cluster = make_loopback(nodes=("n1",))
    add_runner(cluster, QUICK, {})
    cluster.stop("runner")
    runs = Path(json.loads((cluster.root / "runner.yml").read_text())["state_dir"], "runs")
    for number, content in enumerate(
        ("{}", "null", "[", '{"id": -1, "status": "ok"}', '{"id": 9, "status": "new"}'), 1
    ):
        (runs / str(number)).mkdir(parents=True)
        (runs / str(number) / "result.json").write_text(content)
    cluster.start("runner")
    wait_for(lambda: not list(runs.iterdir()), "the server to have them all")
