"""Images in a directory that the site names. The lab's /shared stands in for a parallel file system."""

import pytest

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.checkpoints.meddling import interrupt
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
SITE = "/shared/images/nodemend"
SETTING = ("-e", f"storage_checkpoint_dir={SITE}/")


def test_each_node_writes_its_packs_there_and_a_restore_waits_while_they_are_away(lab, cluster):
    for said, remedy in (("there is none", "mkdir -p"), ("its mode 0755", "chmod 700")):
        assert said in " ".join(lab.playbook("nodemend.hpc.site", *SETTING, check=False).stdout.split())
        lab.sh("head", f"{remedy} {SITE}")
    lab.playbook("nodemend.hpc.site", *SETTING)
    for node in lab.nodes:
        cluster.wait_for_node(node, "ready")
    job = Job(cluster, *TWO_NODES, "--checkpointable", "--", "mpirun", "python3", "ring.py", 20, "GATES/open")
    job.wait_for_output("step 10")
    first, _, third = (job.checkpoint() for _ in range(3))
    assert third["stored"] < first["stored"] / 2
    assert set(lab.sh("head", f"ls {SITE}/{job.id}-*/checkpoint-3 | cut -d- -f1").split()) == {"0", "1"}
    assert lab.sh("head", "find /srv/nodemend -name '*.pack'") == ""

    lab.sh("head", f"mv {SITE} {SITE}.away")
    interrupt(lab, job)
    job.wait_for(lambda _: "No such file" in " ".join(job.events("job_requeued")), "a restore had been tried")
    lab.sh("head", f"mv {SITE}.away {SITE}")
    job.wait_for_restore()
    assert "from checkpoint 3" in job.events("job_restored")[0]
    job.open_gates("open")
    job.wait_for_end()
    assert job.output().startswith("step 10 of 20\nstep 20 of 20\nresult ")
    job.nodemend("purge")
    wait_for(lambda: lab.sh("head", f"ls {SITE}") == "", "the packs to go")
