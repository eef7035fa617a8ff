"""Upgrading, rotating secrets and uninstalling, on real hosts with a job running."""

import shutil

import pytest

from tests.lab.harness.system import CHECKOUT
from tests.local_cluster import changes
from tests.waiting import wait_for

NEXT = "999.0.0"
SECRETS = {"head": ["server.pem", "ca.crt", "runner.credential", "runner/key"], "n1": ["agent.credential", "ca.crt"]}


@pytest.fixture(scope="module")
def next_release(lab, tmp_path_factory):
    """Runs a playbook of a collection that differs from this one by its version. n3 is out of Ansible's reach."""
    root = tmp_path_factory.mktemp("next")
    collection = root / "ansible_collections/nodemend/hpc"
    for part in ("meta", "plugins", "roles", "playbooks", "files"):
        shutil.copytree(CHECKOUT / part, collection / part, ignore=shutil.ignore_patterns("__pycache__"))
    (collection / "galaxy.yml").write_text(f"namespace: nodemend\nname: hpc\nversion: {NEXT}\n")
    lab.sh("n3", "systemctl stop ssh.socket ssh.service")

    def play(name, **variables):
        environment = {"ANSIBLE_COLLECTIONS_PATH": str(root), "ANSIBLE_NOCOLOR": "1"}
        done = lab.playbook(f"nodemend.hpc.{name}", variables=variables, env=environment, check=False)
        assert done.stdout.count("unreachable=0    failed=0") == 3, done.stdout[-6000:]
        assert changes(done)["n3"] == 0

    return play


def start_job(cluster, flag):
    job = cluster.submit("--nodelist", "n1", "--", "sh", "-c", f"until [ -e {flag} ]; do sleep 0.1; done; exit 7")
    cluster.wait_for_job(job, "running")
    return job


def end_job(lab, cluster, job, flag):
    assert cluster.query("job", job)["state"] == "running"
    lab.on("head", "touch", flag, user="alice")
    ended = cluster.wait_for_job(job, "failed")
    assert (ended["exit_code"], ended["attempts"]) == (7, 1)


def test_an_upgrade_backs_up_first_and_ends_no_job(lab, cluster, next_release):
    job = start_job(cluster, "upgraded")
    assert not lab.ok("n1", "systemctl restart nodemend-jobs")
    next_release("upgrade")
    for host, unit in (("head", "server"), ("head", "runner"), ("n1", "agent")):
        assert NEXT in lab.sh(host, f"cat /proc/$(systemctl show --value --property=MainPID nodemend-{unit})/cmdline")
    end_job(lab, cluster, job, "upgraded")

    # The steps of docs/upgrades.md.
    later = cluster.submit("--wait", "--", "true")
    lab.sh(
        "head",
        """systemctl stop nodemend-server
        cd /var/lib/nodemend/server && old=$(mktemp -d replaced-XXXX) &&
            find . -maxdepth 1 -name 'nodemend.db*' -exec mv -t "$old" {} + &&
            install -o nodemend-server -m 600 backup-*.db nodemend.db &&
            systemctl start nodemend-server""",
    )
    known = [str(each["id"]) for each in cluster.query("jobs", "--all")]
    assert job in known
    assert later not in known


def test_secrets_and_the_authority_rotate_with_a_job_running(lab, cluster, next_release):
    def secrets():
        return [lab.sh(host, f"cat /etc/nodemend/{name}") for host, names in SECRETS.items() for name in names]

    wait_for(lambda: not cluster.query("jobs"), "earlier jobs to end")
    job, before = start_job(cluster, "rotated"), secrets()
    stolen = lab.sh("n1", "cat /etc/nodemend/agent.credential")
    next_release("rotate", nodemend_new_authority=True)
    assert not set(before) & set(secrets())
    assert "not signed in" in lab.on("head", "env", f"NODEMEND_TOKEN={stolen}", "nodemend", "nodes", check=False).stderr
    assert lab.sh("n1", "grep -c nodemend-runner /root/.ssh/authorized_keys") == "1"
    end_job(lab, cluster, job, "rotated")
    # n3 missed all of it, and still trusts the old authority.
    cluster.wait_for_job(cluster.submit("--nodelist", "n3", "--", "true"), "completed")


def test_a_node_is_removed_and_then_the_cluster(lab, cluster):
    lab.sh("n3", "systemctl start ssh")
    lab.playbook("nodemend.hpc.uninstall", "--limit", "n2")
    wait_for(lambda: [node["name"] for node in cluster.query("nodes")] == ["n1", "n3"], "n2 to be forgotten")
    assert not lab.ok("head", "test -e /etc/nodemend/runner/inventory/n2.yml")

    cluster.wait_for_job(cluster.submit("--nodelist", "n1", "--", "sleep", "600"), "running")
    lab.playbook("nodemend.hpc.uninstall", variables={"nodemend_end_jobs": True})
    for host in lab.hosts:
        assert not lab.ok(host, "pgrep -f '^/opt/nodemend|^sleep 600|sleep infinit[y]'")
        assert not lab.ok(host, "ls -d /opt/nodemend || ls -d /etc/nodemend || grep nodemend-runner /root/.ssh/*")
        assert not lab.ok(host, "systemctl list-unit-files | grep -E 'nodemend-(agent|jobs|server|runner)'")
    assert lab.ok("head", "test -s /var/lib/nodemend/server/nodemend.db")
