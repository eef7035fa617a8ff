"""A checkpoint is whole or does not exist, and a failed one leaves the job running."""

import pytest

from tests.lab.checkpoints.jobs import TWO_NODES, Job, counter, expect_unbroken_count
from tests.lab.checkpoints.meddling import interrupt, let_criu_stall, stall_a_checkpoint
from tests.waiting import wait_for


@pytest.fixture(scope="module", autouse=True)
def impatient_server(lab, cluster):
    configure = "import yaml; p = '/etc/nodemend/server.yml'; c = yaml.safe_load(open(p))"
    configure += "; c['checkpoints'] = {'timeout': 12}; yaml.safe_dump(c, open(p, 'w'))"
    lab.on("head", "/opt/nodemend/current/bin/python", "-c", configure)
    lab.on("head", "systemctl", "restart", "nodemend-server")
    let_criu_stall(lab)


def frozen(lab, job, node):
    return lab.ok(node, f"grep -q 1 /sys/fs/cgroup/system.slice/nodemend-jobs.service/{job.id}.*/job/cgroup.freeze")


def checkpoints_on_disk(job):
    return job.machine.sh("head", f"ls /srv/nodemend/{job.id}-* | grep -c checkpoint")


@pytest.mark.slow
def test_a_hung_checkpoint_and_full_storage_leave_the_job_and_its_last_checkpoint(lab, cluster):
    job = counter(cluster)
    good = job.checkpoint()
    (node,) = job.show()["nodes"]

    asking = stall_a_checkpoint(lab, job, node)
    lab.on(node, "systemctl", "kill", "--signal=KILL", "nodemend-agent")
    assert "within 1" in asking.communicate()[1]
    wait_for(lambda: not frozen(lab, job, node), "the node to thaw the job")
    lab.on(node, "rm", "/usr/local/stall")

    lab.sh("head", "fallocate -l $(($(df -B1 --output=avail /srv/nodemend | tail -1) - 100000000)) /srv/nodemend/fill")
    lab.sh("head", "cat /dev/urandom > /srv/nodemend/fill-rest || true")
    refused = job.nodemend("checkpoint", check=False)
    lab.sh("head", "rm /srv/nodemend/fill*; sync -f /srv/nodemend")
    assert refused.returncode == 1
    assert "No space left" in refused.stderr
    assert len(job.events("checkpoint_failed")) == 2

    job.open_gates(400)
    assert job.wait_for_output("at 650")["checkpoints"] == [good]
    wait_for(lambda: checkpoints_on_disk(job) == "1", "what the failures left to be removed")
    interrupt(lab, job)
    job.wait_for_restore()
    expect_unbroken_count(job)


@pytest.mark.parametrize(
    ("host", "unit"), [("head", "nodemend-server"), ("head", "nodemend-agent"), (None, "nodemend-agent")]
)
def test_a_daemon_may_die_while_the_job_is_frozen(lab, cluster, host, unit):
    job = Job(cluster, *TWO_NODES, "--checkpointable", "--", "mpirun", "python3", "ring.py", 20, "GATES/open")
    first, second = job.wait_for_output("step 10")["nodes"]
    asking = stall_a_checkpoint(lab, job, second)
    wait_for(lambda: frozen(lab, job, first), "the other node to be frozen")
    lab.sh(host or first, f"systemctl kill --signal=KILL {unit}; systemctl restart {unit}")
    lab.on(second, "rm", "/usr/local/stall")
    assert (asking.communicate()[1], asking.returncode) == ("", 0)
    wait_for(lambda: checkpoints_on_disk(job) == "1", "what was begun in vain to be removed")
    interrupt(lab, job)
    job.wait_for_restore()
    job.open_gates("open")
    job.wait_for_end()
    assert job.output().startswith("step 10 of 20\nstep 20 of 20\nresult ")


def test_a_job_whose_dump_is_killed_from_outside_goes_back_to_its_checkpoint(lab, cluster):
    job = counter(cluster)
    job.checkpoint()
    (node,) = job.show()["nodes"]
    asking = stall_a_checkpoint(lab, job, node)
    lab.sh(node, "kill -KILL $(pgrep -of '[c]riu dump'); rm /usr/local/stall")
    job.wait_for_restore()
    asking.communicate()
    assert "may be damaged: criu dump was killed by SIGKILL" in job.events("job_requeued")[0]
    expect_unbroken_count(job)


