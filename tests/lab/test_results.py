"""A checkpointed job's results on real hosts: many tasks at once, jobs that go on, and files outside the directory."""

import subprocess

from tests.lab.checkpoints.jobs import Job
from tests.waiting import wait_for

WAIT = "echo waiting; until test -e GATES/open; do sleep 0.1; done"


def test_fifty_tasks_on_three_nodes_each_add_the_same_line(lab, cluster):
    script = "echo done >> summary.txt; echo done >> old.txt; sleep 1"
    job = Job(cluster, "--checkpointable", "--array", "1-50", "--", "sh", "-c", script, before="echo head > old.txt")
    said = job.nodemend("wait", timeout=300).stderr
    assert said.endswith(f"so their lines were joined: {job.directory}/summary.txt\n")
    assert job.sh("cat summary.txt").split() == ["done"] * 50
    assert job.sh("cat old.txt").split() == ["head", *["done"] * 50]
    assert job.sh("ls -A | grep -E 'txt|nodemend'").split() == ["old.txt", "summary.txt"]
    tasks = [each for each in cluster.query("jobs", "--all") if each["array_job"] == int(job.id)]
    assert {node for task in tasks for node in task["nodes"]} == set(lab.nodes)
    cluster.nodemend("purge", *(task["id"] for task in tasks), user="alice")
    wait_for(lambda: not lab.ok("head", f"ls /srv/nodemend | grep -E '^(array-)?{job.id}-'"), "the journals to go")


def test_a_job_that_goes_on_undoes_what_came_back_from_after_its_checkpoint(cluster):
    later = "if test -e GATES/rename; then mv a b; echo late >> log; echo renamed; sleep 999; fi"
    script = f"echo early >> log; {WAIT}; {later}; echo end >> log"
    options = ("--checkpointable", "--output", "out-%j.out")
    job = Job(cluster, *options, "--", "sh", "-c", script, before="echo a > a; echo first > log")
    job.wait_for_output("waiting")
    job.checkpoint()
    job.open_gates("rename", "open")
    job.wait_for_output("renamed")
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.nodemend("fetch")
    assert job.sh(f"cat b log; rm {job.gates}/rename").split() == ["a", "first", "early", "late"]
    job.id = cluster.submit("--from-checkpoint", job.id)
    job.wait_for_end()
    assert job.sh("cat a log; test ! -e b").split() == ["a", "first", "early", "end"]
    assert job.output() == "waiting\n"


def test_a_job_that_is_lost_while_its_results_go_back_does_not_run_again(lab, cluster):
    script = f"echo line >> log; echo job | tee new > d/f; echo job > theirs; {WAIT}"
    before = "echo first > log; mkdir d; touch d/f"
    job = Job(cluster, "--checkpointable", "--", "sh", "-c", f"rm d/f; {script}; rm deleted-later", before=before)
    (node,) = job.wait_for_output("waiting")["nodes"]
    job.sh("echo mine > theirs")
    hold = f"touch {job.gates}/open; until test -e {job.gates}/release; do sleep 0.1; done"
    holder = lab.command("head", "flock", "d/.nodemend-lock", "sh", "-c", hold, user="alice", cwd=job.directory)
    with subprocess.Popen(holder):
        wait_for(lambda: lab.ok("head", f"test -e {job.gates}/open") and not job.show()["ended"], "the lock")
        wait_for(lambda: lab.ok(node, "ls -l /proc/$(pgrep -n -u alice)/fd | grep nodemend-lock"), "the delivery")
        lab.kill(node)
        job.open_gates("release")
    cluster.wait_for_node(node, "down")
    cluster.nodemend("fence", node)
    seen = job.wait_for_end()
    lab.start(node)
    assert (seen["attempts"], job.output()) == (2, "waiting\n")
    assert job.sh("cat log new d/f theirs; ls -A d").split() == ["first", "line", "job", "job", "mine", "f"]
    for command in ("wait", "job"):
        done = job.nodemend(command)
        assert f"theirs.job-{job.id}" in done.stdout + done.stderr
    cluster.wait_for_node(node, "ready")


def test_a_restore_takes_logs_that_have_grown_and_no_file_that_has_changed(lab, cluster):
    for node in lab.nodes:
        lab.write(node, "/opt/table", f"{node}\n", mode="644")
    hold = "import os, time; a, b = open('GATES/log', 'a', 1), open('GATES/both', 'a+', 1); c = open('/opt/table')"
    grow = "while not os.path.exists('GATES/open'): a.write('a\\n'); b.write('b\\n'); time.sleep(0.05)"
    program = f"{hold}\nprint('waiting', flush=True)\n{grow}\nprint(c.read(), end='')"
    job = Job(cluster, "--checkpointable", "--writable", "GATES", "--", "python3", "-c", program)
    (first,) = job.wait_for_output("waiting")["nodes"]
    job.checkpoint()
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.id = cluster.submit("--from-checkpoint", job.id, "--exclude", first, user="alice")
    job.wait_for(lambda seen: "/opt/table differs" in seen["reason"], "it was refused")
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    other = next(node for node in lab.nodes if node != first)
    lab.write(other, "/opt/table", f"{first}\n", mode="644")
    job.id = cluster.submit("--from-checkpoint", int(job.id) - 1, "--nodelist", other)
    job.wait_for_restore()
    job.open_gates("open")
    job.wait_for_end()
    assert job.output() == f"waiting\n{first}\n"
