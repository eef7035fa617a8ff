"""Jobs through the command, a real server and real agents."""

import os
import shutil
import subprocess

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.integration.loopback import BIN
from tests.waiting import wait_for


def test_a_command_runs_in_the_current_directory_with_the_submitters_environment(loopback):
    script = 'pwd; echo "$COLOUR $NODEMEND_JOB_ID"; echo trouble > /dev/stderr; umask'
    before = os.umask(0o027)
    try:
        number = int(loopback.nodemend("submit", "--wait", "--", "sh", "-c", script, env={"COLOUR": "grün"}).stdout)
    finally:
        os.umask(before)
    assert loopback.nodemend("logs", number).stdout == f"{loopback.work}\ngrün {number}\ntrouble\n0027\n"
    job = loopback.query("job", number)
    assert (job["state"], job["exit_code"], job["attempts"], job["checkpoints"]) == ("completed", 0, 1, [])
    assert number in [job["id"] for job in loopback.query("jobs", "--all")]
    assert number not in [job["id"] for job in loopback.query("jobs")]


def test_a_supervisor_takes_further_short_jobs_keeps_nothing_of_them_and_then_goes(loopback):
    # Each command reports what it inherited. The shell's own descriptors and signals change while it forks.
    script = "sleep 0.05; echo $PPID; ls /proc/$PPID/fd | wc -l; ls /proc/self/fd; exec grep Sig[BI] /proc/self/status"
    first = int(
        loopback.nodemend("submit", "--wait", "--nodelist=n1", "--array=1-20%1", "--", "sh", "-c", script).stdout
    )
    seen = [loopback.output(first + n).split() for n in range(20)]
    supervisors = {int(words[0]) for words in seen}
    assert len(supervisors) < 20
    assert [words[2:] for words in seen] == [seen[0][2:]] * 20
    assert max(int(words[1]) for words in seen) <= int(seen[0][1]) + 2
    wait_for(lambda: supervisors.isdisjoint(each.pid for each in loopback.forks_of("n1")))


@pytest.mark.parametrize(
    ("command", "status", "reason"),
    [
        (["sh", "-c", "exit 7"], 7, "status 7"),
        (["sh", "-c", "kill -KILL $$"], 137, "SIGKILL"),
        (["no-such"], 127, "127"),
    ],
)
def test_wait_exits_with_the_jobs_status(loopback, command, status, reason):
    done = loopback.nodemend("submit", "--wait", "--", *command, check=False)
    assert done.returncode == status
    assert reason in done.stderr


def test_arguments_reach_the_job_untouched(loopback):
    words = ["$(id)", "{{ 7*7 }}", "--", "a b", "\udcff", ""]
    number = int(loopback.nodemend("submit", "--wait", "--", "printf", "[%s]", *words).stdout)
    logs = subprocess.check_output([BIN / "nodemend", "logs", str(number)], env=loopback.environment)
    assert logs == b"[$(id)][{{ 7*7 }}][--][a b][\xff][]"


def test_what_a_job_leaves_is_removed_however_it_detached(loopback):
    number = loopback.submit("""
        (setsid env -i sh -c 'trap "" TERM; echo $$ > daemon.pid; exec sleep 600' >/dev/null 2>&1 &)
        mkdir -p "$TMPDIR/a/b"; chmod 0 "$TMPDIR/a"; echo $TMPDIR
        until [ -s daemon.pid ]; do sleep 0.01; done
    """)
    loopback.wait_for_job(number)
    daemon = processes.read(int((loopback.work / "daemon.pid").read_text()))
    assert daemon is None or daemon.dead
    assert not os.path.exists(loopback.output(number).strip())
    assert [event["kind"] for event in loopback.events(job=number)] == ["cleaned"]


def test_a_warning_comes_before_the_time_limit(loopback):
    script = "trap 'echo warned' USR1; while :; do sleep 0.05; done"
    done = loopback.nodemend("submit", "-W", "-t", "4s", "--signal", "B:USR1@1", "--", "sh", "-c", script, check=False)
    assert done.returncode == 124
    assert loopback.output(int(done.stdout)).startswith("warned\n")


def test_an_operator_changes_the_limit_of_a_running_job(loopback):
    number = loopback.submit("echo up; sleep 600", time_limit=600)
    loopback.wait_for_output(number, "up")
    loopback.nodemend("extend", number, "--time", "1s")
    assert "limit of 1s" in loopback.wait_for_job(number, "timeout")["reason"]


def test_cancel_lets_the_job_say_its_last_words(loopback):
    number = loopback.submit("trap 'echo bye; exit 3' TERM; echo up; sleep 600 & wait")
    loopback.wait_for_output(number, "up")
    loopback.nodemend("cancel", number)
    loopback.wait_for_job(number, "cancelled")
    assert loopback.output(number) == "up\nbye\n"


def test_retries_count_the_jobs_own_failures(loopback):
    job = loopback.wait_for_job(loopback.submit("exit 4", retries=1), "failed")
    assert (job["attempts"], job["exit_code"]) == (2, 4)


def test_a_missing_directory_fails_the_job_by_name(loopback):
    job = loopback.wait_for_job(loopback.submit("true", directory="/no/such/place"), "failed")
    assert "/no/such/place" in job["reason"]
    assert job["attempts"] == 0


