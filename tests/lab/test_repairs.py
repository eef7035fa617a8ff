"""Real faults on real hosts, repaired by the runner over SSH and through a simulated BMC."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import repair_site
from tests.lab.checkpoints.jobs import counter, expect_unbroken_count
from tests.lab.repair_site import latest_repair, wait_for_repair
from tests.waiting import wait_for

BY_HAND = "clean_node free_disk remount restart_service reload_checkpoint_modules collect_diagnostics reboot"


@pytest.fixture(scope="module", autouse=True)
def switched(lab, tmp_path_factory):
    """What n3's power switch has done."""
    repair_site.provision(
        lab,
        nodemend_repair_policy={"enable": ["power_cycle"], "down_delay": 0, "cooldown": 0},
        nodemend_server_settings={"heartbeat": {"interval": 1, "grace": 6}},
    )
    directory = tmp_path_factory.mktemp("bmc")
    (directory / "switched").touch()
    with repair_site.bmc_of(lab, "n3", directory):
        yield lambda: (directory / "switched").read_text().split()


def test_only_the_ended_jobs_child_and_files_go(lab, cluster):
    litter = "echo > $TMPDIR/file; echo > /dev/shm/{0}; ipcmk -M 4096; setsid sleep {0} & echo $TMPDIR > scratch-{0}"
    stopped = cluster.submit("--nodelist", "n1", "--", "sh", "-c", litter.format(7002) + "; kill -STOP $$")
    wait_for(lambda: lab.ok("n1", "ps -u alice -o stat= | grep -q T"), "the second job to stop")
    login = "echo > /dev/shm/login; ipcmk -M 4096; echo up; exec sleep 7003"
    with subprocess.Popen(lab.command("n1", "sh", "-c", login, user="alice"), stdout=subprocess.PIPE) as shell:
        try:
            wait_for(lambda: shell.stdout.readline() == b"up\n")
            cluster.submit("--wait", "--nodelist", "n1", "--", "sh", "-c", litter.format(7001))
            lab.playbook("nodemend.hpc.clean_node", "--limit", "n1")
            assert lab.sh("n1", "ps -u alice -o args= | grep ^sleep | sort") == "sleep 7002\nsleep 7003"
            assert lab.sh("n1", "ls /scratch/nodemend/*/file") == lab.sh("n1", "cat ~alice/scratch-7002") + "/file"
            assert lab.sh("n1", "ls /dev/shm; ipcs -m | grep -c alice") == "login\n1"
            assert cluster.query("job", stopped)["state"] == "running"
        finally:
            lab.on("n1", "kill", lab.sh("n1", "pgrep -u alice -xf 'sleep 7003'"))
            cluster.nodemend("cancel", stopped)


def test_a_lost_share_a_full_disk_and_a_stopped_service_are_repaired(lab, cluster):
    for node, (_, fault) in repair_site.FAULTS.items():
        lab.sh(node, fault)
    for node, (playbook, _) in repair_site.FAULTS.items():
        wait_for_repair(cluster, node, playbook)
        cluster.wait_for_node(node, "ready")
    assert lab.ok("n1", "mountpoint /shared")
    assert lab.sh("n2", "ls /scratch/cache") == ""
    assert lab.ok("n3", "systemctl is-active licence")


def test_a_frozen_agent_keeps_its_power_but_a_hung_node_is_cycled_and_rejoins(lab, cluster, switched):
    boot, before = cluster.query("node", "n3")["boot_id"], latest_repair(cluster)
    lab.sh("n3", "kill -STOP $(systemctl show --property MainPID --value nodemend-agent)")
    refusal = wait_for_repair(cluster, "n3", "power_cycle", "failed", after=before)
    assert "only its agent is silent" in refusal["detail"]
    assert switched() == []

    repair_site.hang("n3")
    cluster.nodemend("repairs", "retry", "n3")
    wait_for_repair(cluster, "n3", "power_cycle", after=refusal["id"])
    assert cluster.wait_for_node("n3", "ready")["boot_id"] != boot
    assert switched() == ["off", "on"]


@pytest.mark.slow
def test_each_playbook_runs_by_hand_in_check_mode_and_changes_nothing(lab, cluster, switched):
    cluster.nodemend("repairs", "pause")
    lab.sh("n3", "umount /shared; mkdir -p /scratch/cache; echo > /scratch/cache/old")
    before, power = lab.sh("n3", "systemctl show --property MainPID nodemend-agent"), switched()
    variables = {"nodemend_mount": "/shared", "nodemend_purge": [{"path": "/scratch/cache", "older_than": "0s"}]}
    for name in BY_HAND.split():
        lab.playbook(f"nodemend.hpc.{name}", "--limit", "n3", "--check", "--diff", variables=variables)
    assert lab.sh("n3", "systemctl show --property MainPID nodemend-agent") == before
    assert (lab.ok("n3", "test -e /scratch/cache/old && ! mountpoint /shared"), switched()) == (True, power)
    lab.playbook("nodemend.hpc.remount", "--limit", "n3")
    cluster.nodemend("repairs", "resume")
    cluster.wait_for_node("n3", "ready")


