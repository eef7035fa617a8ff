from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.log_rules import JOURNAL, Classifier, strip_prefix

from tests.checking import check, host, watching
from tests.waiting import wait_for

MESSAGES = Path(__file__).with_name("data") / "kernel-messages.tsv"
CASES = [line.split("\t") for line in MESSAGES.read_text().splitlines() if not line.startswith("#")]
READ_ONLY = "EXT4-fs (sdb1): Remounting filesystem read-only"
PREFIXES = (
    "",
    "[ 1234.567890] ",
    "[    7.000001][  T412] ",
    "[Tue Mar  3 04:05:06 2026] ",
    "<3>[   12.000000] ",
    "kern  :err   : [   12.000000] ",
    "3,1021,5140900,-;",
    "Mar  3 04:05:06 n17 kernel: [ 1234.567890] ",
    "2026-03-03T04:05:06.123456+01:00 n17 kernel: ",
    "2026-03-03T04:05:06,123456+00:00 ",
)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_each_message_gets_its_verdict(prefix):
    classify = Classifier()
    assert [[classify(strip_prefix(prefix + message)).verdict, message] for _, message in CASES] == CASES


def test_the_journal_has_rules_of_its_own():
    classify = Classifier(JOURNAL)
    assert classify("smartd: Device: /dev/sda [SAT], FAILED SMART self-check. BACK UP DATA NOW!").verdict == "gate"
    assert classify("sshd: Invalid user smartd: Device: x FAILED SMART self-check").verdict == "ok"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "kern.log").touch()
    return tmp_path / "kern.log"


def add(log, *lines):
    with log.open("a") as file:
        file.writelines(f"{line}\n" for line in lines)


def test_a_read_only_remount_gates_across_a_restart_and_never_fires_again_once_cleared(log, tmp_path):
    checks = {"kernel_log": {"path": str(log)}}
    with watching(checks, state_dir=tmp_path) as monitor:
        add(log, "usb 1-1: new device", READ_ONLY)
        fault = monitor.wait_for_fault("kernel_log")
        assert (fault.message, fault.held, fault.facts) == (READ_ONLY, True, {"rule": "read-only"})
    with watching(checks, state_dir=tmp_path) as monitor:
        monitor.wait_for_runs("kernel_log", 5)
        assert monitor.faults()["kernel_log"].message == READ_ONLY
        monitor.clear("kernel_log")
        monitor.wait_until_healthy()
    with watching(checks, state_dir=tmp_path) as monitor:
        monitor.wait_for_runs("kernel_log", 5)
        assert not monitor.faults()
        add(log, READ_ONLY)
        monitor.wait_for_fault("kernel_log")


def test_what_is_logged_while_the_agent_is_down_or_after_a_rotation_is_seen(log, tmp_path):
    add(log, "x" * 200)
    assert check("kernel_log", path=str(log)).run(host(state_dir=tmp_path)).status == "pass"
    log.rename(log.with_suffix(".1"))
    add(log, READ_ONLY)
    assert check("kernel_log", path=str(log)).run(host(state_dir=tmp_path)).status == "fail"


def test_what_was_logged_before_the_first_look_only_warns(log):
    add(log, READ_ONLY)
    reader, node = check("kernel_log", path=str(log)), host()
    assert [reader.run(node).status for _ in range(2)] == ["warn", "pass"]


def test_a_rate_message_gates_only_when_it_repeats_and_jobs_excuse_running_out_of_memory(log):
    reader, idle = check("kernel_log", path=str(log), repeats=3), host()
    reader.run(idle)
    add(log, *["Out of memory: Killed process 7 (x)"] * 5)
    assert reader.run(host(jobs=["1.1"])).status == "pass"
    add(log, *["EDAC MC0: 1 CE on DIMM 3"] * 2)
    assert reader.run(idle).status == "warn"
    add(log, "EDAC MC0: 1 CE on DIMM 3")
    outcome = reader.run(idle)
    assert (outcome.status, outcome.held) == ("fail", False)
    reader.within = 1e-9
    assert reader.run(idle).status == "pass"


def test_a_sites_rules_come_first(log):
    rules = [{"match": "sdb1", "verdict": "ok"}, {"match": "pump (failed|dry)", "verdict": "gate", "name": "cooling"}]
    reader, node = check("kernel_log", path=str(log), rules=rules), host()
    reader.run(node)
    add(log, READ_ONLY, "cdu: pump dry")
    assert reader.run(node).facts == {"rule": "cooling"}


def test_a_probe_message_runs_the_live_checks_at_once(log, tmp_path):
    with watching({"kernel_log": {"path": str(log)}, "io": {"path": str(tmp_path), "interval": "1h"}}) as monitor:
        add(log, "INFO: task lmp:9 blocked for more than 120 seconds.")
        wait_for(lambda: monitor.heard.count(("io", "pass")) == 2, "a second probe")
        assert not monitor.faults()
