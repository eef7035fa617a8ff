"""A site that is not the lab's default: a firewall, no root logins, a strict umask, and a cloud machine."""

import pytest

from tests.lab.harness.cluster import Cluster
from tests.local_cluster import changes
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

INVENTORY = """
all:
  vars: {ansible_user: admin, nodemend_operators: [alice]}
  hosts:
    n3: {nodemend_enrols: true}
"""
HARDEN = """
useradd --create-home admin
install -D -o admin -m 600 /root/.ssh/authorized_keys /home/admin/.ssh/authorized_keys
printf 'admin ALL=(ALL) NOPASSWD: ALL\\nDefaults umask=0077,umask_override\\n' > /etc/sudoers.d/admin
echo 'PermitRootLogin no' > /etc/ssh/sshd_config.d/00-no-root.conf
systemctl restart ssh
"""


@pytest.fixture(scope="module")
def site(bare_lab, tmp_path_factory):
    inventory = tmp_path_factory.mktemp("site") / "site.yml"
    inventory.write_text(INVENTORY)
    bare_lab.each(lambda host: bare_lab.sh(host, HARDEN))
    bare_lab.install("head", "ufw")
    bare_lab.sh("head", "ufw allow 22/tcp; ufw logging off; ufw --force enable")

    def play(*arguments, **options):
        options.setdefault("env", {"ANSIBLE_NOCOLOR": "1", "ANSIBLE_INJECT_FACT_VARS": "0"})
        return bare_lab.playbook(
            "nodemend.hpc.site", "-i", inventory, "-e", "ansible_user=admin", *arguments, **options
        )

    return play


@pytest.fixture(scope="module")
def cluster(bare_lab, site):
    site("--check", "--diff")
    assert not any(bare_lab.ok(host, "ls -d /opt/nodemend || ls -d /etc/nodemend") for host in bare_lab.hosts)
    site()
    return Cluster(bare_lab)


def test_jobs_run_and_a_second_run_would_change_nothing(cluster, site):
    assert cluster.nodemend("submit", "--wait", "--", "true", user="bob").returncode == 0
    assert set(changes(site()).values()) == {0}
    assert set(changes(site("--check")).values()) == {0}


def test_only_the_listed_user_is_an_operator(cluster):
    assert cluster.nodemend("drain", "n1", "--reason", "no", user="bob", check=False).returncode == 1
    cluster.nodemend("drain", "n1", "--reason", "yes", user="alice")
    cluster.nodemend("resume", "n1", user="alice")


def test_a_repair_gets_in_through_its_own_account(bare_lab, cluster):
    bare_lab.sh("n2", "umount /shared")
    wait_for(lambda: [each for each in cluster.query("repairs") if each["outcome"] == "repaired"], "the remount")
    assert bare_lab.ok("n2", "mountpoint /shared && ! grep nodemend-runner /root/.ssh/authorized_keys")


def test_an_image_enrols_and_runs_a_job(bare_lab, cluster):
    assert not bare_lab.ok("n3", "systemctl is-active nodemend-agent || test -s /etc/nodemend/agent.credential")
    invitation = cluster.nodemend("invitation", "create", "--prefix", "cloud-").stdout
    bare_lab.on("n3", "nodemend", "enrol", "--name", "cloud-1", input=invitation)
    bare_lab.kill("n3")
    bare_lab.start("n3")
    cluster.wait_for_node("cloud-1", "ready")
    bare_lab.sh("head", "mkdir job; echo payload > job/input", user="alice")
    options = {"user": "alice", "cwd": "/home/alice/job"}
    job = cluster.submit("--nodelist", "cloud-1", "--input", "input", "--", "cat", "input", **options)
    cluster.wait_for_job(job, "completed")
    assert cluster.nodemend("logs", job).stdout == "payload\n"


def test_a_closed_port_is_named_and_stops_only_that_host(bare_lab, cluster, site):
    bare_lab.sh("head", f"ufw insert 1 reject from {bare_lab.address('n1')} to any port 7411 proto tcp")
    done = site("--limit", "n1,n2", check=False)
    assert "cannot reach the server at https://head:7411" in done.stdout
    assert done.stdout.count("failed=0") == 1
