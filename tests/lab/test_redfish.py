"""A hung node is fenced and power-cycled through Redfish, and a mount that a systemd unit makes is repaired."""

import pytest

from tests.lab import repair_site
from tests.lab.checkpoints.jobs import counter, expect_unbroken_count
from tests.lab.repair_site import wait_for_repair
from tests.redfish_bmc import RedfishBmc
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def bmc(lab, tmp_path_factory):
    """It has n3's power."""
    with repair_site.bmc_of(lab, "n3", tmp_path_factory.mktemp("bmc"), RedfishBmc) as bmc:
        repair_site.provision(
            lab,
            nodemend_bmc=bmc.login(),
            nodemend_repair_policy={"enable": ["power_cycle"], "down_delay": 0, "cooldown": 0},
            nodemend_server_settings={"heartbeat": {"interval": 1, "grace": 6}},
        )
        yield bmc


def test_a_units_mount_is_watched_and_mounted_again(lab, cluster):
    unit = "[Mount]\nWhat=tmpfs\nWhere=/data\nType=tmpfs\n[Install]\nWantedBy=multi-user.target\n"
    lab.write("n1", "/etc/systemd/system/data.mount", unit)
    lab.sh("n1", "systemctl enable data.mount")
    assert wait_for_repair(cluster, "n1", "remount")["fault"] == "mount:/data"
    assert lab.ok("n1", "mountpoint /data")


def test_a_hung_node_is_fenced_and_cycled_and_its_jobs_are_rescued(lab, cluster, bmc):
    boot = cluster.query("node", "n3")["boot_id"]
    cluster.nodemend("drain", "n[1-2]", "--reason", "to place the jobs")
    plain = cluster.submit("--", "sh", "-c", "test -e began || { touch began; sleep 600; }")
    wait_for(lambda: lab.ok("n3", "pgrep -xf 'sleep 600'"), "the job to start")
    checkpointed = counter(cluster)
    checkpointed.checkpoint()
    cluster.nodemend("resume", "n[1-2]")
    repair_site.hang("n3")
    wait_for_repair(cluster, "n3", "power_cycle")
    assert cluster.wait_for_node("n3", "ready")["boot_id"] != boot
    assert ((bmc.directory / "switched").read_text().split(), bmc.open_sessions()) == (["off", "on"], 0)
    assert cluster.wait_for_job(plain, "completed")["attempts"] == 2
    checkpointed.wait_for_restore()
    expect_unbroken_count(checkpointed)
