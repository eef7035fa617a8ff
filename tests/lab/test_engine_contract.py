"""What every engine owes a job, through the command. CRIU is real; BLCR and Open MPI 1.6 are doubles."""

import time

import pytest

from tests.lab.builds.engines import WAYS, Phases, use_engine

VITAL = {
    "criu": "$(find . -name 0.image)",
    "app": "files/work/.restart-0",
    "blcr": "$(find files/state -name '*context*')",
}


@pytest.fixture(scope="module", params=WAYS)
def way(request, lab, cluster):
    use_engine(lab, cluster, request.param)
    return WAYS[request.param]


def test_a_job_goes_on_after_a_checkpoint_and_another_goes_on_from_it(cluster, way):
    job = Phases(cluster, "--checkpointable", *way)
    job.checkpoint()
    job.do_phase(1)
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.go_on_as_new_job()
    job.expect_unbroken_run()


@pytest.mark.slow
def test_a_job_is_saved_at_its_time_limit(cluster, way):
    job = Phases(cluster, "--checkpoint-at-limit", "--time=15s", *way)
    assert len(job.wait_for_end("timeout")["checkpoints"]) == 1
    job.go_on_as_new_job()
    job.expect_unbroken_run()


@pytest.mark.slow
def test_a_preempted_job_resumes_twice_with_no_work_lost(lab, cluster, way):
    job = Phases(cluster, "--checkpointable", "--priority=-1", *way)
    for phase in (1, 2):
        urgent = cluster.submit(f"--nodes={len(lab.nodes)}", "--exclusive", "--", "true")
        cluster.wait_for_job(urgent, "completed")
        job.wait_for_restore(phase)
        if phase == 1:
            job.do_phase(1)
    assert job.expect_unbroken_run()["attempts"] == 3


@pytest.mark.slow
def test_a_job_with_regular_checkpoints_outlives_its_node(lab, cluster, way, request):
    job = Phases(cluster, "--checkpoint-every=2s", *way)
    since = time.time()
    seen = job.wait_for(lambda seen: [each["time"] > since for each in seen["checkpoints"]] == [True] * 2, "two more")
    victim = seen["nodes"][-1]
    lab.kill(victim)
    cluster.wait_for_node(victim, "down")
    if seen["engine"] == "blcr":
        # Nothing keeps it from writing outside its directory.
        job.wait_for(lambda seen: "fence" in seen["reason"], "it waited for a fence")
        cluster.nodemend("fence", victim)
    assert victim not in job.wait_for_restore()["nodes"]
    job.expect_unbroken_run()
    lab.start(victim)
    use_engine(lab, cluster, request.node.callspec.params["way"])


@pytest.mark.slow
def test_a_checkpoint_that_does_not_restore_gives_way_to_the_one_before(lab, cluster, way):
    job = Phases(cluster, "--checkpointable", *way)
    job.checkpoint()
    job.do_phase(1)
    latest = job.checkpoint()["path"]
    job.nodemend("cancel")
    engine = job.wait_for_end("cancelled")["engine"]
    lab.install("head", "btrfs-progs")
    lab.sh("head", f"btrfs property set -ts files ro false; echo junk | tee {VITAL[engine]}", cwd=latest)
    job.go_on_as_new_job()
    job.wait_for(lambda _: job.events("checkpoint_unusable"), "it gave the checkpoint up")
    job.expect_unbroken_run()
