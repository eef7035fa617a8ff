"""Jobs on nodes with no shared file system: `submit --input` and `fetch`."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.server.config import read_storage
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.integration.loopback import BIN, Loopback
from tests.integration.relay import Relay
from tests.waiting import wait_for

MIB = 1 << 20


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The command and n2 reach the server through `cluster.relay`."""
    limits = {"max_size": "80M", "keep_free": "10M"}
    cluster = Loopback(tmp_path_factory.mktemp("remote"), server={"transfers": limits}, agent={"shared_storage": False})
    with Relay(cluster.port) as cluster.relay:
        for name in ("n2", "client"):
            cluster.configure(name, {"server": cluster.relay.url})
        with cluster:
            yield cluster


@pytest.fixture
def work(cluster):
    cluster.work = cluster.root / uuid.uuid4().hex
    cluster.work.mkdir()
    cluster.relay.drop_every = None
    return cluster.work


def submit(cluster, script, *options):
    return int(cluster.nodemend("submit", "--input", ".", *options, "--", "sh", "-ec", script).stdout)


def restart_server(cluster, **limits):
    cluster.stop("server", signal.SIGKILL)
    cluster.configure("server", {"transfers": {"max_size": "80M", "keep_free": "10M", **limits}})
    cluster.start("server")


def texts(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


def test_a_job_runs_on_a_private_copy_and_its_changes_come_back(cluster, work):
    (work / "deep").mkdir()
    for name in ("deep/in", "edited", "removed"):
        (work / name).write_text("old\n")
    (work / "run").write_text('#!/bin/sh\npwd; cat link > deep/out; echo new > edited; rm removed; rm -r "$TMPDIR"\n')
    (work / "run").chmod(0o755)
    (work / "link").symlink_to("deep/in")
    before, inode = texts(work), (work / "deep/in").stat().st_ino
    number = submit(cluster, "./run")
    node = cluster.wait_for_job(number)["nodes"][0]
    assert cluster.output(number) == f"{cluster.root / node}/scratch/{number}.1/work\n"
    assert texts(work) == before
    assert not (cluster.root / node / "scratch" / f"{number}.1").exists()
    assert number in [row["job"] for row in cluster.query("fetch", "--list")]
    assert cluster.query("fetch", number)["files"] == 2
    assert texts(work) == {**before, "deep/out": "old\n", "edited": "new\n"}
    assert (work / "deep/in").stat().st_ino == inode
    assert number not in [row["job"] for row in cluster.query("fetch", "--list")]
    assert cluster.query("fetch", number)["files"] == 0


def test_a_job_that_needs_shared_storage_is_told_of_input(cluster, work):
    assert "--input" in cluster.nodemend("submit", "--", "true", check=False).stderr


def test_wait_fetches_the_results_of_a_failed_job_and_keeps_newer_files(cluster, work):
    (work / "notes").write_text("old")
    script = f"echo job > notes; echo mine > {work}/notes; echo partial; exit 3"
    done = cluster.nodemend(
        "submit", "-W", "--input", ".", "-o", work / "%j.out", "--", "sh", "-c", script, check=False
    )
    number = int(done.stdout)
    assert (done.returncode, f"notes.job-{number}" in done.stderr) == (3, True)
    assert f"notes.job-{number}" in cluster.nodemend("job", number).stdout
    assert texts(work) == {"notes": "mine\n", f"notes.job-{number}": "job\n", f"{number}.out": "partial\n"}


def test_every_node_and_every_task_sends_its_own_results(cluster, work):
    (work / "in").write_text("x")
    wide = submit(cluster, "srun sh -c 'cat in > $NODEMEND_NODE'", "--nodes", 2)
    array = submit(cluster, "cat in > task$NODEMEND_ARRAY_INDEX", "--array", "1-3")
    for number in (wide, array):
        cluster.nodemend("wait", number)
        cluster.nodemend("fetch", number)
    assert texts(work) == dict.fromkeys(("in", "n1", "n2", "task1", "task2", "task3"), "x")


def test_a_cancelled_job_gives_back_what_it_had_made(cluster, work):
    number = submit(cluster, "echo so far > made; echo up; sleep 300")
    cluster.wait_for_output(number, "up")
    assert "not yet ended" in cluster.nodemend("fetch", number, check=False).stderr
    cluster.nodemend("cancel", number)
    cluster.wait_for_job(number, "cancelled")
    cluster.nodemend("fetch", number, "--to", "new/place")
    assert texts(work) == {"new/place/made": "so far\n"}


def test_all_four_legs_go_on_across_a_link_that_keeps_dropping(cluster, work):
    data = os.urandom(24 * MIB)
    (work / "in").write_bytes(data)
    relay, carried, drops = cluster.relay, cluster.relay.carried, cluster.relay.drops
    # No transfer that began again from the start could ever end.
    relay.drop_every = 10 * MIB
    cluster.nodemend("submit", "--wait", "--input", "in", "--nodelist", "n2", "--", "cp", "in", "out")
    assert (work / "out").read_bytes() == data
    assert relay.drops - drops >= 8
    assert relay.carried - carried < 8 * len(data)


def interrupt(cluster, after, *arguments):
    """Kill the command once so many bytes have passed. Returns the count from before it began."""
    relay, carried = cluster.relay, cluster.relay.carried
    relay.cut_at = carried + after
    with subprocess.Popen([BIN / "nodemend", *map(str, arguments)], cwd=cluster.work, env=cluster.environment) as run:
        wait_for(lambda: relay.is_cut, "the link to be cut")
        run.kill()
    relay.join()
    return carried


def test_a_killed_command_and_a_killed_server_go_on_where_they_stopped(cluster, work):
    data = os.urandom(64 * MIB)
    (work / "in").write_bytes(data)
    command = ("submit", "--input", "in", "--nodelist", "n1", "--", "cp", "in", "out")
    carried = interrupt(cluster, 48 * MIB, *command)
    restart_server(cluster)
    number = int(cluster.nodemend(*command).stdout)
    assert cluster.relay.carried - carried < 80 * MIB
    cluster.wait_for_job(number)
    carried = interrupt(cluster, 48 * MIB, "fetch", number)
    assert not (work / "out").exists()
    cluster.nodemend("fetch", number)
    assert cluster.relay.carried - carried < 80 * MIB
    assert (sorted(os.listdir(work)), (work / "out").read_bytes() == data) == (["in", "out"], True)


def stored(cluster, number):
    (result,) = cluster.api.get(f"/v1/jobs/{number}/results")[0]["results"]
    return max((cluster.root / "server/transfers").glob(f"*-{result['sha256']}"), key=os.path.getmtime)


def flip_last_byte(path):
    path.write_bytes(path.read_bytes()[:-1] + b"?")


def test_damaged_results_are_not_put_in_place(cluster, work):
    number = submit(cluster, "echo precious > out")
    cluster.wait_for_job(number)
    flip_last_byte(stored(cluster, number))
    assert "checksum" in cluster.nodemend("fetch", number, check=False).stderr
    assert os.listdir(work) == []
    assert number in [row["job"] for row in cluster.query("fetch", "--list")]


def put(client, archive, sha256=None):
    sha256 = sha256 or hashlib.sha256(archive).hexdigest()
    client.send("PUT", f"/v1/inputs/{sha256}?size={len(archive)}", archive)
    return sha256


def test_a_job_never_starts_on_damaged_inputs(cluster, work):
    archive = json.dumps(["in", 0o100644, 4, 0]).encode() + b"\ndata"
    with pytest.raises(Refused, match="checksum"):
        put(cluster.api, archive, "0" * 64)
    with pytest.raises(Refused, match="not on the server"):
        cluster.submit("true", upload="0" * 64)
    sha256 = put(cluster.api, archive)
    flip_last_byte(next((cluster.root / "server/transfers").glob(f"*-{sha256}")))
    job = cluster.wait_for_job(cluster.submit(f"touch {work}/ran", upload=sha256, nodelist="n1"), "failed")
    assert "checksum" in job["reason"]
    assert os.listdir(work) == []


def test_inputs_and_results_are_their_owners_alone(cluster, work):
    number, other = submit(cluster, "echo secret > out"), cluster.as_user("other", 4242)
    cluster.wait_for_job(number)
    sha256 = stored(cluster, number).name.partition("-")[2]
    assert other.get("/v1/results") == []
    for attempt in (
        lambda: other.send("GET", f"/v1/jobs/{number}/results/{sha256}"),
        lambda: other.post(f"/v1/jobs/{number}/results/release", {"discard": True}),
        lambda: other.post("/v1/jobs", {"spec": {"directory": "/", "command": ["a"], "upload": put(cluster.api, b"")}}),
    ):
        with pytest.raises(Refused, match=r"not yours|not on the server"):
            attempt()
    running = submit(cluster, "echo up; sleep 300", "--nodelist", "n1")
    cluster.wait_for_output(running, "up")
    with pytest.raises(Refused, match="no such attempt"):
        cluster.as_host("n2").send("GET", f"/v1/agent/attempts/{running}.1/inputs")
    with pytest.raises(Refused, match="has begun"):
        cluster.as_host("n1").send("GET", f"/v1/agent/attempts/{running}.1/inputs")
    cluster.nodemend("cancel", running)


def test_inputs_past_the_limit_or_unreadable_are_refused_before_they_are_read(cluster, work):
    with open(work / "huge", "wb") as file:
        file.truncate(1 << 40)
    assert (
        "take 1 TiB, and the server takes at most 80 MiB"
        in cluster.nodemend("submit", "--input", ".", "--", "true", check=False).stderr
    )
    assert cluster.nodemend("submit", "--input", "absent", "--", "true", check=False).stderr == (
        "nodemend: cannot read absent: No such file or directory\n"
    )


def test_results_wait_on_the_node_until_the_server_has_room(cluster, work):
    restart_server(cluster, max_size="1M")
    kept, given_up = (submit(cluster, "head -c 2M /dev/zero > out") for _ in range(2))
    for number in (kept, given_up):
        wait_for(lambda n=number: "transfers.max_size" in cluster.job(n)["reason"], "the job to say why it waits")
    cluster.nodemend("cancel", given_up)
    assert (
        "results were lost"
        in wait_for(lambda: cluster.job(given_up)["ended"] and cluster.job(given_up), "the end")["history"][0]["reason"]
    )
    assert "no results" in cluster.nodemend("fetch", given_up, check=False).stderr
    restart_server(cluster)
    cluster.wait_for_job(kept)
    cluster.nodemend("fetch", kept)
    assert (work / "out").stat().st_size == 2 * MIB


def test_only_what_is_fetched_or_unused_expires(cluster, work):
    fetched, waiting = (submit(cluster, f"echo {word} > out") for word in ("fetched", "waiting"))
    for number in (fetched, waiting):
        cluster.wait_for_job(number)
    cluster.nodemend("fetch", fetched, "--to", "first")
    gone, unused = stored(cluster, fetched), put(cluster.api, b"unused")
    blocker = submit(cluster, "sleep 300")
    (work / "late").write_text("late")
    pending = submit(cluster, "cat late", "--dependency", f"afterany:{blocker}")
    cluster.configure("server", {"keep_jobs": 1})
    with contextlib.closing(read_storage(str(cluster.root / "server.yml")).connect()) as db:
        db.execute("UPDATE archives SET used = used - 400 * 86400")
    restart_server(cluster)
    wait_for(lambda: not gone.exists() and not list(gone.parent.glob(f"*-{unused}")), "expiry")
    wait_for(lambda: cluster.nodemend("job", fetched, check=False).returncode, "the fetched job to be forgotten")
    cluster.nodemend("cancel", blocker)
    cluster.wait_for_job(pending)
    cluster.nodemend("fetch", waiting)
    assert (work / "out").read_text() == "waiting\n"


def test_results_are_read_with_the_users_rights_alone():
    if os.geteuid():
        pytest.skip("running a job as another user needs root")
    with (
        tempfile.TemporaryDirectory() as top,
        Loopback(Path(top), nodes=["n1"], agent={"single_user": False, "min_uid": 1}) as cluster,
    ):
        os.chmod(top, 0o755)
        user, work = cluster.as_user("daemon", 1), cluster.root / "n1/scratch/1.1/work"
        script = f"ln -s {top}/key.pem link; id -un > own; chmod 0 own; until test -e planted; do sleep 0.1; done"
        user.post("/v1/jobs", {"spec": {"directory": "/", "command": ["sh", "-c", script], "upload": put(user, b"")}})
        wait_for((work / "own").exists, "the job to start")
        (work / "shut").mkdir(0o700)
        (work / "planted").touch(0o600)
        assert "all came but 2 that the job's user cannot read" in cluster.wait_for_job(1, "failed")["reason"]
        assert "--to" in cluster.nodemend("fetch", 1, check=False).stderr
        cluster.nodemend("fetch", 1, "--to", ".")
        assert sorted(os.listdir(cluster.work)) == ["link", "own"]
        assert ((cluster.work / "link").is_symlink(), (cluster.work / "own").read_text()) == (True, "daemon\n")
        assert [row["job"] for row in user.get("/v1/results")] == [1], "an operator's copy is no fetch"
