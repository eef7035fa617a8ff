"""One user fills their quota in the job storage, and only they notice."""

import pytest

from tests.lab.checkpoints.jobs import Job, counter, expect_unbroken_count
from tests.lab.checkpoints.meddling import interrupt
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
GROWS = """
import os, time
print("small", flush=True)
while not os.path.exists("GATES/grow"): time.sleep(0.1)
ballast = os.urandom(150 << 20)
print("large", flush=True)
while not os.path.exists("GATES/end"): time.sleep(0.1)
open("result", "wb").write(ballast[:1 << 20])
"""


@pytest.fixture(scope="module", autouse=True)
def small_quotas(lab, cluster):
    configure = "import yaml; p = '/etc/nodemend/agent.yml'; c = yaml.safe_load(open(p))"
    configure += "; assert c['storage']['quota'] == '30%'; c['storage']['quota'] = '100M'"
    lab.on("head", "/opt/nodemend/current/bin/python", "-c", f"{configure}; yaml.safe_dump(c, open(p, 'w'))")
    lab.on("head", "systemctl", "restart", "nodemend-agent")
    wait_for(lambda: "100 MiB" in cluster.nodemend("usage", user="alice").stdout, "the quota to apply")


def test_an_image_past_the_quota_is_skipped_and_the_job_goes_on(cluster):
    job = Job(cluster, "--checkpointable", "--", "python3", "-c", GROWS)
    job.wait_for_output("small")
    good = job.checkpoint()
    job.open_gates("grow")
    job.wait_for_output("large")
    assert "would pass your quota of 100 MiB" in job.nodemend("checkpoint", check=False).stderr
    assert job.show()["checkpoints"] == [good]
    job.open_gates("end")
    job.wait_for_end()
    assert job.sh("stat -c %s result").strip() == str(1 << 20)


def test_endless_output_ends_its_own_job_and_another_user_s_is_rescued(lab, cluster):
    job = counter(cluster)
    lab.sh("head", "mkdir -p /home/bob/careless", user="bob")
    careless = cluster.submit("--checkpointable", "--", "yes", user="bob", cwd="/home/bob/careless")
    cluster.wait_for_job(careless, "failed")
    wait_for(lambda: "is used up" in cluster.query("job", careless)["reason"], "the cause to be named")
    job.checkpoint()
    interrupt(lab, job)
    job.wait_for_restore()
    expect_unbroken_count(job)
