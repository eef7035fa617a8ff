"""The checks on provisioned hosts, with systemd, its journal and the test user."""

import json
from pathlib import Path

import yaml

from tests.simulated_bmc import SimulatedBmc
from tests.waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
CONFIG = "/etc/nodemend/agent.yml"


def add_checks(lab, host, checks):
    config = yaml.safe_load(lab.sh(host, f"cat {CONFIG}"))
    config["checks"] = {**(config.get("checks") or {}), **checks}
    lab.write(host, CONFIG, json.dumps(config), mode="600")
    lab.sh(host, "systemctl restart nodemend-agent")


def wait_for_reason(cluster, node, words):
    wait_for(lambda: words in cluster.query("node", node)["reason"], f"{node} to say {words!r}", every=0.5)


def test_the_defaults_fail_nothing_and_the_role_recorded_a_baseline(lab):
    results = json.loads(lab.on("n1", "nodemend", "check", "--json", check=False).stdout)
    assert {"mount:/shared", "disk:/scratch", "leftovers", "journal"} <= {result["name"] for result in results}
    assert [result for result in results if result["status"] in ("fail", "unknown")] == []
    lab.sh("n1", """sed -i.whole 's/"threads": /&9/' /var/lib/nodemend/agent/baseline.json""")
    said = lab.on("n1", "nodemend", "check", "--only", "hardware", check=False).stdout
    lab.sh("n1", "mv /var/lib/nodemend/agent/baseline.json{.whole,}")
    assert "threads, the baseline has 9" in said


def test_the_mpi_example_passes_as_the_test_user(lab, cluster):
    lab.write("head", "/root/test", (EXAMPLES / "mpi-test.sh").read_text() + "id -un\n")
    lab.write("head", "/root/validator", (EXAMPLES / "mpi-validator.sh").read_text())
    cluster.nodemend("test-jobs", "set", "mpi", "/root/test", "--validator", "/root/validator")
    (result, *_) = wait_for(lambda: cluster.query("test-jobs", "results", "mpi"), "a result", timeout=120, every=1)
    cluster.nodemend("test-jobs", "remove", "mpi")
    assert (result["status"], result["output"][-34:]) == ("pass", "4 ranks: 3.14159265\nnodemend-test\n")


def test_a_stopped_service_fails(lab):
    lab.write("n1", "/root/checks.yml", "checks: {pump: {kind: service, unit: pump}}")
    lab.write("n1", "/run/systemd/system/pump.service", "[Service]\nExecStart=/bin/sleep infinity\n")
    look = "nodemend check --config /root/checks.yml --only pump | sed -n 1p"
    assert lab.sh("n1", f"systemctl start pump; {look}") == "OK: 1 pass"
    assert "pump.service is inactive, expected active" in lab.sh("n1", f"systemctl stop pump; {look}")
    lab.sh("n1", "systemctl start pump; systemctl kill --signal=KILL pump")
    wait_for(lambda: "pump.service is failed" in lab.sh("n1", look), "the crash to be seen")


def test_root_can_gate_a_node_through_the_journal_and_a_user_cannot(lab, cluster):
    add_checks(lab, "n2", {"journal": {"interval": "1s", "rules": [{"match": "^cdu: pump", "verdict": "gate"}]}})
    wait_for(lambda: lab.ok("n2", "grep -q 's=' /var/lib/nodemend/agent/check-journal.json"), "a cursor")
    lab.on("n2", "logger", "-p", "daemon.err", "-t", "cdu", "pump forged", user="alice")
    lab.on("n2", "logger", "-p", "daemon.err", "-t", "cdu", "pump dry")
    wait_for_reason(cluster, "n2", "journal: cdu: pump dry")
    cluster.nodemend("clear", "n2", "journal")
    cluster.wait_for_node("n2", "ready")
    assert cluster.query("test-jobs", "results", "basic", "--node", "n2")[-1]["status"] == "pass"


def test_a_node_that_overheats_shuts_down_if_it_is_set_to(lab, cluster, tmp_path):
    with SimulatedBmc(tmp_path, address=lab.controller_address, port=16623, prefix=lab.inside()) as bmc:
        lab.write("n3", "/root/bmc", bmc.password, mode="600")
        settings = {**bmc.settings(), "password_file": "/root/bmc", "interval": "1s", "shutdown": True}
        bmc.set("CPU Temp", 90)
        add_checks(lab, "n3", {"ipmi": settings})
        wait_for(lambda: not lab.is_on("n3"), "n3 to power off")
    alerts = [event["message"] for event in cluster.query("events") if event["kind"] == "alert"]
    assert "shutting the node down: CPU Temp is 90 °C, and its critical limit is 85" in alerts
