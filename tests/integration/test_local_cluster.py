"""One local cluster through its life, as a user without root."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.local_cluster import LocalCluster, changes
from tests.waiting import wait_for

NOBODY = 65534
# The checkout and its Python may lie in root's home. This user can read them, and write nothing of root's.
AS_NOBODY = (
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--securebits=+no_setuid_fixup"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)
TWO_HOSTS = ("--limit", "head,n1")


@pytest.fixture
def cluster():
    root = Path(tempfile.mkdtemp(prefix="nodemend test "))
    as_root = os.geteuid() == 0
    user = {"USER": "nobody", "LOGNAME": "nobody"} if as_root else {}
    cluster = LocalCluster(root, prefix=AS_NOBODY if as_root else (), env={"HOME": str(root / "home"), **user})
    for path in (root, cluster.work) if as_root else ():
        os.chown(path, NOBODY, NOBODY)
    with cluster:
        yield cluster
    shutil.rmtree(root)


def files_in(directory):
    return [path for path in directory.rglob("*") if not path.is_dir()]


def test_a_cluster_is_provisioned_guarded_and_removed_without_root(cluster):
    assert changes(cluster.playbook("site", *TWO_HOSTS, "--check"))["n1"] > 0
    typo = cluster.playbook("site", check=False, nodemend_slot=2)
    assert "nodemend_slot is not a variable of Nodemend; did you mean nodemend_slots?" in typo.stdout
    assert files_in(cluster.directory) == []

    log = cluster.playbook("site", *TWO_HOSTS, "--diff", "-vvv").stdout
    secrets = [path.read_text().strip() for path in cluster.directory.glob("*/*.credential")]
    secrets += [path.read_text().splitlines()[1] for path in cluster.directory.glob("authority/*.pem")]
    assert len(secrets) == 5
    assert not [secret for secret in secrets if secret in log]

    job = cluster.submit("--", "sh", "-c", "id -u; exec sleep 600")
    assert wait_for(lambda: cluster.output(job)) == f"{os.geteuid() or NOBODY}\n"

    config = (cluster.directory / "n1/agent.yml").read_text()
    refused = cluster.playbook("site", "--limit", "n1", check=False, nodemend_checks={"memory": {"min_availble": "1G"}})
    assert "n1/agent.yml: checks.memory: unknown key 'min_availble'" in refused.stdout
    assert changes(refused) == {"n1": 0}
    assert (cluster.directory / "n1/agent.yml").read_text() == config

    refused = cluster.playbook("uninstall", *TWO_HOSTS, check=False)
    assert f"job {job} still runs here" in refused.stdout
    assert cluster.query("job", job)["state"] == "running"

    ours = {process for process in processes.scan() if _runs_in(process, cluster.directory)}
    assert len(ours) > 4
    cluster.playbook("uninstall", *TWO_HOSTS, nodemend_remove_data=True, nodemend_end_jobs=True)
    assert not [process for process in ours if processes.alive(process)]
    assert files_in(cluster.directory) == []
    assert not (cluster.root / "home").exists()


def _runs_in(process, directory):
    return os.fsencode(directory) in processes.content(process.pid, "cmdline")
