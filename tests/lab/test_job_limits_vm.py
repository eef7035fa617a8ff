"""Limits that need the cgroup controllers, which the lab's kernel lacks."""

import pytest

from tests.lab.harness.cluster import Cluster


@pytest.fixture(scope="module")
def queue(vm):
    vm.playbook("nodemend.hpc.site")
    cluster = Cluster(vm, "vm")
    cluster.wait_for_node("vm", "ready", timeout=300)
    return cluster


@pytest.mark.timeout(1800)
def test_a_job_that_passes_its_memory_limit_is_told_why_and_the_node_stays_ready(queue):
    for _ in range(3):
        job = queue.submit("--mem", "64M", "--", "python3", "-c", "bytearray(b'x' * (200 << 20))")
        ended = queue.wait_for_job(job, "failed", timeout=300)
        assert (ended["exit_code"], ended["attempts"]) == (137, 1)
        assert "memory limit of 64 MiB" in ended["reason"]
    queue.submit("--wait", "--mem", "64M", "--", "python3", "-c", "import time; b'x' * (20 << 20); time.sleep(10)")
    assert queue.query("node", "vm")["state"] == "ready"
    assert not [event for event in queue.query("events", "--kind", "gated") if "first sweep" not in event["message"]]


def test_jobs_side_by_side_get_different_cpus(queue):
    slots = queue.query("node", "vm")["slots"]
    script = f"""
        touch met.$$; until [ $(ls met.* | wc -l) = {slots} ]; do sleep 1; done
        grep Cpus_allowed_list /proc/$$/status
    """
    array = queue.submit("--wait", "--array", f"1-{slots}", "--", "sh", "-c", script)
    allowed = [queue.nodemend("logs", f"{array}_{index + 1}").stdout.split()[1] for index in range(slots)]
    assert sorted(allowed) == [str(cpu) for cpu in range(slots)]
    assert slots > 1
