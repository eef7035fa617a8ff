"""What a checkpointed job can reach, who can reach it, how it moves, and what becomes of its files."""

import json
import subprocess
import sys

from tests.lab.checkpoints.jobs import LARGE, TWO_NODES, Job, counter, expect_unbroken_count, gate
from tests.lab.checkpoints.meddling import interrupt
from tests.waiting import wait_for

WAIT = "echo waiting; until test -e GATES/open; do sleep 0.1; done"
LISTEN = """
import socket
listener = socket.socket(type=socket.SOCK_DGRAM)
listener.bind(("", 9999))
print("listening", flush=True)
while (word := listener.recv(99)) != b"end":
    print("heard", word.decode(), flush=True)
"""
# VXLAN, Ethernet, IP and UDP around one word, as the job's second node would send it to the first.
FORGE = """
import socket, struct, sys
target, port, vni, to_mac, from_mac, word = sys.argv[1:]
udp = struct.pack("!4H", 9, 9999, 8 + len(word), 0) + word.encode()
ip = struct.pack("!BBHIBBH4B4B", 0x45, 0, 20 + len(udp), 0, 64, 17, 0, 10, 128, 0, 2, 10, 128, 0, 1)
total = sum(struct.unpack("!10H", ip))
ip = ip[:10] + struct.pack("!H", ~(total % 65536 + total // 65536) & 65535) + ip[12:]
frame = bytes.fromhex((to_mac + from_mac).replace(":", "") + "0800") + ip + udp
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.bind(("", int(port)))
sender.sendto(struct.pack("!II", 8 << 24, int(vni) << 8) + frame, (target, 7412))
"""


def test_only_the_attempts_nodes_reach_a_jobs_network(lab, cluster):
    job = Job(cluster, *TWO_NODES, "--checkpointable", "--", "python3", "-c", LISTEN)
    first, second = job.wait_for_output("listening")["nodes"]
    (third,) = set(lab.nodes) - {first, second}
    show = "nsenter --net --target $(pgrep -o -u alice) ip -json -details link show eth0"
    near, far = (json.loads(lab.sh(node, show))[0] for node in (first, second))

    def send(host, user, port, word, sender=far["address"]):
        vni = near["linkinfo"]["info_data"]["id"]
        lab.on(host, "python3", "-c", FORGE, lab.address(first), port, vni, near["address"], sender, word, user=user)

    send(first, "bob", 0, "bob-here")
    send(second, "bob", 0, "bob-there")
    send(third, "root", 600, "another-node")
    send(second, "root", 600, "unknown-sender", sender="02:00:00:00:00:01")
    send(second, "root", 600, "the-second-node")
    send(second, "root", 600, "end")
    job.wait_for_end()
    assert job.output() == "listening\nheard the-second-node\n"
    for node in (first, second):
        assert "nodemend_" not in lab.sh(node, "nft list tables")


def test_bob_cannot_use_the_launcher_of_alices_job(lab, cluster):
    job = Job(cluster, *TWO_NODES, "--", "sh", "-c", f"cp -r $TMPDIR/.nodemend kit; srun id -un; {WAIT}")
    first, second = job.wait_for_output("waiting")["nodes"]
    assert job.output() == "alice\nalice\nwaiting\n"
    assert not lab.ok(first, f"cat /scratch/nodemend/{job.id}.1/.nodemend/allocation.json", user="bob")
    hosts, rank, _ = json.loads(job.sh("cat kit/allocation.json"))
    lab.sh("head", f"cp -r {job.directory}/kit /home/bob/kit; chown -R bob /home/bob/kit; chmod -R u+w /home/bob/kit")
    lab.write("head", "/home/bob/kit/allocation.json", json.dumps([hosts, rank, "a guess"]), user="bob")
    program = "from kit.files.agent.launcher.programs.remote import main; main()"
    command = ["env", "PYTHONPATH=launcher", "python3", "-c", program, second, f"touch {job.gates}/open"]
    assert lab.on(first, *command, user="bob", cwd="/home/bob/kit", check=False).returncode == 255
    assert job.sh(f"ls {job.gates}") == ""
    job.open_gates("open")
    job.wait_for_end()
    assert not lab.ok(second, "pgrep -u alice")
    assert job.events("cleaned") == []


