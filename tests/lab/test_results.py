"""A checkpointed job's results on real hosts: many tasks at once, jobs that go on, and files outside the directory."""

from tests.lab.checkpoints.jobs import Job
from tests.waiting import wait_for

WAIT = "echo waiting; until test -e GATES/open; do sleep 0.1; done"


def test_fifty_tasks_on_three_nodes_each_add_the_same_line(lab, cluster):
    script = "echo done >> summary.txt; echo done >> old.txt; sleep 1"
    job = Job(cluster, "--checkpointable", "--array", "1-50", "--", "sh", "-c", script, before="echo head > old.txt")
    job.nodemend("wait", timeout=300)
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
