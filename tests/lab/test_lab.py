"""The faults that other tests cause through the lab are what they claim to be."""

import subprocess

from tests.lab.harness import cgroups, network
from tests.lab.harness.system import run
from tests.waiting import wait_for

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


def test_a_cut_host_runs_on_unheard_until_it_joins(bare_lab):
    bare_lab.cut("n1")
    assert not bare_lab.ok("head", "ping -c1 -W0.3 n1")
    assert bare_lab.sh("n1", "cat /sys/class/net/eth0/operstate") == "up"
    bare_lab.join("n1")
    wait_for(lambda: bare_lab.ok("head", "ping -c1 -W1 n1"))


def test_a_killed_host_keeps_only_its_disk(bare_lab):
    boot = bare_lab.sh("n2", f"touch /root/kept /run/lost; {BOOT_ID}")
    with subprocess.Popen(bare_lab.command("n2", "sh", "-c", "echo; sleep 300"), stdout=subprocess.PIPE) as sleeper:
        sleeper.stdout.readline()
        bare_lab.kill("n2")
        assert sleeper.wait(30) != 0
    bare_lab.start("n2")
    assert bare_lab.sh("n2", f"test -e /root/kept; test ! -e /run/lost; {BOOT_ID}") != boot


def test_homes_are_shared_and_private(bare_lab):
    bare_lab.write("head", "note", "hello", user="alice")
    assert bare_lab.sh("n3", "cat note", user="alice") == "hello"
    assert not bare_lab.ok("n3", "cat /home/alice/note", user="bob")


def test_down_leaves_nothing_of_what_hosts_made(bare_lab):
    loop = bare_lab.sh("n3", "truncate -s 1M /root/lab-test.img; losetup --find --show /root/lab-test.img")
    bare_lab.down()
    assert "lab-test.img" not in run("losetup", loop, check=False).stdout
    assert not any(path.exists() for path in cgroups.paths())
    assert not list(network.NAMESPACES.glob("nodemend-lab*"))
