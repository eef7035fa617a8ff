"""n3 as a cloud machine: it has none of the shared file systems, and its firewall lets no connection in."""

import pytest

from tests.waiting import wait_for

GIB = 1 << 30
MOST_MEMORY_KIB = 128 << 10
FIREWALL = """
table inet outbound_only {
  chain input {
    type filter hook input priority 0; policy drop;
    iif lo accept
    ct state established,related accept
  }
}
"""
WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
PEAKS = "for pid in $(pgrep -f '[n]odemend.(agent|server)'); do awk '/^VmHWM/ {print $2}' /proc/$pid/status; done"
EDIT_CONFIG = """
import json, yaml
path = "/etc/nodemend/agent.yml"
config = {**yaml.safe_load(open(path)), "shared_storage": False, "scratch_dir": "/var/tmp/nodemend"}
config.pop("storage", None)
config["checks"] = {name: check for name, check in config.get("checks", {}).items() if "mount" not in name}
open(path, "w").write(json.dumps(config))
"""


@pytest.fixture(scope="module", autouse=True)
def remote(lab, cluster):
    lab.install("n3", "nftables")
    lab.on("n3", "nft", "-f", "-", input=FIREWALL)
    lab.on("n3", "/opt/nodemend/current/bin/python", "-c", EDIT_CONFIG)
    lab.sh("n3", "systemctl stop nodemend-agent; : > /etc/fstab; umount -l /home /shared /srv/nodemend /srv/exports/*")
    lab.sh("n3", "systemctl start nodemend-agent")
    assert not lab.ok("head", "timeout 1 bash -c ': </dev/tcp/n3/22'")
    assert not lab.ok("n3", "test -e /home/alice")
    cluster.wait_for_node("n3", "ready")


def measured(lab, *arguments):
    """What the command printed, after checking its memory."""
    command = ("python3", "-c", WITH_PEAK, "nodemend", *arguments)
    *said, peak = lab.on("head", *command, user="alice", cwd="/home/alice/big").stdout.split()
    assert int(peak) < MOST_MEMORY_KIB
    return said


@pytest.mark.slow
def test_a_gigabyte_goes_there_and_back_across_a_dropped_link_in_bounded_memory(lab, cluster):
    digest = lab.sh("head", "mkdir big; head -c 1G /dev/urandom | tee big/in | sha256sum", user="alice")
    script = "sha256sum < in; id -un; stat -c %U in; mv in out"
    (job,) = measured(lab, "submit", "--input", ".", "--nodelist", "n3", "--", "sh", "-ec", script)
    arriving = lab.path("n3", f"/var/tmp/nodemend/{job}.1/work/in")
    wait_for(lambda: arriving.exists() and arriving.stat().st_size > GIB // 4, "the download", every=0.01)
    lab.cut("n3")
    peaks = [*lab.sh("n3", PEAKS).split(), *lab.sh("head", PEAKS).split()]
    # With the server goes its end of the connection, which a short cut alone would leave to TCP to mend.
    lab.sh("head", "systemctl restart nodemend-server")
    assert arriving.stat().st_size < GIB
    lab.join("n3")
    assert cluster.wait_for_job(job, "completed")["history"][0]["number"] == 1
    assert cluster.nodemend("logs", job).stdout.splitlines() == [digest, "alice", "alice"]
    measured(lab, "fetch", job)
    assert lab.sh("head", "sha256sum < big/out", user="alice") == digest
    peaks += lab.sh("head", PEAKS).split()
    print("peak memory in KiB:", *peaks)
    assert max(map(int, peaks)) < MOST_MEMORY_KIB
