"""What only a root agent with systemd and cgroups can show."""

from tests.waiting import wait_for


def run(cluster, script, *options, **how):
    job = cluster.submit("--wait", *options, "--", "bash", "-c", script, **how)
    return cluster.nodemend("logs", job).stdout


def test_a_job_has_the_groups_and_limits_of_a_login_and_nothing_of_the_daemons(lab, cluster):
    lab.sh("n1", "groupadd -g 4242 physics && usermod -aG physics alice")
    lab.write("n1", "/etc/security/limits.d/alice.conf", "alice soft nofile 777\nalice hard nofile 888\n")
    probe = (
        "id -un; id -Gn; ulimit -Sn; ulimit -Hn; ls /proc/self/fd | xargs; grep -E '^(SigIgn|CapEff)' /proc/self/status"
    )
    lines = run(cluster, probe, "--nodelist", "n1").splitlines()
    assert lines[:5] == ["alice", lab.sh("n1", "id -Gn alice"), "777", "888", "0 1 2 3"]
    assert "physics" in lines[1]
    ignored, capabilities = (int(line.split()[1], 16) for line in lines[5:])
    # Signals 32 and 33 are glibc's own. Nothing can reset them, so they come from whatever started the lab.
    assert (ignored & ~(0b11 << 31), capabilities) == (0, 0)


def test_root_is_refused_by_the_nodes(cluster):
    job = cluster.submit("--", "true", user="root")
    assert "system user" in cluster.wait_for_job(job, "failed")["reason"]


def test_output_files_are_opened_as_the_user(lab, cluster):
    job = cluster.submit("--nodelist", "n1", "--output", "/etc/shadow", "--", "true")
    assert "cannot write /etc/shadow" in cluster.wait_for_job(job, "failed")["reason"]
    assert lab.ok("n1", "test -s /etc/shadow")


def test_a_job_is_in_a_cgroup_of_its_own_and_outlives_a_restart_of_the_agent(lab, cluster):
    script = "grep ^0:: /proc/self/cgroup; until [ -e ~/go ]; do sleep 0.1; done; exit 6"
    job = cluster.submit("--nodelist", "n2", "--", "bash", "-c", script)
    wait_for(lambda: f"/nodemend-jobs.service/{job}.1/job" in cluster.nodemend("logs", job).stdout, "the job to start")
    lab.sh("n2", "systemctl kill --signal KILL nodemend-agent; systemctl restart nodemend-agent")
    lab.sh("head", "touch ~/go", user="alice")
    ended = cluster.wait_for_job(job, "failed")
    assert (ended["exit_code"], ended["attempts"]) == (6, 1)
    assert not lab.ok("n2", f"test -e /sys/fs/cgroup/system.slice/nodemend-jobs.service/{job}.1")


def test_a_job_starts_again_after_its_node_lost_power_or_shut_down(lab, cluster):
    script = "echo up $NODEMEND_ATTEMPT; echo >> ~/runs; test $(wc -l < ~/runs) = 3 || sleep 600"
    job = cluster.submit("--nodelist", "n3", "--", "bash", "-c", script)
    wait_for(lambda: "up" in cluster.nodemend("logs", job).stdout, "the first attempt")
    lab.kill("n3")
    lab.start("n3")
    wait_for(lambda: lab.sh("head", "wc -l < ~/runs", user="alice") == "2", "the second attempt")
    lab.on("n3", "systemctl", "reboot", check=False)
    history = cluster.wait_for_job(job, "completed")["history"]
    assert [each["outcome"] for each in history if each["outcome"] != "declined"] == ["lost", "lost", "exited"]
