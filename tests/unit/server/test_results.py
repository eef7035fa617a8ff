"""What the server does about a checkpointed job's results."""

import asyncio
import html
from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.server.api import Call
from ansible_collections.nodemend.hpc.files.server.web.routes import PageRoutes
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.in_process import ALICE, OPERATOR, ROUTES_BY_PATH, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster

CONFLICT = "files that the job had not seen were kept, and its own are beside them: /home/a/run/<b>out.job-"


@pytest.fixture
def cluster(tmp_path):
    clock, settings = MadeUpClock(), {"keep_jobs": 20, "notify": {"smtp": {}}, "repairs": {}}
    cluster = Cluster(Server(tmp_path, clock, HOSTS, **SETTINGS | settings), clock)
    yield cluster
    cluster.server.crash()


def running(cluster, **spec):
    job = cluster.submit(**{"checkpoint": {}, **spec})
    cluster.wait(2)
    return job


def part_of(cluster, job):
    return next((host, part) for host, part in cluster.parts() if part.job == job)


def checkpoint(cluster, job):
    cluster.server.call(ALICE, "POST", "/v1/jobs/{}/checkpoint", job)
    cluster.wait(2)
    assert cluster.job(job)["checkpoints"]


def cancel(cluster, job):
    cluster.server.call(ALICE, "POST", "/v1/jobs/{}/cancel", job)
    cluster.wait(2)


@pytest.mark.parametrize("array", [[], [1, 2, 3]])
def test_conflicts_are_told_by_wait_job_the_page_and_the_mail(cluster, array):
    job = running(cluster, array=array, mail=["end"])
    last = job + max(len(array) - 1, 0)
    part_of(cluster, last)[1].say(conflicts=[f"{CONFLICT}{last}"])
    for task in range(job, last + 1):
        cluster.finish(task)
        cluster.wait(2)
    server = cluster.server
    server.restart()
    ended = server.call(ALICE, "GET", "/v1/jobs/{}/end", job)
    assert (ended["state"], ended["conflicts"]) == ("completed", [f"{CONFLICT}{last}"])
    assert cluster.job(job)["conflicts"] == ended["conflicts"]
    (mail,) = server.app.store.query("SELECT notice FROM outbox")
    assert f"{CONFLICT}{last}" in mail[0]
    assert html.escape(f"{CONFLICT}{last}") in page_of(server, job)


def page_of(server, job):
    (pages,) = (group for group in server.app.routes if isinstance(group, PageRoutes))
    call = Call(ALICE, SimpleNamespace(match_info={"job": str(job)}, query={}, path=f"/jobs/{job}"))
    return asyncio.run(ROUTES_BY_PATH["GET", "/jobs/{}"].handler(pages, call)).text


def test_a_job_whose_results_wait_is_not_forgotten(cluster):
    cancel(cluster, job := running(cluster))

    def age():
        cluster.wait(60)
        list(cluster.server.app.retention.sweep())

    age()
    assert cluster.job(job)["volume"]
    cluster.server.call(ALICE, "POST", "/v1/jobs/{}/fetched", job)
    assert cluster.server.call(ALICE, "POST", "/v1/jobs/{}/purge", job) == {"changed": True}
    age()
    with pytest.raises(Refused, match="no job"):
        cluster.job(job)


@pytest.mark.sqlite
def test_a_job_that_was_forgotten_while_its_results_waited_gets_a_record_again(cluster):
    cancel(cluster, job := running(cluster))
    server, before = cluster.server, cluster.job(job)
    server.app.jobs.archive.forget(range(job, job + 1))
    server.app.store.execute("DELETE FROM migrations WHERE name LIKE '%forgotten_jobs'")
    server.app.store.commit()
    server.restart()
    cluster.wait(2)
    seen = cluster.job(job)
    assert (seen["user"], seen["volume"], seen["submitted"]) == ("alice", before["volume"], int(before["submitted"]))
    assert "its record had expired" in page_of(server, job)
    server.call(ALICE, "POST", "/v1/jobs/{}/fetched", job)
    server.call(ALICE, "POST", "/v1/jobs/{}/purge", job)
    cluster.wait(2)
    assert cluster.hosts["filer"].paths == set()


def test_the_output_keeps_its_name_on_another_node_and_in_a_job_that_goes_on(cluster):
    job = running(cluster, output="100%%-%j-%N.out")
    host, _ = part_of(cluster, job)
    name = f"100%-{job}-{host.name}.out"
    checkpoint(cluster, job)
    host.power_off()
    cluster.wait(10)
    assert (cluster.job(job)["attempts"], host.name in cluster.job(job)["nodes"]) == (2, False)
    cancel(cluster, job)
    earlier = cluster.job(job)
    later = running(cluster, command=[], checkpoint={"from_job": job})
    assert earlier["output"].endswith(f"/work/{name}")
    assert cluster.job(later)["output"].endswith(f"/work/{name}")
    _, part = part_of(cluster, later)
    assert part.assignment["spec"]["output"] == f"/home/a/run/{name.replace('%', '%%')}"
    assert f"/srv/{part.order['checkpoint']['delivered']}" == earlier["volume"], "it may yet be fetched"


def test_after_a_node_dies_in_mid_delivery_only_the_delivery_is_repeated(cluster):
    job = running(cluster)
    host, part = part_of(cluster, job)
    volume = part.order["checkpoint"]["volume"]
    cluster.finish(job, 3)
    cluster.flow(until=lambda: part.order["checkpoint"]["stage"] == "deliver")
    host.power_off()
    cluster.wait(10)
    assert "may still be running" in cluster.job(job)["reason"]
    cluster.server.restart()
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/fence", nodes=host.name)
    cluster.wait(3)
    (order,) = (part.order["checkpoint"] for other, part in cluster.parts() if other is not host)
    assert (order["volume"], order["finished"], order["image"]) == (volume, {"exit_code": 3, "failure": ""}, None)
