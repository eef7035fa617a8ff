"""No text that a user chooses gates a node. Each rule is tried with names made from its own pattern."""

import json
import os
import re
import string
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.checks import log_sources
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.log_rules import JOURNAL, KERNEL, Classifier, SiteRule

from tests.checking import check, host, write_script

DATA = Path(__file__).with_name("data")
GATING = ("gate", "rate")
FORMATS = (DATA / "user-text.txt").read_text().splitlines()[1:]
REAL = [line[5:] for line in (DATA / "kernel-messages.tsv").read_text().splitlines() if line.startswith(GATING)]
UNKNOWN_FORMATS = ["NAME did something odd", "NAME: something odd", "NAME, pid 4410, is odd", "NAME:4410 is odd"]
"""A driver from outside the kernel's tree may put anything after a name."""


def shortest(pattern):
    """Texts that a pattern fits: each of its alternatives, as short as it can be."""

    def texts(items):
        found = [""]
        for kind, value in items:
            match kind.name:
                case "LITERAL":
                    more = [chr(value)]
                case "BRANCH":
                    more = [text for branch in value[1] for text in texts(branch)]
                case "SUBPATTERN" | "ASSERT":
                    more = texts(value[-1])
                case "MAX_REPEAT":
                    more = [text * value[0] for text in texts(value[2])] if value[0] else ["", *texts(value[2])[:1]]
                case "AT":
                    more = [""]
                case _:
                    fits = re._compiler.compile(re._parser.SubPattern(items.state, [(kind, value)])).match
                    more = [next(filter(fits, "1a" + string.printable))]
            found = [start + end for start in found for end in more]
        return found

    return [text for text in texts(re._parser.parse(pattern)) if re.match(pattern, text)]


def own_texts(table):
    found = {pattern: shortest(pattern) for verdict, _, pattern in table.rules if verdict in GATING}
    assert all(found.values())
    return sorted({text for texts in found.values() for text in texts})


TEXTS = own_texts(KERNEL) + REAL
NAMES = sorted({text[start:end] for text in TEXTS for start in (0, 6) for end in range(start + 1, start + 16)})


@pytest.mark.parametrize("form", FORMATS + UNKNOWN_FORMATS)
def test_no_name_made_from_a_rule_gates_a_node(form):
    classify = Classifier()
    lines = [form.replace("NAME", name) for name in NAMES] if "NAME" in form else []
    lines += [form.replace("TEXT", text) for text in TEXTS] if "TEXT" in form else []
    # A long text pushes the kernel's own words past the end of its record.
    lines += [form.replace("TEXT", text.ljust(1000, "/"))[:990] for text in TEXTS] if "TEXT" in form else []
    assert [line for line in lines if classify(line).verdict in GATING] == []


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("rule", ["pump dry", "^pump dry", r"pump\b"])
def test_nor_does_a_name_made_from_a_sites_rule(form, rule):
    classify = Classifier(KERNEL, [SiteRule(re.compile(rule), "gate")])
    for name in ("pump dry", r"\xff\xff\xff pump dry", "the pump dry!"):
        assert classify(form.replace("NAME", name).replace("TEXT", name)).verdict != "gate"


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        ("pump dry", "cdu: pump dry"),
        ("blocked for more than", "INFO: task a:1 blocked for more than 120 seconds."),
        (r"Xid .*: 31\b", "NVRM: Xid (PCI:0000:3b:00): 31, pid=4410, name=a, MMU Fault"),
        ("page allocation failure", "a: page allocation failure: order:9"),
    ],
)
def test_a_sites_rule_still_sees_the_kernels_own_words(rule, line):
    assert Classifier(KERNEL, [SiteRule(re.compile(rule), "gate")])(line).verdict == "gate"


@pytest.mark.parametrize("form", [form for form in FORMATS if "TEXT" in form])
def test_a_line_break_in_a_name_starts_no_message_in_a_file(tmp_path, form):
    (log := tmp_path / "kern.log").touch()
    reader, node = check("kernel_log", path=str(log), repeats=1), host()
    reader.run(node)
    with log.open("a") as file:
        for second, text in enumerate(TEXTS):
            for line in form.replace("TEXT", f"{text}\n{text}\n").split("\n"):
                file.write(f"Mar  3 04:05:06 n17 kernel: [{second}.500000] {line}\n")
    assert reader.run(node).message == "nothing of concern"


def test_what_journald_forwards_to_the_kernels_ring_is_not_the_kernels_word():
    reader, writer = os.pipe2(os.O_DIRECT)
    ring = log_sources.KernelRing(f"/proc/self/fd/{reader}")
    os.write(writer, f"11,1,5,-;{REAL[0]}[4410]: hello\n".encode())
    os.write(writer, f"3,2,5,-;{REAL[0]}\n".encode())
    lines, _ = ring.read(f"{processes.boot_id()}/0")
    ring.close()
    os.close(reader)
    os.close(writer)
    assert [line.message for line in lines] == [REAL[0]]


def test_nothing_that_roots_programs_log_for_a_user_gates_a_node(tmp_path, monkeypatch):
    classify = Classifier(JOURNAL, [SiteRule(re.compile("pump dry"), "gate")])
    write_script(tmp_path / "journalctl", f"cat {tmp_path}/said")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for text in [*own_texts(JOURNAL), "cdu: pump dry"]:
        program, _, message = text.partition(": ")
        entries = [
            {"SYSLOG_IDENTIFIER": text, "MESSAGE": "FAILED SU (to root) alice on none"},
            {"SYSLOG_IDENTIFIER": program, "MESSAGE": message, "_EXE": "/usr/bin/su"},
            {"SYSLOG_IDENTIFIER": program, "MESSAGE": message, "SYSLOG_FACILITY": "10"},
            {"SYSLOG_IDENTIFIER": "sudo", "MESSAGE": f"alice : user NOT in sudoers ; COMMAND={text}"},
            {"SYSLOG_IDENTIFIER": "sshd", "MESSAGE": f"error: too many attempts for invalid user {text} from ::1"},
            {"SYSLOG_IDENTIFIER": "systemd-coredump", "MESSAGE": f"Process 4410 ({text}) of user 1000 dumped core."},
            {"SYSLOG_IDENTIFIER": "systemd", "MESSAGE": f"home-alice-x.mount: Failed to unmount /home/alice/{text}"},
            {"SYSLOG_IDENTIFIER": "automount", "MESSAGE": f'key "{text}" not found in map source(s).'},
            {"SYSLOG_IDENTIFIER": program, "MESSAGE": message},
        ]
        said = (json.dumps({"__CURSOR": "next", "__REALTIME_TIMESTAMP": "0", **entry}) for entry in entries)
        (tmp_path / "said").write_text("\n".join(said))
        lines, _ = log_sources.read_journal("last", "warning", 60, host())
        assert [classify(line.message).verdict in GATING for line in lines] == [False] * 8 + [True], text
