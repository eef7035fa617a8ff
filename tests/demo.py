"""`make demo`: provisions a cluster on this machine, breaks it, and checks each step as it heals itself."""

import shutil
import signal
import sys
import tempfile
import textwrap
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.lab.harness.system import CHECKOUT, LabError
from tests.local_cluster import LocalCluster
from tests.waiting import wait_for

STORY = CHECKOUT / "tests/story"
NODES = ["n1", "n2", "n3"]
BY_HAND = """
To try it by hand:

  make up
  export NODEMEND_CONFIG=$PWD/.cluster/client.yml PATH=$PWD/.venv/bin:$PATH
  nodemend submit --wait -- echo hello && nodemend logs 1
  cp tests/story/licence .cluster/n2/checks.d/ && touch .cluster/n2/licence.lock    # n2 falls sick
  sleep 5 && nodemend nodes
  rm .cluster/n2/licence.lock                                                       # and recovers
  make down"""


def expect(holds, failure):
    if not holds:
        raise LabError(failure)


def say(text):
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def show(cluster, *arguments):
    say(f"$ nodemend {' '.join(arguments)}\n{cluster.nodemend(*arguments).stdout}")


def add_up(cluster, last, *options):
    """A job whose right output is known."""
    return cluster.submit(*options, "--", "sh", "-c", f"seq {last} | awk '{{s += $1}} END {{print s}}'; sleep 1"), last


def check_sums(cluster, sums):
    """Returns the nodes that ran them."""
    nodes = set()
    for job, last in sums:
        nodes.update(cluster.wait_for_job(job, "completed")["nodes"])
        printed = cluster.output(job)
        expect(printed == f"{last * (last + 1) // 2}\n", f"job {job} added 1 to {last} and printed {printed!r}")
    return sorted(nodes)


def provision(cluster):
    """site.yml provisions a server, a repair runner and three nodes, over TLS, with no root"""
    policy = {"ladders": {"licence": ["unlock_licence"]}, "delay": 0}
    cluster.playbook("site", nodemend_repair_policy=policy, nodemend_repair_playbooks_dir=str(STORY / "playbooks"))
    for node in NODES:
        shutil.copy(STORY / "licence", cluster.directory / node / "checks.d")
        cluster.wait_for_node(node, "ready")
    show(cluster, "nodes")


def leak(cluster):
    """A job leaks a daemon and files, and they are removed"""
    job = cluster.submit(STORY / "leaky.sh", cluster.work / "go")
    wait_for(lambda: "files" in cluster.output(job), "the job to leak")
    left = dict(line.split(" ", 1) for line in cluster.output(job).splitlines())
    daemon, junk = processes.read(int(left["daemon"])), Path(left["files"], "junk")
    expect(daemon and junk.exists(), "the job leaked nothing")
    say(f"Job {job} has detached process {daemon.pid} and written {junk.stat().st_size:,} bytes of scratch.")
    (cluster.work / "go").touch()
    cluster.wait_for_job(job, "completed")
    wait_for(lambda: not processes.alive(daemon) and not junk.parent.exists(), "the leftovers to go", timeout=30)
    say("The job has ended. The process and the scratch directory are gone.")


def fall_sick(cluster):
    """n2 falls sick and takes no jobs, while the others carry on"""
    cluster.nodemend("repairs", "pause", "--reason", "the demo wants a look first")
    (cluster.directory / "n2/licence.lock").touch()
    expect("stale lock" in cluster.wait_for_node("n2", "gated")["reason"], "n2 is gated for another reason")
    show(cluster, "nodes")
    ran = check_sums(cluster, [add_up(cluster, 1000 + number, "--tasks-per-node", 4) for number in range(6)])
    expect(ran == ["n1", "n3"], f"the jobs ran on {ran}")
    say("Six jobs, each wanting a whole node, ran on n1 and n3 and printed the right sums.")


def repair(cluster):
    """A playbook repairs n2"""
    say("Repairs were paused for that look. They now resume.")
    cluster.nodemend("repairs", "resume")

    def repaired():
        return [(each["node"], each["playbook"]) for each in cluster.query("repairs") if each["outcome"] == "repaired"]

    expect(wait_for(repaired, "a repair") == [("n2", "unlock_licence")], "another repair ran")
    expect(not (cluster.directory / "n2/licence.lock").exists(), "the lock is still there")
    show(cluster, "repairs")


def rejoin(cluster):
    """n2 rejoins and runs jobs again"""
    cluster.wait_for_node("n2", "ready")
    expect(check_sums(cluster, [add_up(cluster, 2000, "--nodelist", "n2")]) == ["n2"], "the job ran elsewhere")
    show(cluster, "nodes")
    show(cluster, "jobs", "--all")


def tell_story(cluster):
    for number, step in enumerate((provision, leak, fall_sick, repair, rejoin), 1):
        print(f"\n{number}. {step.__doc__}", flush=True)
        step(cluster)


def main():
    started = time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    (CHECKOUT / ".cache").mkdir(exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=CHECKOUT / ".cache") as root, LocalCluster(Path(root)) as cluster:
            tell_story(cluster)
    except (LabError, TimeoutError, RuntimeError, AssertionError) as error:
        return f"\nThe demo failed: {error}"
    except KeyboardInterrupt:
        return 130
    print(f"\nEvery step held, in {time.monotonic() - started:.0f} s, and the demo's cluster is removed.\n{BY_HAND}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
