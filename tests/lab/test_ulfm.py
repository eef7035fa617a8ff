"""Open MPI 5, really built by the role from Debian's source package, lets a job outlive one of its ranks."""

import os

import pytest

from tests.lab.builds.helpers import HERE, changes
from tests.lab.harness import repository

JOB = """#!/bin/bash
. /usr/share/modules/init/bash
module load openmpi/5.0.7
mpicc shrink.c -o shrink
command -v mpirun
mpirun --with-ft ulfm --mca mpi_yield_when_idle 1 ./shrink
"""


@pytest.mark.slow
def test_a_job_loses_a_rank_shrinks_and_finishes(lab, cluster, tmp_path):
    """NODEMEND_TEST_BUILDS names a cache to keep, which spares later runs the compiling."""
    lab.fetch("g++", "pkgconf", "perl", "libevent-dev", "libhwloc-dev", "libpmix-dev", "zlib1g-dev")
    for node in lab.nodes:
        lab.install(node, "environment-modules")
    tarball = repository.source("openmpi")
    cache = os.environ.get("NODEMEND_TEST_BUILDS", str(tmp_path))
    variables = {"openmpi_tarball": str(tarball), "source_build_cache": cache}
    assert changes(lab.playbook(HERE / "ulfm.yml", variables=variables).stdout) > 0
    assert changes(lab.playbook(HERE / "ulfm.yml", variables=variables).stdout) == 0

    lab.write("head", "ulfm/shrink.c", (HERE / "shrink.c").read_text(), user="alice")
    lab.write("head", "ulfm/job.sh", JOB, user="alice")
    job = cluster.submit("--nodes=2", "--tasks-per-node=2", "--time=5m", "job.sh", cwd="/home/alice/ulfm")
    ended = cluster.wait_for_job(job, "completed", "failed", "timeout", timeout=400)
    output = cluster.nodemend("logs", job).stdout
    assert (ended["state"], len(ended["nodes"])) == ("completed", 2), output
    assert "/opt/openmpi/5.0.7/bin/mpirun" in output
    assert f"3 of 4 ranks finished, sum {sum(range(10_001))}" in output
