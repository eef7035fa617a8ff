"""A busy cluster of the last release is upgraded to the checkout, and everything goes on. The tests run in order."""

from types import SimpleNamespace

import pytest

from tests.lab.checkpoints.jobs import Job, counter, expect_unbroken_count
from tests.lab.harness.cluster import Cluster
from tests.lab.repair_site import wait_for_repair
from tests.released import released

pytestmark = pytest.mark.slow
DAEMONS = [("head", "server"), ("head", "runner"), *((host, "agent") for host in ("head", "n1", "n2", "n3"))]
WAIT = "echo began; echo $$ >> starts; until [ -e GATES/open ]; do sleep 0.1; done; echo ended"


def running_code(lab):
    """Each daemon's command line, which names its release's directory."""
    script = "cat /proc/$(systemctl show --value --property=MainPID nodemend-{})/cmdline"
    return {(host, unit): lab.sh(host, script.format(unit)) for host, unit in DAEMONS}


def fill(lab, cluster):
    """Leaves n1 full, n2 drained with jobs on it, and n3 repaired."""
    lab.sh("n3", "umount /shared")
    jobs = SimpleNamespace()
    jobs.completed = Job(cluster, "--nodelist", "n1", "--", "echo", "long ago")
    jobs.failed = Job(cluster, "--nodelist", "n1", "--", "sh", "-c", "exit 3")
    jobs.completed.wait_for_end()
    jobs.failed.wait_for_end("failed")

    jobs.cancelled = counter(cluster, "--checkpointable", "--nodelist", "n2")
    jobs.cancelled.checkpoint()
    jobs.cancelled.nodemend("cancel")
    jobs.cancelled.wait_for_end("cancelled")

    jobs.suspended = counter(cluster, "--checkpointable", "--nodelist", "n1")
    jobs.urgent = Job(cluster, "--nodelist", "n1", "--ntasks", 4, "--priority", 10, "--", "sh", "-c", WAIT)
    jobs.urgent.wait_for_output("began")
    jobs.suspended.wait_for(lambda seen: seen["state"] == "suspended", "it was suspended")
    task = ("sh", "-c", "echo $NODEMEND_ARRAY_INDEX > task-$NODEMEND_ARRAY_INDEX")
    jobs.array = Job(cluster, "--array", "1-3", "--dependency", f"afterok:{jobs.urgent.id}", "--", *task)

    jobs.plain = Job(cluster, "--nodelist", "n2", "--", "sh", "-c", f"{WAIT}; exit 7")
    jobs.plain.wait_for_output("began")
    jobs.staying = counter(cluster, "--checkpointable", "--nodelist", "n2")
    jobs.staying.checkpoint()
    jobs.moving = counter(cluster, "--checkpointable", "--nodelist", "n[1-2]")
    cluster.nodemend("drain", "n2", "--reason", "new memory")
    jobs.pending = Job(cluster, "--nodelist", "n2", "--", "echo", "at last")

    wait_for_repair(cluster, "n3", "remount")
    cluster.wait_for_node("n3", "ready")
    return jobs


@pytest.fixture(scope="module")
def cluster(bare_lab):
    return Cluster(bare_lab)


@pytest.fixture(scope="module")
def before(bare_lab, cluster):
    """What the release showed just before the upgrade, which has run by the time that a test gets this."""
    lab, old = bare_lab, released()
    # A site keeps its inventory through an upgrade.
    inventory = ("-i", old.collection / "inventories/lab")
    lab.controller(
        old.python, "-m", "ansible", "playbook", *inventory, "nodemend.hpc.site", env=old.ansible_environment
    )
    for node in lab.nodes:
        cluster.wait_for_node(node, "ready")
    jobs = fill(lab, cluster)
    seen = SimpleNamespace(
        jobs=jobs,
        shown={name: job.show() for name, job in vars(jobs).items()},
        token=cluster.nodemend("token", "create", user="alice").stdout.strip(),
        repairs=cluster.query("repairs"),
        events=cluster.query("events", "--job", jobs.suspended.id),
        code=running_code(lab),
    )
    lab.controller("ansible-playbook", *inventory, "nodemend.hpc.upgrade")
    return seen


