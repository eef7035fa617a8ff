"""The command with which a site verifies an engine passes on a real one, and sees through the doubles."""

import pytest

from tests.lab.builds.engines import use_engine


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "verdict"), [("criu", "passed: MPI job"), ("blcr", "did not go on from where")])
def test_verification(lab, cluster, engine, verdict):
    use_engine(lab, cluster, engine)
    variables = {"nodemend_verify_user": "alice", "nodemend_verify_engine": engine}
    done = lab.playbook("nodemend.hpc.verify_checkpoints", variables=variables, check=False)
    assert verdict in " ".join(done.stdout.split())
    assert (done.returncode == 0) == (engine == "criu")
    assert not lab.ok("head", "ls -d /home/alice/nodemend-verify-*")
