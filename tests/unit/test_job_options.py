import argparse

import pytest
from ansible_collections.nodemend.hpc.files.cli import job_options, spellings
from ansible_collections.nodemend.hpc.files.cli.job_script import parse_script
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError


def spec_of(lines, command_line=""):
    parser = argparse.ArgumentParser()
    job_options.add_job_options(parser)
    script = parse_script(f"#!/bin/sh\n{lines}\ntrue\n".encode(), "job.sh")
    options = job_options.overlay(script.options, parser.parse_args(command_line.split()))
    return job_options.to_spec(options, {"A": "1", "B": "2", "NODEMEND_TOKEN": "secret"})


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("5", 300),
        ("5:30", 330),
        ("1:02:03", 3723),
        ("2-1", 176400),
        ("1-0:5", 86700),
        ("1-0:0:7", 86407),
        ("1h 30m", 5400),
        ("UNLIMITED", 0),
    ],
)
def test_times_mean_what_they_do_in_slurm(text, seconds):
    assert spellings.time_limit(text) == seconds


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-N2 -n 6 -c 4", {"nodes": 2, "tasks_per_node": 3, "cores_per_task": 4, "spread": False}),
        ("--ntasks=9 --ntasks-per-node=4", {"nodes": 3, "tasks": 9}),
        ("--ntasks 9", {"tasks": 9, "spread": True}),
        ("--mem=4000", {"memory": 4000 << 20}),
        ("--mem=2gb", {"memory": 2 << 30}),
        ("--gres=gpu:a100:2 -C ib", {"gpus": 2, "labels": ["ib", "a100"]}),
        ("--nodes=2-4 --gpus=4", {"nodes": 2, "gpus": 2}),
        ("--array=1,5-9:2%2", {"array": [1, 5, 7, 9], "array_limit": 2}),
        ('--job-name="my run" # a comment', {"name": "my run"}),
        ("-J run#2", {"name": "run#2"}),
        ("--signal=B:SIGUSR1@90", {"warning_signal": 10, "warning_time": 90, "warn_script_only": True}),
        ("--mail-type=END,FAIL --no-requeue", {"mail": ["end", "fail"], "requeue": False}),
        ("--export=A,C=3", {"environment": {"A": "1", "C": "3"}}),
        ("--export=B=5,ALL", {"environment": {"A": "1", "B": "5"}}),
    ],
)
def test_sbatch_lines(line, expected):
    spec = spec_of(f"#SBATCH {line}")
    assert {name: spec[name] for name in expected} == expected


def test_the_command_line_wins_over_the_script():
    spec = spec_of("#SBATCH --mem-per-cpu=1G -t 5\n#SBATCH -J kept", "--mem 3G --time 90s")
    assert (spec["memory"], spec["time_limit"], spec["name"]) == (3 << 30, 90, "kept")
    assert "memory_per_core" not in spec


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--begin=now+1hour", "'--begin"),
        ("\u2013time=5", r"\\u2013time"),
        ("-C a|b", "not supported"),
        ("-J 'open", "quotation"),
    ],
)
def test_an_unsupported_line_is_named(line, cause):
    with pytest.raises(NodemendError, match=f"job.sh, line 2: .*{cause}"):
        spec_of(f"#SBATCH {line}")


def test_a_line_without_effect_is_named():
    script = parse_script(b"#!/bin/sh\n #SBATCH -t 1\n##SBATCH -t 2\n#SBATCH --qos=low\ndate\n#SBATCH -t 3\n", "job.sh")
    assert [note.split()[2].strip(":") for note in script.notes] == ["2", "4", "6"]
    assert script.options.time is None
