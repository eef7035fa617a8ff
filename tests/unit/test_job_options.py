import argparse
import datetime

import pytest
from ansible_collections.nodemend.hpc.files.cli import job_options, spellings
from ansible_collections.nodemend.hpc.files.cli.job_script import SlurmOptions, parse_script, script_spec
from ansible_collections.nodemend.hpc.files.common.slurm.options import SBATCH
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
        ("-J run#2", {"name": "run"}),
        ("-J 'run#2' --mem=10mb#c", {"name": "run#2", "memory": 10 << 20}),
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
        ("--licenses=tool:1", "--licenses is not supported: the queue counts no licences"),
        ("\u2013time=5", r"\\u2013time"),
        ("--kill-on-invalid-dep=no", "always cancelled"),
        ("-C a*2", "no counts"),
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


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-t 0:30", {"time_limit": 60}),
        ("-t 30s", {"time_limit": 30}),
        ("--signal=USR1@60", {"warn_steps_only": True}),
        ("-w n[1-3]", {"nodes": 3, "nodelist": "n[1-3]"}),
        ("-w n[1-3] -N1", {"nodes": 1}),
        ("-N2 --sockets-per-node=2 --cores-per-socket=3", {"tasks": 12}),
        ("-N2 -n1", {"nodes": 1}),
        ("-N2-4 -n 12", {"nodes": 2, "max_nodes": 4, "spread": True}),
        ("-n 8 --gpus-per-task=1", {"gpus_per_task": 1, "spread": True}),
        ("--gres=gpu:2 --ntasks-per-gpu=3", {"tasks_per_node": 6, "gpus": 2}),
        ("-C a|b&c", {"label_choices": [["a", "c"], ["b", "c"]], "same_choice": False}),
        ("-C [a|b]", {"label_choices": [["a"], ["b"]], "same_choice": True}),
        ("-C a -C b", {"labels": ["b"]}),
        ("-p a,b", {"queues": ["a", "b"]}),
        (
            "-d afterok:28_1,singleton",
            {"dependencies": [{"condition": "afterok", "job": 28, "task": 1}], "singleton": True},
        ),
        ("--mail-type=BEGIN --mail-type=TIME_LIMIT_80", {"mail": ["begin", "time_limit_80"]}),
        ("--exclusive=user -i in -e none", {"exclusive_user": True, "stdin": "in", "error": "/dev/null"}),
        ("--tasks 2 --name own --retries=1", {"tasks": 2, "name": "own", "retries": 1}),
    ],
)
def test_a_line_has_slurms_meaning(line, expected):
    spec = spec_of(f"#SBATCH {line}")
    assert {name: spec[name] for name in expected} == expected


def test_the_same_options_on_the_command_line_keep_ours():
    spec = spec_of("#SBATCH -w n[1-3] --signal=USR1@9", "-w n[1-2] --signal USR1@60 -t 0:30")
    assert (spec["nodes"], spec["nodelist"], spec["time_limit"], "warn_steps_only" in spec) == (1, "n[1-2]", 30, False)


@pytest.mark.parametrize(
    "option",
    [each for each in SBATCH.values() if each.fate == "works" and each.name != "kill-on-invalid-dep"],
    ids=lambda o: o.name,
)
def test_every_option_that_works_is_taken(tmp_path, option):
    (nodes := tmp_path / "nodes").write_text("n1\n")
    samples = {"begin": "noon", "deadline": "noon", "gres": "gpu", "mail-type": "ALL", "open-mode": "append"}
    samples |= {
        "distribution": "block",
        "hint": "nomultithread",
        "gpu-bind": "none",
        "tres-bind": "gres/gpu:none",
        "tres-per-task": "cpu=1",
    }
    lines, value = SlurmOptions(), {**samples, "nodefile": nodes}.get(option.name, 1)
    blank = vars(lines.options).copy()
    assert lines.read([f"--{option.name}" + f"={value}" * (option.takes == "=")], "here") == []
    changed = {**vars(lines.options), "echoed": {}} != {**blank, "echoed": {}}
    variables = job_options.to_spec(lines.options, {})["slurm_variables"] if not changed else {}
    assert changed or variables.keys() & {"SLURM_DISTRIBUTION", "SLURM_TRES_BIND"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now+90", "2027-03-05 12:01:30"),
        ("now+1hour", "2027-03-05 13:00:00"),
        ("16:00", "2027-03-05 16:00:00"),
        ("8:30AM", "2027-03-06 08:30:00"),
        ("midnight", "2027-03-06 00:00:00"),
        ("tomorrow", "2027-03-06 00:00:00"),
        ("teatime", "2027-03-05 16:00:00"),
        ("2027-04-01T06:07", "2027-04-01 06:07:00"),
        ("01/02", "2028-01-02 00:00:00"),
        ("040127", "2027-04-01 00:00:00"),
        ("04/01/27-8pm", "2027-04-01 20:00:00"),
    ],
)
def test_start_times_mean_what_they_do_in_slurm(monkeypatch, text, expected):
    monkeypatch.setattr("time.time", datetime.datetime(2027, 3, 5, 12).timestamp)
    assert str(datetime.datetime.fromtimestamp(spellings.start_time(text))) == expected


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("srun -n 2 --pty bash", "line 3: srun will fail: --pty is not supported"),
        ("if x; then time srun -n $N \\\n --bcast ./a; fi", "line 3: srun will fail: --bcast is not"),
        ("a=$(srun --gres=mps:1 ./a)", "the one generic resource"),
        ("srun --nonsense ./a", "there is no option '--nonsense'"),
        ("scancel -u $USER", "scancel will fail"),
        ("scancel -b -s USR1 $SLURM_JOB_ID 17_3", None),
        ("squeue -j 1", "line 3: squeue will fail"),
        ("scontrol update JobId=1", "scontrol will fail"),
        ("# srun --pty bash\necho use srun --pty\nsrun -l $MORE ./a --pty; srun -n$N -c $(nproc) ./a", None),
        ("scontrol show hostnames $A; scontrol -d show job; scontrol requeue 1", None),
    ],
)
def test_a_call_that_will_fail_is_named_at_once(code, said):
    notes = parse_script(f"#!/bin/sh\n#SBATCH -n2\n{code}\n".encode(), "job.sh").notes
    assert [said in note for note in notes] == [True] * bool(said), notes


def test_variables_of_sbatch_lie_between_the_lines_and_the_command_line_and_surprises_are_named():
    parser = argparse.ArgumentParser()
    job_options.add_job_options(parser)
    script = parse_script(
        b"#!/bin/sh\n#SBATCH -p line -t 1 -J line\necho $SLURM_CPUS_PER_TASK ${SLURM_NTASKS:-1}", "job.sh"
    )
    environment = {"SBATCH_PARTITION": "variable", "SBATCH_TIMELIMIT": "2"}
    spec, _, notes = script_spec(script, "job.sh", parser.parse_args(["-t3"]), environment)
    assert (spec["name"], spec["queue"], spec["time_limit"]) == ("line", "variable", 180)
    assert notes == ["as in Slurm, SLURM_CPUS_PER_TASK is not set, since no option gives it"]


@pytest.mark.parametrize(
    ("line", "said"), [("-J a#b", "the # after 'a' starts a comment"), ("-N3 -n2", "2 nodes and not 3")]
)
def test_what_slurm_makes_less_of_is_named(line, said):
    script = parse_script(f"#!/bin/sh\n#SBATCH {line}\ntrue".encode(), "job.sh")
    (note,) = script_spec(script, "job.sh", SlurmOptions().options, {})[2]
    assert said in note