@pytest.mark.slow
def test_a_stale_mount_is_detached_and_mounted_again(lab, cluster):
    lab.sh("n1", "mkdir /proj /srv/proj; echo '/srv/proj /proj fuse.bindfs defaults 0 0' >> /etc/fstab; mount /proj")
    wait_for(lambda: "mount:/proj" in [check["name"] for check in cluster.query("node", "n1")["checks"]])
    before = latest_repair(cluster)
    lab.sh("n1", "kill -KILL $(pgrep -f '^bindfs /srv/proj')")
    assert wait_for_repair(cluster, "n1", "remount", after=before)["fault"] == "mount:/proj"
    assert lab.ok("n1", "ls /proj")


@pytest.mark.slow
def test_a_hung_mount_is_detached_once_no_job_runs(lab, cluster):
    lab.sh("n2", "mkdir /proj /srv/proj; echo '/srv/proj /proj fuse.bindfs defaults 0 0' >> /etc/fstab; mount /proj")
    wait_for(lambda: "mount:/proj" in [check["name"] for check in cluster.query("node", "n2")["checks"]])
    job = cluster.submit("--nodelist", "n2", "--", "sh", "-c", "until test -e done; do sleep 0.2; done")
    cluster.wait_for_job(job, "running")
    before, daemon = latest_repair(cluster), lab.sh("n2", "pgrep -f '^bindfs /srv/proj'")
    lab.on("n2", "kill", "-STOP", daemon)
    spared = wait_for_repair(cluster, "n2", "remount", "failed", after=before)
    assert f"Job {job} is running" in spared["detail"]
    lab.on("head", "touch", "done", user="alice")
    assert cluster.wait_for_job(job, "completed")["attempts"] == 1
    cluster.wait_for_node("n2", "ready")
    assert lab.ok("n2", "timeout 10 ls /proj")
    lab.on("n2", "kill", "-KILL", daemon)


@pytest.mark.slow
def test_a_rolling_reboot_moves_a_checkpointed_job(lab, cluster):
    job = counter(cluster, "--checkpointable", "--nodelist", "n[1-2]")
    lab.playbook("nodemend.hpc.rolling_reboot", "--limit", job.show()["nodes"][0])
    assert len(job.events("job_restored")) == 1
    expect_unbroken_count(job)


@pytest.mark.slow
def test_a_reboot_refuses_a_busy_node_and_a_rolling_one_waits_for_it(lab, cluster):
    boots = {node: cluster.query("node", node)["boot_id"] for node in lab.nodes}
    job = cluster.submit("--nodelist", "n1", "--", "sh", "-c", "until test -e go; do sleep 0.2; done")
    cluster.wait_for_job(job, "running")
    assert "Name them with --limit" in lab.playbook("nodemend.hpc.reboot", check=False).stdout
    assert f"Job {job} is running" in lab.playbook("nodemend.hpc.reboot", "--limit", "n1", check=False).stdout
    cluster.nodemend("drain", "n2", "--reason", "mine")
    with ThreadPoolExecutor() as pool:
        rolling = pool.submit(lab.playbook, "nodemend.hpc.rolling_reboot", "--limit", "n1,n2")
        try:
            cluster.wait_for_node("n1", "drained")
        finally:
            lab.on("head", "touch", "go", user="alice")
        rolling.result()
    nodes = [cluster.query("node", node) for node in lab.nodes]
    assert [(node["state"], node["boot_id"] != boots[node["name"]]) for node in nodes] == [
        ("ready", True),
        ("drained", True),
        ("ready", False),
    ]
    assert (cluster.query("job", job)["state"], cluster.query("job", job)["attempts"]) == ("completed", 1)
    cluster.nodemend("resume", "n2")


@pytest.mark.slow
def test_fencing_lets_the_job_of_a_dead_node_start_elsewhere(lab, cluster, switched):
    lab.sh("head", "sed -i 's/- power_cycle/- fence/' /etc/nodemend/{server,runner}.yml")
    lab.sh("head", "systemctl restart nodemend-{server,runner}")
    cluster.nodemend("drain", "n[1-2]", "--reason", "to place the job")
    job = cluster.submit("--", "sh", "-c", 'test "$(hostname)" != n3 || sleep 600')
    wait_for(lambda: lab.ok("n3", "pgrep -xf 'sleep 600'"), "the job to start")
    cluster.nodemend("resume", "n[1-2]")
    before = latest_repair(cluster)
    repair_site.hang("n3")
    assert cluster.wait_for_job(job, "completed")["attempts"] == 2
    wait_for_repair(cluster, "n3", "fence", "fenced", after=before)
    assert (switched()[-1], lab.is_on("n3")) == ("off", False)
