"""The monitor against real mounts, scripts and processes."""

import os
import subprocess
import sys
import threading

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.host import JobView
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import JobSpec

from tests.checking import check, host, look, watching, write_script, write_tree
from tests.faulty_storage import FuseShare, fill, tmpfs
from tests.integration.loopback import BIN
from tests.waiting import wait_for

JOB = JobSpec("/")


@pytest.fixture
def share(tmp_path):
    with FuseShare(tmp_path / "shared") as mounted:
        yield mounted


@pytest.fixture
def disk(tmp_path):
    with tmpfs(tmp_path / "disk", "size=8m,nr_inodes=300") as path:
        yield path


def probes():
    return sum(thread.name == "check" for thread in threading.enumerate())


def gone(pid):
    return (process := processes.read(int(pid))) is None or process.dead


def test_a_hung_share_is_blamed_alone_and_holds_one_probe(share, disk):
    checks = {
        "shared": {"kind": "mount", "path": str(share.path), "timeout": "1s"},
        "tmp": {"kind": "mount", "path": str(disk)},
    }
    with watching(checks) as monitor:
        monitor.wait_until_healthy()
        share.stop()
        assert monitor.wait_for_fault("shared").facts == {"path": str(share.path), "problem": "hung"}
        monitor.wait_for_runs("shared", 10)
        monitor.wait_for_runs("tmp", 10)
        assert list(monitor.faults()) == ["shared"]
        assert monitor.before_job(JOB) == "shared does not answer"
        wait_for(lambda: probes() == 1, "all but the stuck probe to end", every=0.003)
        share.go_on()
        monitor.wait_until_healthy()


def test_a_hung_share_that_is_mounted_anew_passes_though_its_probes_stay_stuck(share, tmp_path):
    checks = {
        "shared": {"kind": "mount", "path": str(share.path), "timeout": "1s"},
        "linked": {"kind": "disk", "path": str(tmp_path / "link"), "timeout": "1s", "writable": False},
    }
    (tmp_path / "link").symlink_to(share.path)
    with watching(checks) as monitor:
        monitor.wait_until_healthy()
        share.stop()
        assert {monitor.wait_for_fault(name).facts["problem"] for name in checks} == {"hung"}
        with tmpfs(tmp_path / "unrelated"):
            monitor.wait_for_runs("shared", 5)
        monitor.wait_for_runs("shared", 5)
        assert probes() == 2

        share.detach()
        with FuseShare(share.path):
            monitor.wait_until_healthy()
            assert monitor.before_job(JOB) is None
            wait_for(lambda: probes() == 2, "all but the stuck probes to end", every=0.003)


def test_stale_slow_and_missing_are_told_apart(share, tmp_path):
    mount, node = check("mount", path=str(share.path), max_latency="20ms"), host()
    share.behave("stale")
    assert node.mounts.current()[str(share.path)].has("rw")
    outcome = mount.run(node)
    assert (outcome.message, outcome.facts) == (f"{share.path} is stale: Stale file handle", {"problem": "stale"})
    share.behave("slow")
    outcomes = [mount.run(node) for _ in range(3)]
    assert [(each.status, each.facts["problem"]) for each in outcomes] == [("warn", "slow")] * 2 + [("fail", "slow")]
    assert check("mount", path=str(tmp_path)).run(node).facts == {"problem": "missing"}


@pytest.mark.parametrize("order", [1, -1])
def test_a_path_with_an_autofs_row_and_an_nfs_row_passes(tmp_path, order):
    """The mount table is a stand-in; the VM has the real thing."""
    (path := tmp_path / "my projects").mkdir()
    point = str(path).replace(" ", r"\040")
    rows = [
        f"40 1 0:40 / {point} rw,relatime shared:9 - autofs systemd-1 rw,fd=50,direct",
        f"41 40 0:41 / {point} rw,relatime shared:10 - nfs4 files:/proj rw,vers=4.2,hard",
    ]
    node = host(write_tree(tmp_path, {"proc/self/mountinfo": "\n".join(rows[::order])}))
    assert look("mount", node, path=str(path), type="nfs4", options="hard", writable=True)[0] == "pass"
    assert look("mount", node, path=str(path), options="!hard")[0] == "fail"


