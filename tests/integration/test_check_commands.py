"""`check`, `classify-log`, `import-nhc` and the two modules, with no server."""

import json
import os
import subprocess

import pytest

from tests.checking import write_script
from tests.integration.loopback import BIN
from tests.lab.harness.system import CHECKOUT
from tests.simulated_bmc import SimulatedBmc


def nodemend(*arguments, input=b""):
    environment = {**os.environ, "NODEMEND_CONFIG": "/no/such/file"}
    done = subprocess.run(
        [BIN / "nodemend", *arguments], input=input, capture_output=True, env=environment, check=False
    )
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_the_built_in_checks_fail_nothing_here():
    _, output, _ = nodemend("check", "--json")
    results = json.loads(output)
    assert len(results) > 10
    assert [result for result in results if result["status"] in ("fail", "unknown")] == []


@pytest.mark.parametrize(("statuses", "expected"), [("0", 0), ("0 1 3", 1), ("1 2 3", 2), ("0 3", 3)])
def test_it_exits_as_a_nagios_plugin_and_changes_nothing(tmp_path, statuses, expected):
    for status in statuses.split():
        write_script(tmp_path / f"s{status}", f"exit {status}")
    config = tmp_path / "checks.yml"
    config.write_text(f"checks_dir: {tmp_path}\nstate_dir: {tmp_path}\n")
    before = set(tmp_path.iterdir())
    status, output, _ = nodemend("check", "--config", config, "--only", "script", "--only", "ecc")
    assert (status, output.partition(":")[0]) == (expected, ("OK", "WARNING", "CRITICAL", "UNKNOWN")[expected])
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("checks: {disk: {min_free: lots}}", "checks.disk.min_free: 'lots' is not a size"),
        ("disk: {min_free: 1G}", "checks go below the key `checks`"),
        ("checks: [", "line 1"),
    ],
)
def test_a_wrong_config_is_unknown_and_says_why(tmp_path, text, cause):
    (tmp_path / "c.yml").write_text(text)
    status, output, errors = nodemend("check", "--config", tmp_path / "c.yml")
    assert (status, output, errors.count("\n")) == (3, "", 1)
    assert cause in errors


def test_an_imported_file_keeps_its_hosts_and_nothing_in_it_is_run(tmp_path):
    lines = (
        "\ufeff* || check_file_test -d /tmp",
        "{gpu[01-04]} || check_file_test -c /dev/no-such-gpu",
        f"* || check_fs_free / $(touch {tmp_path}/ran)",
    )
    (tmp_path / "nhc.conf").write_text("\r\n".join(lines))
    status, output, errors = nodemend("import-nhc", tmp_path / "nhc.conf")
    assert (status, errors.count("\n")) == (1, 1)
    assert "line 3: not converted" in errors
    assert not (tmp_path / "ran").exists()
    (tmp_path / "c.yml").write_text(output)
    both = ("--config", tmp_path / "c.yml", "--only", "file_test-1", "--only", "file_test-2")
    assert [nodemend("check", *both, "--host", name)[0] for name in ("gpu03", "gpu05")] == [2, 0]


def test_classify_log_gives_one_verdict_per_line(tmp_path):
    lines = b"[ 9.1] EDAC MC0: 1 UE on DIMM 2\r\n\n\xff\x1b[2J" + b"x" * 100_000 + b"\ncdu: pump dry"
    (tmp_path / "c.yml").write_text("checks: {kernel_log: {rules: [{match: pump dry, verdict: rate}]}}")
    _, output, _ = nodemend("classify-log", "--json", "--config", tmp_path / "c.yml", input=lines)
    assert [line["verdict"] for line in json.loads(output)] == ["gate", "ok", "ok", "rate"]
    assert "\x1b" not in nodemend("classify-log", input=lines)[1]
    assert json.loads(nodemend("classify-log", "--json")[1]) == []


def test_the_modules_work_with_no_agent_and_in_check_mode(tmp_path):
    with SimulatedBmc(tmp_path / "bmc") as bmc:
        bmc.set("Fan 1", 1200)
        checks = {"gone": {"kind": "mount", "path": "/no/such"}}
        expectations = [
            "not health.healthy and health.faults[0].facts.problem == 'missing' and health.hardware.threads > 0",
            "bmc.health == 'warning' and bmc.power == 'on' and bmc.sensors[1].value == 1200",
            "bmc.events[0].name == 'Fan 1'",
        ]
        tasks = [
            {"nodemend_health_info": {"checks": checks, "only": ["gone"]}, "register": "health"},
            {"nodemend.hpc.ipmi_info": bmc.login(), "register": "bmc"},
            {"assert": {"that": expectations}},
        ]
        (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
        argv = [BIN / "ansible-playbook", "-i", "/dev/null", "--check", "-v", tmp_path / "play.yml"]
        done = subprocess.run(argv, cwd=CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert bmc.password not in done.stdout
