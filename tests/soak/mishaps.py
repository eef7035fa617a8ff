"""Breaks something in the lab just while self-verifying jobs are saved, restored or ended."""

import contextlib
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.waiting import wait_for

from .checked_job import GONE_WRONG, SUPERVISORS, CheckedJob, install_programs, keep_logs
from .holdings import Holdings

PER_JOB = 12
WINDOW = {"saved": 0.7, "restored": 1.5, "ended": 1.5}
"""About how many seconds each takes. The mishap comes at a random moment within that."""


def kill_criu(job, node, luck):
    """The next one to run there, early or late in its work."""

    def running():
        found = map(processes.read, job.machine.pids(node, SUPERVISORS))
        return [process for process in found if process and process.name == "criu"]

    with contextlib.suppress(TimeoutError):
        victim = wait_for(running, timeout=2, every=0.002)[0]
        time.sleep(luck.uniform(0, 0.05))
        return processes.send(victim, signal.SIGKILL)
    return False


def kill_a_helper(job, node, luck):
    """One process among the supervisor, its forks and the programs that they run."""
    found = list(job.supervisors(node))
    return bool(found) and processes.send(luck.choice(found), signal.SIGKILL)


def kill_the_agent(job, node, luck):
    job.machine.on(node, "systemctl", "kill", "--signal=KILL", "nodemend-agent")
    return True


def kill_the_file_servers_agent(job, node, luck):
    return kill_the_agent(job, "head", luck)


def kill_the_server(job, node, luck):
    job.machine.on("head", "systemctl", "kill", "--signal=KILL", "nodemend-server")
    return True


def cut_the_node_off(job, node, luck):
    """For less or for longer than the server waits."""
    job.machine.cut(node)
    time.sleep(luck.uniform(1, 12))
    job.machine.join(node)
    return True


def pull_the_plug(job, node, luck):
    job.machine.kill(node)
    job.machine.start(node)
    return True


def pull_the_servers_plug(job, node, luck):
    """It is the file server's too, though the lab's nodes keep the job storage."""
    return pull_the_plug(job, "head", luck)


MISHAPS = (
    kill_criu,
    kill_a_helper,
    kill_the_agent,
    kill_the_file_servers_agent,
    kill_the_server,
    cut_the_node_off,
    pull_the_plug,
    pull_the_servers_plug,
)
"""Each returns whether it found its victim."""


def strike(job, moment, mishap, luck):
    """Returns once the job has got over it, and says whether it struck."""
    nodes = job.wait_for(lambda seen: seen["state"] == "running", "it was running")["nodes"]
    with ThreadPoolExecutor() as pool:
        if moment == "saved":
            pool.submit(job.nodemend, "checkpoint", check=False, timeout=120)
        elif moment == "restored":
            job.kill_supervisor(luck.choice(nodes))
        else:
            job.open_gates("stop")
        if mishap is not kill_criu:
            time.sleep(luck.uniform(0, WINDOW[moment]))
        struck = mishap(job, luck.choice(nodes), luck)
    wait_until_mended(job.cluster)
    if moment != "ended":
        wait_for_work(job)
    return struck


def wait_until_mended(cluster):
    for host in cluster.machine.hosts:
        wait_for(lambda host=host: cluster.machine.ok(host, "systemctl is-active nodemend-agent"), "its agent")
    for node in cluster.machine.nodes:
        cluster.wait_for_node(node, "ready")


def wait_for_work(job):
    """Output shrinks at a rollback, so it must grow within one attempt."""
    lengths = {}

    def advanced(seen):
        length = len(job.output())
        lengths[seen["attempts"]] = min(length, lengths.get(seen["attempts"], length))
        return seen["state"] == "running" and length > lengths[seen["attempts"]] + len("step 10\n")

    job.wait_for(advanced, "it computed again", timeout=60)


def live_through(job, count, luck, counts):
    """The violations. The last mishap comes as the job ends."""
    story = []
    try:
        job.wait_for_output("step 10")
        job.checkpoint()
        for moment in [*luck.choices(("saved", "restored"), (2, 1), k=count - 1), "ended"]:
            mishap = luck.choice(MISHAPS)
            story.append(f"{time.strftime('%T')} {mishap.__name__} as it is {moment}")
            counts["mishaps" if strike(job, moment, mishap, luck) else "mishaps that missed"] += 1
        job.wait_for_end()
        problems = list(job.differences())
    except GONE_WRONG as error:
        problems = [f"{str(error)[:100]}; its last events: {[e['message'] for e in job.all_events()[-4:]]}"]
        job.nodemend("cancel", check=False)
    if not problems:
        job.nodemend("purge")
    return [f"job {job.id}: {problem}\n  after {'; '.join(story)}" for problem in problems]


def run_in_lab(root, seed, count, cluster):
    install_programs(cluster.machine)
    counts, violations, holdings, luck = Counter(), [], Holdings(cluster.machine), random.Random(seed)
    for done in range(0, count, PER_JOB):
        job = luck.choice((CheckedJob.with_mpi, CheckedJob.with_mpi, CheckedJob.with_files))(cluster)
        found = live_through(job, min(PER_JOB, count - done), luck, counts)
        violations += found
        print(*(f"{number:,} {name};" for name, number in counts.items()), *found, flush=True)
    keep_logs(cluster, root)
    return {"counts": counts, "violations": violations + holdings.leaks()}
