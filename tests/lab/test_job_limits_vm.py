"""Limits that need the cgroup controllers, which the lab's kernel lacks."""

import pytest

from tests.lab.harness.cluster import Cluster
from tests.waiting import wait_for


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


HOLD = "import time; held = b'x' * ({} << 20); print('holding', flush=True); time.sleep(3600)"
# Small processes, each of which the kernel would otherwise pass over for the neighbour's large one.
EAT = "import os, time\nwhile True:\n held = b'x' * (100 << 20)\n if os.fork(): time.sleep(3600)"


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("request_", "careless", "reason"),
    [
        (["--mem", "2G"], ["python3", "-c", EAT], "ran out of memory"),
        ([], ["python3", "-c", EAT], "ran out of memory"),
        (["--mem", "2G"], ["sh", "-c", 'cat /dev/zero > /dev/shm/big; python3 -c "$0"', EAT], "memory"),
    ],
    ids=["within its request", "within its share", "shared memory"],
)
def test_under_pressure_the_job_past_its_share_dies_and_no_other(vm, queue, request_, careless, reason):
    agent = vm.sh("vm", "systemctl show --property=MainPID nodemend-agent")
    neighbour = queue.submit(*request_, "--", "python3", "-c", HOLD.format(1200), user="bob")
    wait_for(lambda: "holding" in queue.nodemend("logs", neighbour, user="bob").stdout, "the neighbour", 600, every=3)
    ended = queue.wait_for_job(queue.submit("--", *careless), "failed", timeout=900)
    assert (ended["exit_code"], ended["attempts"], reason in ended["reason"]) == (137, 1, True)
    assert queue.query("job", neighbour, user="bob")["state"] == "running"
    queue.nodemend("cancel", neighbour, user="bob")
    assert vm.sh("vm", "systemctl show --property=MainPID nodemend-agent") == agent
    queue.wait_for_node("vm", "ready", timeout=300)


@pytest.mark.timeout(1800)
def test_a_job_that_starts_threads_without_end_meets_a_limit_and_is_told(queue):
    script = "import _thread as t, time\nt.stack_size(1 << 16)\nfor _ in range(9000): t.start_new(time.sleep, (3600,))"
    ended = queue.wait_for_job(queue.submit("--", "python3", "-c", script), "failed", timeout=900)
    assert "processes and threads" in ended["reason"]
    queue.submit("--wait", "--", "true")
