"""n2 and n3 boot from n1's image, and have lost their disks at each boot. The tests follow on from each other."""

import pytest

from tests.lab.builds.helpers import changes
from tests.lab.checkpoints.jobs import counter, expect_unbroken_count
from tests.lab.harness import image
from tests.lab.harness.cluster import Cluster
from tests.lab.harness.roots import LIVE
from tests.lab.platforms import story
from tests.lab.repair_site import wait_for_repair
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
INVENTORY = """
nodemend_server: {hosts: {head: }}
nodemend_login: {hosts: {head: }}
nodemend_storage: {hosts: {head: }}
nodemend_compute:
  hosts:
    n1: {nodemend_image_of: diskless}
diskless:
  hosts:
    n[2:3]:
all:
  vars:
    nodemend_checks:
      kernel_log: {path: /run/kern.log}
      flag: {kind: command, command: [sh, -c, "test ! -e /shared/$(hostname)"]}
    nodemend_repair_policy: {cooldown: 0, ladders: {flag: [{playbook: clean_node, verify: 1, attempts: 1}]}}
"""


class Site(Cluster):
    def boot(self, node):
        """Pull the plug, and boot from the image with only a name and the invitation added."""
        lab, root = self.machine, LIVE / node
        lab.kill(node)
        image.delete_subvolumes(root)
        image.snapshot(LIVE / "n1", root)
        (root / "etc/hostname").write_text(f"{node}\n")
        (root / "etc/machine-id").write_text("")
        (root / "etc/nodemend/invitation").write_text(self.invitation)
        before = node in [each["name"] for each in self.query("nodes")] and self.query("node", node)["boot_id"]
        lab.start(node)
        wait_for(lambda: self.query("node", node)["boot_id"] not in (before, ""), f"{node} to report", every=0.3)


@pytest.fixture(scope="module")
def site(bare_lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inventory")
    (directory / "hosts.yml").write_text(INVENTORY)
    (directory / "group_vars").symlink_to(bare_lab.inventory / "group_vars")
    bare_lab.write("n1", "/etc/tmpfiles.d/kern.conf", "f /run/kern.log\n")
    play = ("ansible-playbook", "-i", directory / "hosts.yml", "nodemend.hpc.site")
    bare_lab.controller(*play)
    assert changes(bare_lab.controller(*play).stdout) == 0
    site = Site(bare_lab)
    bare_lab.kill("n1")
    site.invitation = site.nodemend("invitation", "create", "--stateless", "--places=2").stdout
    bare_lab.each(site.boot, ["n2", "n3"])
    story.all_are_ready(site, ["n2", "n3"])
    return site


def test_a_job_is_rescued_from_a_node_that_reboots(site):
    job = counter(site)
    job.checkpoint()
    site.boot(*job.show()["nodes"])
    job.wait_for_restore()
    assert expect_unbroken_count(job)["attempts"] == 2


def test_the_runner_repairs_it(site):
    story.all_are_ready(site, ["n2", "n3"])
    story.a_lost_share_is_gated_and_repaired(site, "n2")


def test_a_gate_a_drain_and_the_count_of_repairs_outlast_a_reboot(site):
    lab = site.machine
    site.nodemend("drain", "n3", "--reason", "new fans")
    lab.sh("n3", "echo 'EDAC MC0: 1 UE memory read error' >> /run/kern.log")
    wait_for(lambda: site.query("node", "n3")["faults"], "the fault")
    site.boot("n3")
    wait_for(lambda: site.query("node", "n3")["checks"], "its first sweep")
    assert "new fans" in site.wait_for_node("n3", "drained")["reason"]
    site.nodemend("resume", "n3")
    assert "MC0" in site.wait_for_node("n3", "gated")["reason"]
    site.nodemend("clear", "n3", "kernel_log")
    site.wait_for_node("n3", "ready")
    site.boot("n3")
    site.wait_for_node("n3", "ready")

    before = site.query("repairs", "--node", "n2")[-1]["id"]
    lab.sh("head", "touch /shared/n2")
    wait_for_repair(site, "n2", "clean_node", "ineffective", after=before)
    wait_for(lambda: "held for a person" in site.nodemend("repairs").stdout, "the hold")
    repairs = site.query("repairs", "--node", "n2")
    site.boot("n2")
    wait_for(lambda: site.query("node", "n2")["checks"], "its first sweep")
    assert "flag" in site.wait_for_node("n2", "gated")["reason"]
    assert "held for a person" in site.nodemend("repairs").stdout
    assert site.query("repairs", "--node", "n2") == repairs