def test_a_share_that_its_server_refuses_to_the_automounter_is_not_mounted(tmp_path, share):
    """A share that refuses everything stands in for the refused mount."""
    share.behave("denied")
    path = share.path / "proj"
    node = host(write_tree(tmp_path, {"proc/self/mountinfo": f"40 1 0:40 / {path} rw - autofs systemd-1 rw,direct"}))
    assert look("mount", node, path=str(path)) == ("fail", f"{path} is not mounted")
    assert look("mount", path=str(share.path))[0] == "pass"


def test_the_mounts_that_fstab_requires_are_found(tmp_path):
    fstab = """
        UUID=1 / ext4 errors=remount-ro 0 1
        UUID=2 /boot/efi vfat umask=0077 0 1
        UUID=3 none swap sw 0 0
        #files:/old /old nfs defaults 0 0
        files:/home /home nfs4 nofail,_netdev 0 0
        files:/apps /apps nfs noauto,x-systemd.automount 0 0
        files:/tape /tape nfs noauto 0 0
        /dev/sdb /scratch/ xfs defaults
        /dev/sdc /usb ext4 nofail 0 0
    """
    members = check("mount").members(host(write_tree(tmp_path, {"etc/fstab": fstab})))
    assert list(members) == ["mount:/home", "mount:/apps", "mount:/scratch"]


def test_so_are_those_of_gpfs_beegfs_and_systemd_units(tmp_path):
    units, wants = "etc/systemd/system", "etc/systemd/system/remote-fs.target.wants"
    files = {
        "etc/fstab": "fs0 /gpfs gpfs rw,dev=fs0,noauto\nfs1 /old gpfs rw,dev=fs1,noauto\nm@tcp:/w /work lustre noauto",
        "var/mmfs/etc/ignoreStartupMount.fs1": "",
        "etc/beegfs/beegfs-mounts.conf": "/mnt/beegfs /etc/beegfs/beegfs-client.conf",
        f"{units}/multi-user.target.wants/beegfs-client.service": "",
        f"{units}/disabled.mount": "Type=nfs",
        "proc/self/mountinfo": "",
    }
    enabled = {
        r"data-big\x2dsets.mount": "[Mount]\nType = nfs4",
        "usb.mount": "Options=nofail",
        "snap-core-1.mount": "Type=squashfs",
        "maybe.mount": "ConditionPathExists=/dev/sdz",
        "srv-nodemend.mount": "Description=Nodemend job storage\nType=nfs4",
    }
    files |= {f"{place}/{name}": text for name, text in enabled.items() for place in (units, wants)}
    family, node = check("mount"), host(write_tree(tmp_path, files))
    assert list(family.members(node)) == ["mount:/gpfs", "mount:/data/big-sets", "mount:/mnt/beegfs"]
    write_tree(tmp_path, {f"{units}/apps.mount": "Type=nfs", f"{wants}/apps.automount": ""})
    assert "mount:/apps" in family.members(node)
    # What only a script mounts is watched from when it is first seen.
    for table in ("1 1 0:1 / /work rw - lustre m@tcp:/w rw", ""):
        write_tree(tmp_path, {"proc/self/mountinfo": table})
        node.mounts.close()
        assert "mount:/work" in family.members(node)


def test_no_job_starts_after_a_fault_even_between_sweeps(disk):
    checks = {
        name: {"kind": kind, "path": str(disk), "interval": "1h"} for name, kind in (("m", "mount"), ("d", "disk"))
    }
    with watching(checks, scratch_dir=disk) as monitor:
        assert monitor.before_job(JOB) is None
        assert monitor.before_job(JobSpec("/", scratch=9 << 20)) == f"{disk} has 8 MiB free, the job needs 9 MiB"
        assert not monitor.faults()
        filler = fill(disk)
        assert monitor.before_job(JOB) == f"d: {disk} has 0 B free, needs 163.8 KiB"
        filler.unlink()
        subprocess.run(["umount", "--lazy", disk], check=True)
        assert monitor.before_job(JOB) == f"m: {disk} is not mounted"
        assert "m" in monitor.faults()


