"""What a root agent keeps apart: each job's /tmp, and its GPUs, which are made-up device nodes here."""

import pytest

from tests.waiting import wait_for

SET = """/opt/nodemend/current/bin/python -c '
import sys, yaml
path = "/etc/nodemend/agent.yml"
config = {{**yaml.safe_load(open(path)), **{settings}}}
yaml.safe_dump(config, open(path, "w"))' && systemctl restart nodemend-agent"""


def configure(lab, cluster, node, **settings):
    lab.sh(node, SET.format(settings=str(settings).replace("'", '"')))
    cluster.wait_for_node(node, "ready")


def run(cluster, script, *options):
    return cluster.nodemend("logs", cluster.submit("--wait", *options, "--", "bash", "-c", script)).stdout


def test_a_job_has_its_own_tmp_which_goes_with_it_unless_the_site_says_no(lab, cluster):
    lab.sh("n1", "touch /tmp/hosts")
    script = "echo mine > /tmp/jobs; ls /tmp; stat -c %a /tmp; ls $TMPDIR"
    assert run(cluster, script, "--nodelist", "n1").split() == ["jobs", "1777"]
    assert not lab.sh("n1", "find /tmp /scratch -name jobs")
    configure(lab, cluster, "n1", private_tmp=False)
    assert "hosts" in run(cluster, script, "--nodelist", "n1").split()
    assert lab.sh("n1", "cat /tmp/jobs") == "mine"


def test_short_jobs_that_share_a_supervisor_meet_nothing_of_each_other(lab, cluster):
    look = "echo $PPID; ls -A /tmp /dev/shm; ipcs -m | grep -c alice; wc -l < /proc/self/mounts; ipcs -lm"
    litter = "touch /tmp/left /dev/shm/left; ipcmk -M 1 > /dev/null"
    first = cluster.submit("--wait", "--nodelist=n3", "--array=1-12%1", "--", "sh", "-c", f"{look}; {litter}")
    seen = [cluster.nodemend("logs", int(first) + n).stdout.partition("\n") for n in range(12)]
    assert len({supervisor for supervisor, _, _ in seen}) < 12
    assert {rest for _, _, rest in seen} == {seen[0][2]}


@pytest.mark.parametrize(
    ("options", "result"),
    [
        ("--chdir /tmp/work/deep -- sh -c 'cat ../in > /tmp/work/a'", "/tmp/work/a"),
        ("--chdir /tmp/link -- cp in b", "/tmp/work/b"),
        ("--chdir ~/into-tmp -- cp in /tmp/work/c", "/tmp/work/c"),
        ("--chdir /tmp -- cp work/in d", "/tmp/d"),
        ("--output /tmp/e -- cat /tmp/work/in", "/tmp/e"),
        ("--output /tmp/work/f -- sh -c 'cat /tmp/work/in'", "/tmp/work/f"),
        ("--export DATA=/tmp/work -- sh -c 'cp $DATA/in $DATA/g'", "/tmp/work/g"),
    ],
)
def test_what_a_job_is_pointed_to_under_tmp_stays_visible_and_outlives_it(lab, cluster, options, result):
    setup = "mkdir -p /tmp/work/deep; echo text > /tmp/work/in; ln -sfn work /tmp/link; ln -sfn /tmp/work ~/into-tmp"
    lab.sh("n2", setup, user="alice")
    lab.sh("head", f"nodemend submit --wait --nodelist n2 {options}", user="alice")
    assert lab.sh("n2", f"cat {result} /tmp/work/in; stat -c %U {result}").split() == ["text", "text", "alice"]


def test_a_path_under_tmp_shows_a_job_no_more_than_its_user_may_see(lab, cluster):
    lab.sh("n2", "mkdir -p /tmp/bobs/open; echo text > /tmp/bobs/open/file; chmod 700 /tmp/bobs", user="bob")
    job = cluster.submit("--nodelist", "n2", "--", "cat", "/tmp/bobs/open/file")
    cluster.wait_for_job(job, "failed")
    assert "Permission denied" in cluster.nodemend("logs", job).stdout


def test_a_job_that_fills_its_tmp_is_stopped_and_another_users_job_goes_on(lab, cluster):
    steady = "echo up; until [ -e ~/go ]; do head -c 65536 /dev/zero > /tmp/f || exit 9; sleep 0.01; done"
    bobs = cluster.submit("--nodelist", "n2", "--", "sh", "-c", steady, user="bob")
    wait_for(lambda: "up" in cluster.nodemend("logs", bobs, user="bob").stdout, "bob's job")
    alices = cluster.submit("--nodelist", "n2", "--", "sh", "-c", "while :; do cat /dev/zero >> /tmp/big; done")
    assert "killed for filling" in cluster.wait_for_job(alices, "failed")["reason"]
    lab.sh("head", "touch ~/go", user="bob")
    assert cluster.wait_for_job(bobs, "completed")["attempts"] == 1
    cluster.wait_for_node("n2", "ready")


def test_the_kernel_denies_a_job_the_gpus_that_it_was_not_given(lab, cluster):
    # They are /dev/full and /dev/random under other names.
    lab.sh("n3", "mknod -m 666 /dev/nvidia0 c 1 7; mknod -m 666 /dev/nvidia1 c 1 8; systemctl restart nodemend-agent")
    wait_for(lambda: cluster.query("node", "n3")["gpus"] == 2, "the GPUs to be counted")
    probe = """echo $NODEMEND_GPUS:$CUDA_VISIBLE_DEVICES; export CUDA_VISIBLE_DEVICES=0,1
        for name in nvidia0 nvidia1 zero; do if (: < /dev/$name) 2> /dev/null; then echo $name; fi; done"""
    first = cluster.submit("--gpus", "1", "--", "bash", "-c", f"{probe}; sleep 600")
    wait_for(lambda: "zero" in cluster.nodemend("logs", first).stdout, "the first job")
    assert cluster.nodemend("logs", first).stdout.split() == ["0:0", "nvidia0", "zero"]
    assert run(cluster, probe, "--gpus", "1").split() == ["1:0", "nvidia1", "zero"]
    assert run(cluster, probe, "--nodelist", "n3").split() == [":", "zero"]