def test_a_job_outlives_the_reader_of_its_output_and_then_its_supervisor(lab, cluster):
    job = counter(cluster)
    job.checkpoint()
    (node,) = job.show()["nodes"]
    reader = f"$(find /proc/[0-9]*/fd -user root -lname '/srv/nodemend/{job.id}-*/output' | cut -d/ -f3)"
    lab.sh(node, f"kill -KILL {reader}")
    job.open_gates(400)
    job.wait_for_output("at 650")
    assert job.output() == "at 400\nat 650\n"

    second = lab.sh(node, f"echo {reader}")
    lab.sh(node, f"kill -KILL $(ps -o ppid= {second})")
    job.wait_for_restore()
    wait_for(lambda: not lab.ok(node, f"kill -0 {second}"), "the reader to die with its supervisor")
    expect_unbroken_count(job)


def test_a_damaged_image_gives_way_to_the_one_before(lab, cluster):
    job = counter(cluster)
    job.checkpoint()
    job.checkpoint()
    job.open_gates(400)
    job.wait_for_output("at 650")
    last = job.checkpoint()
    assert [each["number"] for each in job.show()["checkpoints"]] == [2, 3]
    assert last["stored"] < job.show()["checkpoints"][0]["stored"]
    newest = f"ls -t {last['path']}/packs/* | head -1"
    lab.sh("head", f"printf spoilt | dd of=$({newest}) bs=1 seek=999 conv=notrunc")
    interrupt(lab, job)
    job.wait_for_restore()
    assert "checkpoint 3 cannot be used" in job.events("checkpoint_unusable")[0]
    assert "from checkpoint 2" in job.events("job_restored")[0]
    expect_unbroken_count(job)


def test_later_checkpoints_store_what_has_changed_and_outlive_those_that_they_share_with(lab, cluster):
    job = Job(cluster, "--checkpointable", "--", "python3", "measure.py", "churn", 128, "GATES")
    taken = []
    for turn in range(5):
        job.wait_for_output(f"turn {turn}:")
        taken.append(job.checkpoint())
        job.open_gates(turn)
    shares = [each["stored"] / each["size"] for each in taken]
    assert (min(shares[:2]) > 0.9, max(shares[2:]) < 0.1) == (True, True), shares
    wait_for(lambda: lab.sh("head", f"ls /srv/nodemend/{job.id}-*/images | wc -l") == "2", "the older ones to go")
    packs = lab.sh("head", f"stat -c '%h %s' /srv/nodemend/{job.id}-*/images/*/*").split()
    (usage,) = (row for row in cluster.query("usage", user="alice") if row["job"] == int(job.id))
    assert set(packs[::2]) == {"1"}
    assert usage["images"] == pytest.approx(sum(map(int, packs[1::2])), rel=0.01)
    interrupt(lab, job)
    job.wait_for_restore()
    assert "from checkpoint 5" in job.events("job_restored")[0]
    job.wait_for_output("turn 5:")
    after = job.checkpoint()
    assert after["stored"] < 0.1 * after["size"]
    interrupt(lab, job)
    job.wait_for_restore(2)
    job.open_gates(5)
    job.wait_for_end()
    assert job.output().strip() == job.sh(f"python3 measure.py churn 128 {job.gates}")


def test_a_job_waits_for_a_node_with_its_libraries(lab, cluster):
    install = "cp /bin/sleep /usr/local/bin/napper; echo {} >> /usr/local/bin/napper; ldconfig"
    lab.sh("n1", install.format("this"))
    lab.sh("n2", install.format("that"))
    cluster.nodemend("drain", "n2", "--reason", "not yet")
    script = "napper 600 & ./counter.sh GATES"
    job = Job(cluster, "--checkpointable", "--nodelist", "n[1-2]", "--", "sh", "-c", script)
    job.wait_for_output("at 400")
    assert "moving: job" in cluster.nodemend("drain", "n1", "--reason", "moving", "--migrate").stdout
    cluster.nodemend("resume", "n2")
    job.wait_for(lambda seen: "waiting" in seen["reason"] and "napper differs" in seen["reason"], "it said why")
    lab.sh("n2", install.format("this"))
    assert job.wait_for_restore()["nodes"] == ["n2"]
    cluster.nodemend("resume", "n1")
    expect_unbroken_count(job)


@pytest.mark.parametrize(
    ("script", "reason"),
    [("ipcmk -S 1", "System V"), ("exec 3<>GATES/state", "outside its directory and is not rolled back")],
)
def test_a_job_that_could_not_be_restored_learns_it_at_its_first_checkpoint(cluster, script, reason):
    wait = "until test -e GATES/open; do sleep 0.1; done"
    options = ("--checkpoint-every", "1s", "--writable", "GATES")
    job = Job(cluster, *options, "--", "sh", "-c", f"{script}; {wait}")
    job.wait_for(lambda seen: reason in (seen["checkpoint_error"] or ""), "it was told why")
    job.open_gates("open")
    job.wait_for_end()
