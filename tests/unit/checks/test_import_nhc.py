import argparse
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.cli.commands import import_nhc
from ansible_collections.nodemend.hpc.files.cli.nhc.conversion import convert
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.log_rules import KERNEL, Classifier
from ansible_collections.nodemend.hpc.plugins.module_utils.processes import Process

from tests.checking import check, host, look

SAMPLE = Path(__file__).with_name("data") / "nhc.conf"
IF_MOUNTED = {"kind": "disk", "writable": False, "only_if_mounted": True}


def only(text):
    *_, line = convert(text)
    assert not line.problem, line.problem
    (settings,) = line.checks.values()
    return settings


def test_every_line_of_the_sample_is_converted_and_dropped_actions_are_named():
    lines = convert(SAMPLE.read_text())
    assert [line.text for line in lines if line.problem] == []
    assert [line.number for line in lines if any("action" in note for note in line.notes)] == [5, 20, 21]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("* || check_fs_free /tmp 2048", {**IF_MOUNTED, "path": "/tmp", "min_free": "2048K"}),
        ("* || check_fs_ifree / 2k", {**IF_MOUNTED, "path": "/", "min_free_inodes": 2000}),
        ("* || check_fs_size /a '' 4gB", {**IF_MOUNTED, "path": "/a", "max_size": "4gB"}),
        (
            "!{n[1-3]} || check_fs_mount_ro /opt '' nfs # tools",
            {"kind": "mount", "path": "/opt", "type": ["nfs"], "writable": False, "hosts": "!{n[1-3]}"},
        ),
        (
            "*||check_hw_physmem 1100 1800 10%",
            {"kind": "hardware", "min_memory": "1000K", "max_memory": "2000K"},
        ),
        (
            "* || check_hw_mem 3m 3m 1m",
            {"kind": "hardware", "min_memory_with_swap": "2048K", "max_memory_with_swap": "4096K"},
        ),
        (
            "* || check_ps_loadavg '' $((HW_CORES * 3 / 2))",
            {"kind": "cpu", "max_load_5m": "1.5/core", "excuse_jobs": False},
        ),
        (
            "* || check_ps_service -0 -s -d cupsd cups",
            {"kind": "process", "program": "*cupsd", "max_count": 0, "gate": False},
        ),
        ("* || check_file_test -! -e /etc/nologin", {"kind": "file", "path": "/etc/nologin", "absent": True}),
        (
            "* || export A='x y' N=4\n* || B=$A\n* || check_cmd_output -m '/a||b#/' -r $((N+1)) echo $B \"$B\" \\$B",
            {
                "kind": "command",
                "command": ["echo", "x", "y", "x y", "$B"],
                "status": 5,
                "output": ["/a||b#/"],
                "timeout": 5,
            },
        ),
        (
            "g* || D=/x\ng* || check_file_test -d ${D}/y",
            {"kind": "file", "path": "/x/y", "type": "directory", "hosts": "g*"},
        ),
    ],
)
def test_a_line_keeps_its_meaning(text, settings):
    assert only(text) == settings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("check_fs_free / 3%", "TARGET || CHECK"),
        ("* || check_site_quota", "check_site_quota has no counterpart"),
        ("* || check_ps_unauth_users kill", "orphans"),
        ("* || check_fs_free / $(cat limit)", "the shell's ("),
        ('* || check_fs_free / "`cat limit`"', "the shell's `"),
        ("* || check_fs_free / 3% && reboot", "the shell's &"),
        ("* || check_fs_free / ${X:-3%}", "the shell's $"),
        ("* || check_fs_free / $X", "$X is not set"),
        ("* || X=1\ng* || X=2\n* || check_fs_free / $X", "differs from host to host"),
        ("* || X=1\n* || X=$(id)\n* || check_fs_free / $X", "comes from outside"),
        ("* || check_fs_free / lots", "'lots' is not a size"),
        ("* || check_fs_free /", "takes 2 arguments"),
        ("* || check_fs_free / $HW_CORES", "not a size"),
        ("* || check_ps_loadavg $((HW_CORES+4))", "neither a number nor a multiple"),
        ("* || check_ps_loadavg $((9**9**9))", "neither a number nor a multiple"),
        ("* || check_file_test -r '/etc/passwd", "never closed"),
        ("* || check_file_test -N /x", "-N has no counterpart"),
        ("* || check_file_test -r /dev/nvidia*", "wildcard"),
        ("@(a|b)* || check_fs_free / 3%", "extended glob"),
    ],
)
def test_a_line_that_cannot_be_converted_says_why(text, cause):
    *_, line = convert(text)
    assert cause in line.problem
    assert not line.checks


def test_what_dmesg_must_not_show_becomes_a_rule_of_the_kernel_log():
    settings = only("* || check_cmd_dmesg -t 9 -m '!/pump (dry|failed)/' -m '!*fan [0-9]: ?top*' -m '!/^\\[.*\\] cdu/'")
    classify = Classifier(KERNEL, check(settings.pop("kind"), **settings).rules)
    lines = [
        "x: pump dry",
        "a fan 3: stop now",
        "cdu: leak",
        "pump dry[7]: segfault at 0",
        "Kernel panic - not syncing",
    ]
    assert [classify(line).verdict for line in lines] == ["gate"] * 3 + ["ok"] * 2
    assert only("* || check_cmd_dmesg -m /mlx5/")["output"] == ["/mlx5/"]


def test_a_value_from_outside_stops_only_the_lines_that_use_it():
    lines = convert(
        '* || HOSTNAME="$HOSTNAME_S"\n* || export PATH=$PATH:/opt\n* || D=$HOME\n* || check_file_test -d $D'
    )
    assert [bool(line.problem) for line in lines] == [False, False, False, True]
    assert "left out" in lines[0].notes[0]


@pytest.mark.parametrize("text", ["", "# nothing\n\n"])
def test_an_empty_file_is_named(tmp_path, capsys, text):
    (tmp_path / "nhc.conf").write_text(text)
    assert import_nhc.run(argparse.Namespace(file=str(tmp_path / "nhc.conf"))) == 1
    assert "has no checks to convert" in capsys.readouterr().err


@pytest.mark.parametrize(("line", "passes"), [("service auditd", 0), ("daemon auditd", 0), ("service kauditd", 1)])
def test_a_kernel_thread_does_not_pass_for_a_daemon_whose_name_is_part_of_its_own(line, passes):
    settings, node = only(f"* || check_ps_{line}"), host()
    node.processes = lambda: [Process(30, 1, 2, "S", "kauditd", 0, 0, 1, 0, 0, kernel=True)]
    assert look(settings.pop("kind"), node, **settings)[0] == ("pass" if passes else "fail")