def test_a_job_writes_privately_and_its_files_come_back_without_overwriting_newer_ones(lab, cluster):
    script = "touch ~/stray /etc/stray 2>&1 | grep -c /etc; echo $PWD > GATES/allowed; echo job | tee a b > c; "
    options = ("--checkpointable", "--writable", "GATES", "--output", "log")
    job = Job(cluster, *options, "--", "sh", "-c", script + WAIT, before="echo old | tee a > b")
    job.wait_for_output("waiting")
    live = job.wait_for(lambda seen: seen["volume"], "it had a subvolume")["directory"]
    assert job.sh(f"cat {live}/a a {job.gates}/allowed").split() == ["job", "old", job.directory]
    assert not lab.ok("head", "ls stray", user="alice")
    assert not lab.ok("head", f"ls {live}", user="bob")
    assert not lab.ok("head", f"ls {job.checkpoint()['path']}", user="alice")
    assert cluster.nodemend("checkpoint", job.id, user="bob", check=False).returncode == 1
    job.sh("echo newer > b")
    job.open_gates("open")
    assert job.wait_for_end()["directory"] == job.directory
    assert job.sh(f"cat a b b.job-{job.id} c log ~/stray").split() == ["job", "newer", "job", "job", "1", "waiting"]
    assert f"b.job-{job.id}" in job.events("results_renamed")[0]


def test_a_cancelled_jobs_results_stay_until_they_are_fetched(lab, cluster):
    job = counter(cluster)
    job.checkpoint()
    job.nodemend("cancel")
    assert f"nodemend fetch {job.id}" in job.wait_for_end("cancelled")["reason"]
    (usage,) = (row for row in cluster.query("usage", user="alice") if row["job"] == int(job.id))
    assert (usage["checkpoints"], usage["expires"], usage["files"] > 0, usage["images"] > 0) == (1, None, True, True)
    assert cluster.query("usage", user="bob") == []
    assert "have not come back" in job.nodemend("purge", check=False).stderr
    job.nodemend("fetch")
    assert job.sh("tail -1 numbers") == "400"

    earlier, job.id = job.id, cluster.submit("--from-checkpoint", job.id)
    job.wait_for_restore()
    assert f"job {job.id} goes on from" in cluster.nodemend("purge", earlier, check=False).stderr
    expect_unbroken_count(job)
    cluster.nodemend("purge", earlier, job.id, user="alice")
    wait_for(lambda: not lab.ok("head", f"ls /srv/nodemend | grep -E '^({earlier}|{job.id})-'"), "the files to go")


def test_a_job_leaves_a_node_that_falls_sick_and_loses_nothing(lab, cluster):
    job = counter(cluster)
    (node,) = job.show()["nodes"]
    lab.write(node, "/etc/nodemend/checks.d/fan", "#!/bin/sh\necho the fan has stopped; exit 2\n", mode="755")
    seen = job.wait_for_restore()
    lab.on(node, "rm", "/etc/nodemend/checks.d/fan")
    assert seen["nodes"] != [node]
    assert "fault fan" in seen["history"][0]["reason"]
    capabilities = lab.sh(
        seen["nodes"][0], "pgrep -u alice | xargs -I{} grep -hE '^Cap(Prm|Amb)' /proc/{}/status || true"
    )
    assert {line.split()[1] for line in capabilities.splitlines()} == {"0" * 16}
    expect_unbroken_count(job)