def test_a_disk_without_inodes_or_read_only(disk):
    for number in range(298):
        (disk / str(number)).touch()
    assert look("disk", path=str(disk)) == ("fail", f"{disk} has 1 inodes free, needs 3")
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert look("disk", path=str(disk)) == ("fail", f"{disk} is read-only")
    assert look("io", path=str(disk)) == ("fail", f"cannot write in {disk}: Read-only file system")
    assert look("mount", path=str(disk), writable=True)[0] == "fail"
    assert look("mount", path=str(disk), writable=False)[0] == "pass"


def test_slow_writes_gate_only_an_idle_node_and_leave_no_file(disk):
    assert look("io", path=str(disk), max_latency=0)[0] == "fail"
    assert look("io", host(jobs=["1.1"]), path=str(disk), max_latency=0)[0] == "warn"
    assert not list(disk.iterdir())


def test_leaked_shared_memory(disk):
    (disk / "psm_shm.1").write_bytes(bytes(4 << 20))
    assert look("shm", path=str(disk), max_leaked="1M")[0] == "fail"
    assert look("shm", host(jobs=["1.1"]), path=str(disk), max_leaked="1M")[0] == "pass"
    fill(disk)
    assert look("shm", path=str(disk)) == ("fail", f"{disk} is full, with no job running")


def test_a_configured_disk_takes_the_place_of_the_built_in_one(disk):
    with watching(
        {"disk": {}, "mine": {"kind": "disk", "path": str(disk), "min_free": 0}}, scratch_dir=disk
    ) as monitor:
        assert "mine" in monitor.results()
        assert f"disk:{disk}" not in monitor.results()


def test_scripts_are_picked_up_and_dropped_without_a_restart(tmp_path):
    with watching({"script": {}}, checks_dir=tmp_path) as monitor:
        write_script(tmp_path / "fan.bak", "exit 2")
        script = write_script(tmp_path / "fan", r"printf 'fan 3 \033[2Jstands\377 | rpm=0;500 x\nmore\n'; exit 2")
        assert monitor.wait_for_fault("fan").message == "fan 3 \\x1b[2Jstands\ufffd"
        assert monitor.results()["fan"].measurements == {"rpm": 0}
        script.unlink()
        monitor.wait_until_healthy()
        assert monitor.results() == {}


@pytest.mark.parametrize(
    ("misdeed", "words"),
    [
        ("kill -SEGV $$", "was killed by signal 11"),
        ("exec yes", "printed more than 1 MiB"),
        ("trap '' TERM; sleep 600", "no answer in 1s"),
        ("exit 77", "exited with 77"),
    ],
)
def test_a_misbehaving_check_affects_only_itself_and_leaves_no_process(tmp_path, misdeed, words):
    (scripts := tmp_path / "checks.d").mkdir()
    pids = tmp_path / "pids"
    detach = f"(setsid sleep 600 >/dev/null 2>&1 & echo $! >> {pids}); sleep 600 & echo $! $$ >> {pids}"
    write_script(scripts / "bad", f"{detach}; {misdeed}")
    settings = {"timeout": "1s" if "no answer" in words else "1m", "interval": "1h"}
    with watching({"script": settings, "memory": {}}, checks_dir=scripts) as monitor:
        monitor.wait_for_runs("memory", 3)
        assert monitor.results()["bad"].status == "unknown"
        assert words in monitor.results()["bad"].message
        assert not monitor.faults()
        wait_for(lambda: all(map(gone, pids.read_text().split())), "its processes to go")