def test_a_slurm_script_saved_on_windows_runs_as_an_array(loopback):
    lines = [
        "\ufeff#!/bin/bash",
        "#SBATCH -J sweep --account=physics",
        "#SBATCH --array=3-5%1",
        "#SBATCH -o %x-%a.out # per task",
        'echo "$SLURM_ARRAY_TASK_ID $1"',
    ]
    (loopback.work / "sweep.sh").write_text("\r\n".join(lines) + "\r\n")
    done = loopback.nodemend("submit", "--wait", "sweep.sh", "--flag")
    assert "line 2: --account has no effect" in done.stderr
    for index in (3, 4, 5):
        assert (loopback.work / f"sweep-{index}.out").read_text() == f"{index} --flag\n"
    tasks = [loopback.job(f"{int(done.stdout)}_{index}") for index in (3, 4, 5)]
    assert tasks[0]["ended"] <= tasks[1]["started"] <= tasks[1]["ended"] <= tasks[2]["started"]
    assert loopback.nodemend("logs", f"{int(done.stdout)}_4").stdout == "4 --flag\n"


def test_dependencies_hold_release_and_cancel(loopback):
    first = loopback.submit("until [ -e go ]; do sleep 0.02; done", array=[1, 2])
    after = {
        when: loopback.submit("true", dependencies=[{"condition": when, "job": first}])
        for when in ("afterok", "afternotok")
    }
    assert loopback.job(after["afterok"])["reason"] == f"waiting for job {first} (afterok)"
    (loopback.work / "go").touch()
    assert loopback.wait_for_job(after["afterok"])["started"] >= loopback.job(first + 1)["ended"]
    assert "can never be met" in loopback.wait_for_job(after["afternotok"], "cancelled")["reason"]


def test_a_pending_job_says_why_and_priority_goes_first(loopback):
    loopback.nodemend("drain", "n[1-2]", "--reason", "new memory")
    try:
        low, high = (loopback.submit("true", priority=priority, exclusive=True, nodelist="n1") for priority in (0, 5))
        assert "0 of the 1 that suit it can take jobs" in loopback.job(low)["reason"]
        assert [(node["state"], node["reason"]) for node in loopback.query("nodes")] == [("drained", "new memory")] * 2
    finally:
        loopback.nodemend("resume", "n1", "n2")
    assert loopback.wait_for_job(low)["started"] >= loopback.job(high)["ended"]


def test_tasks_are_spread_over_as_few_nodes_as_hold_them(loopback):
    done = loopback.nodemend("submit", "-W", "-n", "7", "--", "sh", "-c", "echo $SLURM_NNODES $SLURM_TASKS_PER_NODE")
    assert loopback.output(int(done.stdout)) == "2 4,3\n"


def test_large_output_arrives_whole_and_can_be_followed(loopback):
    number = loopback.submit("seq 1000000; sleep 0.3; echo end")
    lines = loopback.nodemend("logs", "--follow", number).stdout.split("\n")
    assert lines == [*map(str, range(1, 1000001)), "end", ""]


def test_a_sick_node_takes_no_jobs_and_returns_by_itself(loopback):
    check = loopback.write_check("n2", "fan", r"printf 'fan \033[31mstopped'; exit 2")
    try:
        assert "fan" in loopback.wait_for_node("n2", "gated")["reason"]
        assert "\033" not in loopback.nodemend("nodes").stdout
        numbers = [loopback.submit("sleep 0.1") for _ in range(8)]
        assert {node for number in numbers for node in loopback.wait_for_job(number)["nodes"]} == {"n1"}
    finally:
        check.unlink()
    loopback.wait_for_node("n2", "ready")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("submit --nodes 3 -- true", "could never start"),
        ("submit --mem 900T -- true", "900 TiB of memory"),
        ("submit --label gpu -- true", "label gpu"),
        ("submit --nodelist n9 -- true", "no node n9"),
        ("submit --queue long -- true", "no queue 'long'"),
        ("submit --time soon -- true", "'soon' is not a time"),
        ("submit --array 1-999999999 -- true", "at most 100000"),
        ("submit --tmie 5 -- true", "--tmie"),
        ("submit hostname", "put -- before it"),
        ("submit /bin/true", "is a program"),
        ("job 999999", "no job 999999"),
        ("drain n1,n9 --reason x", "no node n9"),
        ("drain n[1-99999999999] --reason x", "more than 100000"),
        ("fence n1", "still reporting"),
        ("ndoes", "did you mean 'nodes'"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(loopback, arguments, cause):
    before = loopback.api.get("/v1/jobs", all=True, limit=1)
    done = loopback.nodemend(*arguments.split(), check=False)
    assert done.returncode
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert cause in done.stderr
    assert loopback.api.get("/v1/jobs", all=True, limit=1) == before
    assert loopback.node("n1")["state"] == "ready"


def test_bash_completes_commands_options_and_nodes(loopback):
    def complete(*words):
        script = 'source <(nodemend completion bash); COMP_WORDS=(nodemend "$@"); COMP_CWORD=$#; _nodemend'
        environment = {**loopback.environment, "PATH": f"{BIN}:{os.environ['PATH']}"}
        argv = ["bash", "-c", script + "; echo ${COMPREPLY[@]}", "-", *words]
        return subprocess.check_output(argv, env=environment, text=True).split()

    assert complete("sub") == ["submit"]
    assert complete("submit", "--node") == ["--nodelist", "--nodes"]
    assert complete("drain", "") == ["n1", "n2"]


def test_a_node_whose_scratch_directory_was_purged_goes_on(loopback):
    wait_for(lambda: not loopback.node("n2")["jobs"], "n2 to be idle")
    shutil.rmtree(loopback.root / "n2" / "scratch")
    loopback.wait_for_job(loopback.submit("touch $TMPDIR/file", nodelist="n2"))


def test_nothing_stays_on_the_nodes(loopback):
    loopback.wait_for_job(loopback.submit("touch $TMPDIR/file"))
    places = ("n?/scratch/[0-9]*", "n?/state/attempts/*")
    wait_for(lambda: not [path for place in places for path in loopback.root.glob(place)], "the nodes to be clean")