def test_the_module_takes_a_checkpoint_only_when_the_last_is_too_old(lab, cluster):
    job = counter(cluster)

    def module(arguments, *options):
        ansible = [f"{sys.prefix}/bin/ansible", "-i", lab.inventory, "head", "-m", "nodemend.hpc.checkpoint", *options]
        return "| CHANGED" in lab.controller(*ansible, "-a", f"job={job.id} {arguments}").stdout

    assert module("max_age=1h", "--check")
    assert job.show()["checkpoints"] == []
    assert module("max_age=1h")
    assert not module("max_age=1h")
    assert len(expect_unbroken_count(job)["checkpoints"]) == 1
    assert module("state=absent")
    assert job.show()["volume"] is None


def test_a_node_that_was_cut_off_and_runs_on_changes_no_file_that_anyone_sees(lab, cluster):
    """The job lies in a large directory, so that nothing is copied for it."""
    write = "echo $n >&3; echo $n >> ~/log; echo $n > /scratch/last; mv $((n - 1)) $n"
    script = f"exec 3>> /shared/log; n=1; {write}; {gate('saved')}; n=2; {write}; {gate('lost')}; n=3; {write}"
    script += "; until test -e STOP; do sleep 0.1; done; rm STOP"
    before = f"{LARGE}; echo head | tee 0 > /shared/log"
    job = Job(cluster, "--checkpointable", "--output", "out", "--", "sh", "-c", script, before=before)
    wait_for(lambda: job.sh("cat out || true") == "at saved", "the output to appear")
    follow = lab.command("head", "timeout", "200", "tail", "-f", "-s0.1", "out", user="alice", cwd=job.directory)
    with subprocess.Popen(follow, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as tail:
        job.checkpoint()
        (node,) = job.show()["nodes"]
        survey = "cat out /shared/log; ls . ~/log || true"
        seen = job.sh(survey)
        lab.cut(node)
        job.open_gates("saved")
        old = f"{job.show()['directory']}/2"
        wait_for(lambda: job.sh(f"cat {old} || true") == "head", "the first attempt to go on")
        assert job.sh(survey) == seen
        (other,) = job.wait_for_restore()["nodes"]
        job.open_gates("lost")
        directory = job.wait_for(lambda seen: job.sh(f"cat {seen['directory']}/3 || true"), "it went on")["directory"]
        job.sh(f"echo plain >> /shared/log; touch {directory}/STOP")
        assert job.wait_for_end()["conflicts"] == []
        assert [tail.stdout.readline() for _ in range(2)] == ["at saved\n", "at lost\n"]
        lab.sh("head", "kill $(pgrep -u alice -x tail)")
        assert tail.stdout.read() == ""
    lab.join(node)
    wait_for(lambda: not lab.ok(node, "pgrep -u alice"), "the first attempt to be killed")
    assert job.sh("cat /shared/log ~/log 3; ls -A | grep -E '^([0-9]|STOP|out)'").split() == [
        *("head", "plain", "1", "2", "3", "1", "2", "3"),
        *("head", "3", "out"),
    ]
    assert (lab.sh(other, "cat /scratch/last"), lab.ok(node, "test -e /scratch/last")) == ("3", False)
    cluster.wait_for_node(node, "ready")


def test_a_job_on_two_nodes_is_told_of_a_write_that_it_was_refused(cluster):
    """Its directory is too large to be copied whole."""
    hidden = "$NODEMEND_RSH node1 'echo x 2> /dev/null >> /shared/refused; touch ~/.cache/x /etc/x 2> /dev/null; :'"
    script = f"{hidden}; stat -c %s large > size; {gate('end')}"
    job = Job(cluster, *TWO_NODES, "--checkpointable", "--", "sh", "-c", script, before=LARGE)
    job.wait_for_output("at end")
    job.checkpoint()
    interrupt(cluster.machine, job)
    job.wait_for_restore()
    job.open_gates("end")
    seen = job.wait_for_end("failed")
    assert (seen["exit_code"], seen["reason"].partition(";")[0]) == (0, "it could not write to /shared/refused")
    assert job.sh("cat size; stat -c %s large").split() == [str(11 << 30)] * 2
