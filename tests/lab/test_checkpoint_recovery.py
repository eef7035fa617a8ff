"""Real MPI programs lose a node, and finish as an unbroken run does."""

from tests.lab.checkpoints.jobs import TWO_NODES, Job, counter, expect_unbroken_count
from tests.waiting import wait_for

HPCC_INPUT = "sed -e 's/^1000 /1600 /' -e 's/^2 *Ps/1 Ps/' /usr/share/doc/hpcc/examples/_hpccinf.txt > hpccinf.txt"
LAMMPS = ("--", "mpirun", "lmp", "-in", "melt.in")
GATE = ("-var", "gate", "GATES/open")


def save_when(job, test):
    """Take a checkpoint once a shell test holds in the job's directory, as alice sees it while the job runs."""
    job.wait_for(lambda seen: job.machine.ok("head", test, user="alice", cwd=seen["directory"]), "it was computing")
    return job.checkpoint()


def test_jobs_outlive_a_dead_node(lab, cluster):
    options = (*TWO_NODES, "--checkpointable")
    cluster.nodemend("drain", "n3", "--reason", "the spare")
    hpcc = Job(cluster, *options, "--", "sh", "-c", "mpirun hpcc && ./wait-for.sh GATES/open", before=HPCC_INPUT)
    saved = save_when(hpcc, "test -s hpccoutf.txt")
    assert not lab.ok("head", f"grep Success= {saved['path']}/files/work/hpccoutf.txt"), "hpcc was done too soon"
    ring = Job(cluster, *options, "--", "mpirun", "python3", "ring.py", 40, "GATES/open")
    lammps = Job(cluster, *options, *LAMMPS, *GATE)
    app = Job(cluster, *TWO_NODES, "--restart", f"mpirun lmp -in resume.in {' '.join(GATE)}", *LAMMPS, *GATE)
    ring.wait_for_output("step 20")
    ring.checkpoint()
    save_when(lammps, "test -e waiting")
    save_when(app, "test -e waiting")

    cluster.nodemend("resume", "n3")
    lab.kill("n2")
    for job in (ring, hpcc, lammps, app):
        job.wait_for_restore()
        job.open_gates("open")
    for job in (ring, hpcc, lammps, app):
        seen = job.wait_for_end()
        assert (seen["attempts"], sorted(seen["nodes"]), len(job.events("job_restored"))) == (2, ["n1", "n3"], 1)
    lab.start("n2", wait=False)
    report = cluster.query("report")
    assert (report["restores"], report["saved"] > 0) == (4, True)

    plain_ring = Job(cluster, *TWO_NODES, "--", "mpirun", "python3", "ring.py", 40)
    plain_lammps = Job(cluster, *TWO_NODES, *LAMMPS)
    plain_ring.wait_for_end()
    plain_lammps.wait_for_end()
    assert "from 2 ranks" in ring.output()
    assert (ring.output(), ring.sh("cat result")) == (plain_ring.output(), plain_ring.sh("cat result"))
    assert "on 2 procs" in lammps.output()
    assert lammps.sh("cat result") == app.sh("cat result") == plain_lammps.sh("cat result")
    assert hpcc.sh("grep -E '^(Success|CommWorldProcs)=' hpccoutf.txt").split() == ["Success=1", "CommWorldProcs=2"]
    assert hpcc.sh("grep -c 'Begin of HPL section' hpccoutf.txt") == "1"
    cluster.wait_for_node("n2", "ready")


def test_a_node_that_was_cut_off_changes_nothing_and_is_cleaned_when_it_returns(lab, cluster):
    """Also the job that renames one file and deletes another after its checkpoint."""
    job = counter(cluster)
    job.checkpoint()
    job.open_gates(400)
    (node,) = job.wait_for_output("at 650")["nodes"]
    lab.cut(node)
    job.wait_for_restore()
    assert lab.ok(node, "pgrep -u alice"), "the first attempt is alive"
    seen = expect_unbroken_count(job)
    assert seen["attempts"] == 2
    lab.join(node)
    wait_for(lambda: not lab.ok(node, "pgrep -u alice"), "the first attempt to be killed")
    cluster.wait_for_node(node, "ready")
    assert job.show() == seen
    expect_unbroken_count(job)
