"""The freezer, on a real cgroup."""

import os
import subprocess
import time

import pytest
from ansible_collections.nodemend.hpc.files.agent import cgroups
from ansible_collections.nodemend.hpc.files.agent.checkpoints import freezer

from tests.needs import need
from tests.waiting import wait_for

JOB = """
echo 0 > "$0/cgroup.procs"
bindfs -f -o attr_timeout=0,entry_timeout=0 real image &
until test -e image/file; do sleep 0.01; done
echo mounted
while test -e image/file; do n=0; while test $((n += 1)) -lt 200; do :; done; done
"""


@pytest.mark.timeout(60)
def test_a_job_that_reads_through_a_fuse_daemon_of_its_own_is_frozen(tmp_path):
    need("bindfs")
    if not (cgroup := cgroups.locate(f"freezer-test-{os.getpid()}")):
        pytest.skip("needs root and a writable cgroup v2 tree")
    os.mkdir(cgroup)
    subprocess.run(["sh", "-ec", "mkdir real image; touch real/file"], cwd=tmp_path, check=True)
    command = ["unshare", "--mount", "sh", "-ec", JOB, cgroup]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as job:
        try:
            assert job.stdout.readline() == b"mounted\n"
            for _ in range(5):
                time.sleep(0.02)
                freezer.freeze(cgroup)
                assert cgroups.counters(cgroup, "cgroup.events")["frozen"]
                freezer.thaw(cgroup)
            assert job.poll() is None
        finally:
            cgroups.write(cgroup, "cgroup.kill", 1)
    wait_for(lambda: not cgroups.counters(cgroup, "cgroup.events")["populated"], "the job to be gone")
    os.rmdir(cgroup)
