"""Checkpoints that copy memory ahead of their pause. Only the virtual machine's kernel tracks dirty pages."""

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints.view import VAULT

from tests.lab.checkpoints.jobs import VM_JOBS, Job, roll_back, vm_cluster

REWRITES = "m = bytearray(160 << 20); print('ready', flush=True)\nwhile True: m[::4096] = bytes(len(m) // 4096)"


@pytest.fixture(scope="module")
def cluster(vm):
    return vm_cluster(vm)


def share_copied_ahead(job):
    """Takes a checkpoint. By CRIU's own statistics, how much of the memory did its dump leave to a pre-dump?"""
    job.checkpoint()
    member = f"$(sort -n {VM_JOBS}/{job.id}.*/job/cgroup.procs | tail -1)"
    stats = job.machine.sh("vm", f"od -An -v -tu1 -j12 /proc/{member}/root{VAULT}/criu/stats-dump").split()
    varints, value, shift = [], 0, 0
    for byte in map(int, stats):
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            varints.append(value)
            value = shift = 0
    fields = {key >> 3: number for key, number in zip(varints[2::2], varints[3::2], strict=True)}
    left, written = fields[6], fields[7]
    return left / (left + written)


def test_a_job_that_changes_its_memory_throughout_is_restored_exactly(cluster):
    job = Job(cluster, "--checkpointable", "--", "python3", "restless.py", 100, "GATES")
    job.wait_for_output("ready", timeout=600)
    for _ in range(4):
        assert share_copied_ahead(job) > 0.7
        roll_back(job)
    job.open_gates("end")
    job.wait_for_end(timeout=600)
    assert (job.output(), job.events("checkpoint_failed")) == ("ready\nsame 0\n", [])


def test_a_job_that_rewrites_all_its_memory_is_soon_dumped_in_one_go(cluster):
    job = Job(cluster, "--checkpointable", "--", "python3", "-c", REWRITES)
    job.wait_for_output("ready", timeout=600)
    assert 0 < share_copied_ahead(job) < 0.5
    assert share_copied_ahead(job) == 0
    job.nodemend("cancel")
    job.wait_for_end("cancelled", timeout=600)
