"""One local cluster through its life, as a user without root. The tests run in order, and one job runs throughout."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.integration.loopback import BIN
from tests.lab.harness.system import CHECKOUT, run
from tests.local_cluster import LocalCluster, changes
from tests.waiting import wait_for

NOBODY = 65534
# The checkout and its Python may lie in root's home. This user can read them, and write nothing of root's.
AS_NOBODY = (
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--securebits=+no_setuid_fixup"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)
TWO_HOSTS = ("--limit", "head,n1")


@pytest.fixture(scope="module")
def bare():
    root = Path(tempfile.mkdtemp(prefix="nodemend test "))
    as_root = os.geteuid() == 0
    user = {"USER": "nobody", "LOGNAME": "nobody"} if as_root else {}
    cluster = LocalCluster(root, prefix=AS_NOBODY if as_root else (), env={"HOME": str(root / "home"), **user})
    for path in (root, cluster.work) if as_root else ():
        os.chown(path, NOBODY, NOBODY)
    with cluster:
        yield cluster
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def cluster(bare):
    """Provisioned, with the `log` of that and a running `job`."""
    bare.log = bare.playbook("site", *TWO_HOSTS, "--diff", "-vvv").stdout
    bare.job = bare.submit("--", "sh", "-c", "id -u; exec sleep 600")
    wait_for(lambda: bare.output(bare.job), "the job to start")
    return bare


def files_in(directory):
    return [path for path in directory.rglob("*") if not path.is_dir()]


def secrets_of(cluster):
    credentials = [path.read_text().strip() for path in cluster.directory.glob("*/*.credential")]
    return credentials + [path.read_text().splitlines()[1] for path in cluster.directory.glob("authority/*.pem")]


def settings_of(cluster):
    """The configs, and the note that each daemon's start leaves."""
    paths = [*cluster.directory.glob("*/*.yml"), *cluster.directory.glob("*/state/*.started")]
    return {path: path.read_text() for path in paths}


def test_an_inventory_with_no_cluster_is_refused(tmp_path):
    (tmp_path / "hosts.ini").write_text("[compute]\nn1 ansible_connection=local\n[nodemend_server]\n")
    environment = {**os.environ, "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg"), "ANSIBLE_HOME": str(tmp_path)}
    for arguments in ((), ("-i", "hosts.ini", "--limit", "n1")):
        done = run(
            BIN / "ansible-playbook", "nodemend.hpc.site", *arguments, cwd=tmp_path, env=environment, check=False
        )
        assert done.returncode
        assert "no host in any nodemend_* group" in done.stdout


def test_check_mode_and_a_mistyped_variable_write_nothing(bare):
    assert changes(bare.playbook("site", *TWO_HOSTS, "--check"))["n1"] > 0
    typo = bare.playbook("site", check=False, nodemend_slot=2)
    assert "nodemend_slot is not a variable of Nodemend; did you mean nodemend_slots?" in typo.stdout
    assert files_in(bare.directory) == []


def test_jobs_run_as_the_user_and_no_secret_is_logged(cluster):
    assert cluster.output(cluster.job) == f"{os.geteuid() or NOBODY}\n"
    secrets = secrets_of(cluster)
    assert len(secrets) == 5
    assert not [secret for secret in secrets if secret in cluster.log]


def test_a_config_that_its_daemon_refuses_does_not_go_live(cluster):
    before = settings_of(cluster)
    refused = cluster.playbook("site", "--limit", "n1", check=False, nodemend_checks={"memory": {"min_availble": "1G"}})
    assert "n1/agent.yml: checks.memory: unknown key 'min_availble'" in refused.stdout
    assert changes(refused) == {"n1": 0}
    assert settings_of(cluster) == before


def test_a_mistyped_playbook_in_the_policy_is_refused_before_anything_changes(cluster):
    before, policy = settings_of(cluster), {"attempts": 3, "ladders": {"mount": ["remont"]}}
    refused = cluster.playbook("site", *TWO_HOSTS, check=False, nodemend_repair_policy=policy, nodemend_slots=3)
    assert "names no known playbook 'remont'; did you mean 'remount'?" in refused.stdout
    assert "head did not pass its preflight, so nothing is changed here" in refused.stdout
    assert changes(refused) == {"head": 0, "n1": 0}
    assert settings_of(cluster) == before


def test_an_upgrade_keeps_the_newest_of_its_backups_and_every_other_file(cluster):
    state = cluster.directory / "head/state/server"
    old = ["backup-20200101-000000.db", "backup-20210101-000000.db"]
    # A clock that was wrong must not cost the backup that was just taken.
    kept = ["backup-29980101-000000.db", "backup-29990101-000000.db"]
    others = ["backup-2019-01-01.db", "backup-20190101-000000.db.keep", "my-backup-20190101-000000.db"]
    for name in (*old, *kept, *others):
        (state / name).touch()
    cluster.playbook("upgrade", "--limit", "head", nodemend_backups_kept=3)
    left = {path.name for path in state.glob("*backup*")}
    (taken,) = left - {*old, *kept, *others}
    assert left == {taken, *kept, *others}
    with closing(sqlite3.connect(f"{(state / taken).as_uri()}?immutable=1", uri=True)) as backup:
        assert backup.execute("SELECT id FROM jobs").fetchall() == [(int(cluster.job),)]


@pytest.mark.slow
def test_the_authority_and_every_secret_rotate_with_a_job_running(cluster):
    before = secrets_of(cluster)
    cluster.playbook("rotate", *TWO_HOSTS, nodemend_new_authority=True)
    assert not set(before) & set(secrets_of(cluster))
    assert cluster.output(cluster.submit("--wait", "--", "echo", "after")) == "after\n"
    job = cluster.query("job", cluster.job)
    assert (job["state"], job["attempts"]) == ("running", 1)


def test_uninstalling_waits_for_the_word_to_end_jobs_and_then_leaves_nothing(cluster):
    refused = cluster.playbook("uninstall", *TWO_HOSTS, check=False)
    assert f"job {cluster.job} still runs here" in refused.stdout
    assert cluster.query("job", cluster.job)["state"] == "running"

    ours = {process for process in processes.scan() if _runs_in(process, cluster.directory)}
    assert len(ours) > 4
    cluster.playbook("uninstall", *TWO_HOSTS, nodemend_remove_data=True, nodemend_end_jobs=True)
    assert not [process for process in ours if processes.alive(process)]
    assert files_in(cluster.directory) == []
    assert not (cluster.root / "home").exists()


def _runs_in(process, directory):
    return os.fsencode(directory) in processes.content(process.pid, "cmdline")