def kept(earlier, now):
    """`now`, less the fields that are new since `earlier`."""
    if isinstance(earlier, dict) and isinstance(now, dict):
        return {name: kept(earlier[name], value) for name, value in now.items() if name in earlier}
    if isinstance(earlier, list) and isinstance(now, list) and len(earlier) == len(now):
        return list(map(kept, earlier, now))
    return now


def test_every_daemon_runs_the_new_code(bare_lab, before):
    assert not running_code(bare_lab).items() & before.code.items()
    assert bare_lab.ok("head", "test -s /var/lib/nodemend/server/backup-*.db")


def test_every_job_stands_where_it_stood(before):
    states = {"completed": "completed", "failed": "failed", "cancelled": "cancelled", "suspended": "suspended"}
    states |= dict.fromkeys(("urgent", "plain", "staying", "moving"), "running")
    states |= dict.fromkeys(("array", "pending"), "pending")
    for name, job in vars(before.jobs).items():
        fields = ("state", "exit_code", "nodes", "attempts", "checkpoints", "submitted", "started", "ended")
        earlier = {field: before.shown[name][field] for field in fields}
        assert earlier["state"] == states[name]
        assert kept(earlier, job.show()) == earlier, name
    assert before.jobs.completed.output() == "long ago\n"


def test_the_drain_the_history_and_a_token_are_kept(bare_lab, cluster, before):
    assert "new memory" in cluster.wait_for_node("n2", "draining", "drained")["reason"]
    assert kept(before.repairs, cluster.query("repairs")) == before.repairs
    assert kept(before.events, cluster.query("events", "--job", before.jobs.suspended.id)) == before.events
    # Bob sees alice's job by her token alone.
    logs = ("nodemend", "logs", before.jobs.completed.id)
    assert bare_lab.on("head", *logs, user="bob", check=False).returncode
    assert bare_lab.on("head", "env", f"NODEMEND_TOKEN={before.token}", *logs, user="bob").stdout == "long ago\n"


def test_a_running_job_ends_with_its_own_status_and_ran_once(before):
    job = before.jobs.plain
    job.open_gates("open")
    ended = job.wait_for_end("failed")
    assert (ended["exit_code"], ended["attempts"]) == (7, 1)
    assert (job.output(), job.sh("wc -l < starts")) == ("began\nended\n", "1")


def test_a_running_job_takes_another_checkpoint_and_its_results_come_back(before):
    before.jobs.staying.checkpoint()
    assert len(before.jobs.staying.show()["checkpoints"]) == 2
    assert expect_unbroken_count(before.jobs.staying)["attempts"] == 1


def test_the_suspended_job_resumes_from_its_checkpoint(before):
    before.jobs.urgent.open_gates("open")
    assert before.jobs.urgent.wait_for_end()["attempts"] == 1
    before.jobs.suspended.wait_for_restore()
    assert expect_unbroken_count(before.jobs.suspended)["attempts"] == 2


def test_an_array_runs_once_its_dependency_is_met(before):
    array = before.jobs.array
    array.nodemend("wait", timeout=120)
    assert array.sh("cat task-*").split() == ["1", "2", "3"]
    assert array.show()["started"] >= before.jobs.urgent.show()["ended"]


def test_a_running_job_moves_to_another_node(cluster, before):
    cluster.nodemend("drain", "n2", "--reason", "new memory", "--migrate")
    assert before.jobs.moving.wait_for_restore()["nodes"] == ["n1"]
    expect_unbroken_count(before.jobs.moving)


def test_a_pending_job_runs_once_the_drain_is_lifted(cluster, before):
    assert before.jobs.pending.show()["state"] == "pending"
    cluster.nodemend("resume", "n2")
    before.jobs.pending.wait_for_end()
    assert before.jobs.pending.output() == "at last\n"


def test_an_ended_jobs_results_are_fetched_and_a_new_job_goes_on_from_its_checkpoint(cluster, before):
    job = before.jobs.cancelled
    job.nodemend("fetch")
    assert job.sh("tail -1 numbers") == "400"
    job.id = cluster.submit("--from-checkpoint", job.id)
    assert int(job.id) > int(before.jobs.pending.id)
    job.wait_for_restore()
    expect_unbroken_count(job)