def test_not_knowing_lifts_no_fault(tmp_path):
    write_script(tmp_path / "fan", "exit 2")
    with watching({"script": {}}, checks_dir=tmp_path) as monitor:
        write_script(tmp_path / "fan", "exit 3")
        wait_for(lambda: monitor.heard.count(("fan", "unknown")) > 3, "it not to know")
        assert list(monitor.faults()) == ["fan"]


def test_a_hold_outlives_a_restart(tmp_path):
    (scripts := tmp_path / "checks.d").mkdir()
    write_script(scripts / "flap", f"rm {tmp_path}/flag || {{ touch {tmp_path}/flag; exit 2; }}")
    with watching({"script": {}}, checks_dir=scripts, state_dir=tmp_path) as monitor:
        wait_for(lambda: monitor.wait_for_fault("flap").held, "the hold")
    write_script(scripts / "flap", "exit 0")
    with watching({"script": {}}, checks_dir=scripts, state_dir=tmp_path) as monitor:
        monitor.wait_for_runs("flap", 3)
        assert "keeps bouncing" in monitor.faults()["flap"].message
        monitor.clear("flap")
        monitor.wait_until_healthy()


def test_a_process_that_outlives_sigkill_is_named(tmp_path):
    with FuseShare(tmp_path / "shared") as share:
        share.behave("deaf")
        stuck = subprocess.Popen([sys.executable, "-S", "-c", f"import os; os.statvfs({str(share.path)!r})"])
        share.wait_for_request()
        stuck.kill()
        with watching({"processes": {"max_unkillable": 0, "interval": "20ms"}}) as monitor:
            wait_for(lambda: f"(PID {stuck.pid})" in monitor.wait_for_fault("processes").message, "it to be named")
    stuck.wait()


def test_what_an_ended_job_left_is_a_fault_and_a_live_ones_is_not(tmp_path):
    (scratch := tmp_path / "7.1").mkdir()
    tmp_path.chmod(0o755)
    live = {"7.1"}
    with (
        subprocess.Popen(
            ["sleep", "600"], env={"NODEMEND_JOB_ID": "7", "TMPDIR": str(scratch)}, start_new_session=True
        ) as left,
        watching({"leftovers": {}}, scratch_dir=tmp_path, jobs=lambda: JobView(frozenset(live))) as monitor,
    ):
        try:
            assert monitor.results()["leftovers"].status == "pass"
            live.clear()
            assert monitor.wait_for_fault("leftovers").facts == {"pids": str(left.pid)}
        finally:
            left.kill()
        monitor.wait_until_healthy()
        assert monitor.results()["leftovers"].message == f"ended jobs left {scratch}"


def test_a_link_that_is_taken_down():
    if os.geteuid():
        pytest.skip("a network namespace needs root")
    story = """
        set -e
        mount -t sysfs none /sys
        ip link add near up type veth peer name far; ip link set far up
        config='checks: {a: {kind: network, interface: near}}'
        look() { "$0" check --config /dev/stdin --only a <<< "$config" | sed -n 1p; }
        until grep -qx up /sys/class/net/near/operstate; do sleep 0.05; done; look
        ip link set far down
        while grep -qx up /sys/class/net/near/operstate; do sleep 0.05; done; look
    """
    said = subprocess.check_output(
        ["unshare", "--net", "--mount", "bash", "-c", story, BIN / "nodemend"], text=True, timeout=60
    )
    assert said.splitlines() == ["OK: 1 pass", "CRITICAL: a: the link of near is lowerlayerdown; 1 fail"]


def test_a_scratch_disk_that_is_mounted_late_gets_its_own_check(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with watching({"disk": {}}, scratch_dir=scratch) as monitor, tmpfs(scratch):
        wait_for(lambda: f"disk:{scratch}" in monitor.results(), "the new check")
        fill(scratch)
        monitor.wait_for_fault(f"disk:{scratch}")
        monitor.wait_for_runs(f"disk:{scratch}", 3)
        assert list(monitor.faults()) == [f"disk:{scratch}"]
