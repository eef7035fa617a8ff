"""Slurm's commands inside a job on two real agents. The lab compares them with Slurm's own."""

import pytest

from tests.waiting import wait_for

AWAIT = 'await() { for i in $(seq 600); do [ -e "$1" ] && return; sleep 0.05; done; exit 99; }'


def submit(loopback, lines, script, *options):
    (loopback.work / "job.sh").write_text(f"#!/bin/bash -l\n#SBATCH {lines}\n{AWAIT}\n{script}\n")
    return int(loopback.nodemend("submit", *options, "job.sh").stdout)


def output(loopback, number, state="completed"):
    loopback.wait_for_job(number, state)
    lines = (loopback.work / f"slurm-{number}.out").read_text().splitlines()
    return [line for line in lines if not line.startswith("srun: ")]


def test_a_login_shell_finds_the_commands_and_a_job_submits_requeues_and_cancels(loopback):
    script = """[ "$SLURM_RESTART_COUNT" ] || { echo lost; scontrol requeue $SLURM_JOB_ID; exit 0; }
        scontrol show hostnames | wc -l
        scancel $(sbatch --parsable --begin=tomorrow --wrap true)
        COLOUR=red sbatch -Q --wait -o logs/inner --wrap 'echo $COLOUR $SLURM_NNODES; exit 9'
        echo $? $(cat logs/inner)"""
    number = submit(loopback, "-N2", script)
    assert output(loopback, number) == ["2", "9 red 1"]
    assert loopback.job(number + 1)["state"] == "cancelled"


@pytest.mark.parametrize(
    ("line", "options", "heard"),
    [("--signal=USR1@58", [], ["task"] * 2), ("-J own", ["--signal=USR1@58"], ["script", "task", "task"])],
)
def test_a_lines_warning_is_for_the_tasks_and_the_commands_for_all(loopback, line, options, heard):
    script = """trap 'echo script' USR1
        srun bash -c 'trap "echo task" USR1; sleep 30 & touch up-$SLURM_JOB_ID-$SLURM_PROCID; wait; sleep 0.5' &
        wait; wait"""
    # The limit is near only once the operator has shortened it, so the tasks are sure to be up.
    number = submit(loopback, f"-N2 -t 10 {line}", script, *options)
    wait_for(lambda: len(list(loopback.work.glob(f"up-{number}-*"))) == 2)
    loopback.api.post(f"/v1/jobs/{number}/time-limit", {"seconds": 58})
    assert sorted(line for line in output(loopback, number) if "User defined" not in line) == heard


@pytest.mark.parametrize("signal", ["TERM", "KILL"])
def test_the_tasks_on_all_nodes_end_with_their_srun(loopback, signal):
    script = f"""srun bash -c 'sleep 600 & echo $! > $$; mv $$ {signal}-$SLURM_PROCID; wait' &
        await {signal}-0; await {signal}-1
        kill -{signal} $!; wait $! 2> /dev/null; echo $?
        for pid in $(cat {signal}-?); do timeout 20 tail --pid=$pid -s 0.05 -f /dev/null || echo alive; done"""
    assert output(loopback, submit(loopback, "-N2", script)) == ["137"]


def test_a_trap_can_submit_at_the_time_limit_and_tasks_keep_the_scripts_tmpdir(make_loopback):
    cluster = make_loopback(agent={"kill_grace": 60})
    script = """trap 'sbatch -Q --wrap true; echo $?; exit' TERM
        TMPDIR=/var/tmp srun printenv TMPDIR; touch up; sleep 600 & wait"""
    number = submit(cluster, "-N2 -t 10", script)
    wait_for((cluster.work / "up").exists)
    cluster.api.post(f"/v1/jobs/{number}/time-limit", {"seconds": 0.1})
    assert [line for line in output(cluster, number, "timeout") if line != "Terminated"] == ["/var/tmp"] * 2 + ["0"]
    cluster.wait_for_job(number + 1)


def test_a_traced_script_shows_only_its_own_lines(loopback):
    (loopback.work / "traced.sh").write_text("#!/bin/bash -eux\n#SBATCH -n1\ntrue\n")
    assert output(loopback, int(loopback.nodemend("submit", "traced.sh").stdout)) == ["+ true"]


def test_a_failing_task_ends_the_others_only_if_that_is_asked(loopback):
    script = """srun bash -c '[ $SLURM_PROCID = 0 ] && exit 7; sleep 0.5; echo spared'; echo $?
        srun -K bash -c '[ $SLURM_PROCID = 0 ] && exit 7; exec sleep 600'; echo $?"""
    assert output(loopback, submit(loopback, "-N2", script)) == ["spared", "7", "143"]
