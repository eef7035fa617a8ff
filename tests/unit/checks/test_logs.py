import json
import os
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.log_rules import JOURNAL, Classifier, strip_prefix
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.log_sources import PAGE, read_journal

from tests.checking import check, host, watching, write_script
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
    "[Mar 4 09:15] ",
    "[Mar14 09:15] ",
    "[  +0.000412] ",
    "[   12.000000 <    0.000412>] ",
    "[<    0.000412>] ",
    "Tue 2026-03-03 04:05:06 CET n17 kernel: ",
    "1772510706.123456 n17 kernel: ",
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


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("/dev/nvme3, Critical Warning (0x04): Reliability", "gate"),
        ("/dev/nvme3, Critical Warning (0x01): LowSpare", "gate"),
        ("/dev/nvme3, Critical Warning (0x0a): Temperature, R/O", "gate"),
        ("/dev/sdc, SMART Failure: HARDWARE IMPENDING FAILURE GENERAL HARD DRIVE FAILURE", "gate"),
        ("/dev/bus/0 [megaraid_disk_03] [SAT], Failed SMART usage Attribute: 5 Reallocated_Sector_Ct.", "gate"),
        ("/dev/nvme3, Critical Warning (0x02): Temperature", "rate"),
        ("/dev/sda [SAT], Failed SMART usage Attribute: 190 Airflow_Temperature_Cel.", "rate"),
        ("/dev/sdc, SMART Failure: WARNING - SPECIFIED TEMPERATURE EXCEEDED", "rate"),
        ("/dev/sda [SAT], 8 Currently unreadable (pending) sectors", "rate"),
        ("/dev/nvme3, number of Error Log entries increased from 3 to 4", "ok"),
    ],
)
def test_smartd_holds_a_node_for_any_kind_of_failing_drive_but_not_for_a_warm_one(said, verdict):
    assert Classifier(JOURNAL)(f"smartd: Device: {said}").verdict == verdict


EVENTS = {
    "heat": [f"CPU{n}: {what} temperature above threshold" for n in range(96) for what in ("Core", "Package")],
    "pcie": [
        "pcieport 0000:00:01.1: AER: Corrected error received: 0000:01:00.0",
        "nvme 0000:01:00.0: PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)",
    ],
    "memory": ["mce: [Hardware Error]: Machine check events logged", "[Hardware Error]: Corrected error, no action"],
    "nvme": [f"nvme nvme2: I/O {tag} QID 6 timeout, aborting" for tag in range(40)],
    "ata": ["ata2.00: exception Emask 0x10", *["ata2.00: failed command: READ FPDMA QUEUED"] * 31],
}


@pytest.mark.parametrize("kind", EVENTS)
def test_events_are_counted_and_not_their_lines(log, kind):
    reader, node = check("kernel_log", path=str(log)), host()
    reader.run(node)
    add(log, *EVENTS[kind] * 9)
    outcome = reader.run(node)
    assert (outcome.status, outcome.message.split()[0]) == ("warn", "9")
    add(log, *EVENTS[kind])
    assert reader.run(node).status == "fail"


def test_lines_far_apart_are_events_of_their_own(log):
    reader, node = check("kernel_log", path=str(log)), host()
    reader.run(node)
    add(log, *[f"[{100 + 30 * n}.000000] CPU{n}: Core temperature above threshold" for n in range(10)])
    assert reader.run(node).status == "fail"


def test_a_second_fault_is_shown_and_outlives_the_clearing_of_the_first(log, tmp_path):
    disk, memory = "I/O error, dev sdb, sector 8", "EDAC MC0: 1 UE memory read error on DIMM 3"
    checks = {"kernel_log": {"path": str(log)}}
    with watching(checks, state_dir=tmp_path) as monitor:
        add(log, disk)
        monitor.wait_for_fault("kernel_log")
        add(log, "I/O error, dev sdb, sector 16", READ_ONLY, memory)
        wait_for(lambda: memory in monitor.faults()["kernel_log"].message, "the memory error to be shown")
        assert (
            monitor.faults()["kernel_log"].message == f"{disk}; also, to be cleared apart: {memory}; then {READ_ONLY}"
        )
    with watching(checks, state_dir=tmp_path) as monitor:
        monitor.clear("kernel_log")
        monitor.wait_for_runs("kernel_log", 5)
        fault = monitor.faults()["kernel_log"]
        assert (fault.message, fault.held, fault.facts) == (memory, True, {"rule": "memory-error"})
        monitor.clear("kernel_log")
        monitor.wait_until_healthy()


def test_the_journal_is_read_in_pages_with_the_options_of_systemd_219(tmp_path, monkeypatch):
    """The double refuses any option that the manual of that version lacks."""
    entries = [
        {"__CURSOR": f"c{n}", "__REALTIME_TIMESTAMP": "0", "SYSLOG_IDENTIFIER": "a", "MESSAGE": str(n)}
        for n in range(3 * PAGE)
    ]
    (tmp_path / "journal").write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
    journalctl_double = f"""
        for word; do case $word in
            --cursor=c*) first=${{word#*=c}} ;; --lines=*) lines=${{word#*=}} ;;
            --quiet|--output=json|--priority=*|_UID=0) ;; *) exit 1 ;;
        esac; done
        tail -n +$((first + 1)) {tmp_path}/journal | head -n $lines"""
    write_script(tmp_path / "journalctl", journalctl_double)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    lines, cursor = read_journal("c0", "warning", 60, host())
    assert ([line.message for line in lines], cursor) == ([f"a: {n}" for n in range(1, 3 * PAGE)], f"c{3 * PAGE - 1}")
