"""Jobs that print or write without end, beside jobs that do not. The disks are small ones made for the test."""

import base64
import contextlib
import os
import signal
import socket
import threading
import time

import pytest
from ansible_collections.nodemend.hpc.files.agent import local, spool
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.local_socket import ask_agent

from tests.faulty_storage import fill, tmpfs
from tests.integration.server_double import ServerDouble
from tests.waiting import wait_for

MIB = 1 << 20
NEIGHBOUR = "touch up; until [ -e go ]; do head -c 65536 /dev/zero > $TMPDIR/f || exit 9; sleep 0.01; done"


def output(server, job):
    """Put together as the server does it, which keeps the first copy of each byte."""
    whole = bytearray()
    for piece in (piece for piece in server.sent("outputs") if piece["job"] == job):
        assert piece["offset"] <= len(whole)
        whole += base64.b64decode(piece["base64"])[len(whole) - piece["offset"] :]
    return bytes(whole)


def test_on_a_slow_link_jobs_that_print_share_it_and_a_result_goes_ahead_of_them(tmp_path):
    def slow(report):
        time.sleep(sum(len(piece["base64"]) for piece in report["outputs"]) / MIB)
        return {"accepted": True}

    with ServerDouble(tmp_path) as server:
        server.on_report = slow
        server.start_agent()
        for job in (1, 2, 3):
            server.order(job, "yes | head -c 30000000; sleep 600")
        wait_for(lambda: all(len(output(server, job)) > MIB / 8 for job in (1, 2, 3)), "all three to be heard", 20)
        server.order(4, "echo hi")
        wait_for(lambda: (server.state_dir / "attempts/4.1/standing.json").exists() or server.end_of(4), every=0.01)
        ended, before = len(server.reports), [len(output(server, job)) for job in (1, 2, 3)]
        server.wait_for_end(4)
        # One report was under way, and one more may have left before the agent heard of the end.
        assert any(each["outcome"] for report in server.reports[: ended + 3] for each in report["attempts"])
        assert output(server, 4) == b"hi\n"
        wait_for(lambda: len(output(server, 1)) > before[0] + MIB / 4)
        shares = [len(output(server, job)) - start for job, start in zip((1, 2, 3), before, strict=True)]
        assert max(shares) < 2 * min(shares)


def test_output_that_the_server_does_not_take_never_fills_the_disk_and_none_is_lost(tmp_path):
    with tmpfs(tmp_path / "n1/state", "size=16m") as disk, ServerDouble(tmp_path) as server:
        server.start_agent()
        accept, server.on_report = server.on_report, lambda report: None
        for job in (1, 2):
            server.order(job, "seq 2000000")
        wait_for(lambda: os.statvfs(disk).f_bavail * 4096 < 15 * MIB, "the output to pile up")
        server.order(3, "seq 50000")
        wait_for((disk / "attempts/3.1/standing.json").exists, "a modest job to end meanwhile")
        assert os.statvfs(disk).f_bavail * 4096 > 10 * MIB
        server.on_report = accept
        wait_for(lambda: len(output(server, 1)) > MIB)
        server.stop("n1", signal.SIGKILL)
        server.start("n1")
        for job, lines in ((1, 2_000_000), (2, 2_000_000), (3, 50_000)):
            assert server.wait_for_end(job)["exit_code"] == 0
            assert output(server, job).split() == [b"%d" % (line + 1) for line in range(lines)]
        assert not [report for report in server.reports if report["status"] and report["status"]["health"]["faults"]]


def test_output_that_the_server_has_cut_is_sent_no_more_and_the_job_runs_on(tmp_path):
    with tmpfs(tmp_path / "n1/state", "size=16m"), ServerDouble(tmp_path) as server:
        server.on_report = lambda report: {"accepted": True, "cut": ["1.1"] if report["outputs"] else []}
        server.start_agent()
        server.order(1, "yes | head -c 5000000")
        assert server.wait_for_end(1)["exit_code"] == 0
        assert len(server.sent("outputs")) == 1


@pytest.fixture
def small_node(make_loopback, tmp_path):
    with tmpfs(tmp_path / "disk", "size=512m,nr_inodes=20000") as disk:
        yield make_loopback(nodes=["n1"], agent={"scratch_dir": str(disk / "scratch"), "sweep_interval": 0.1})


@pytest.mark.parametrize(
    "careless",
    [
        "trap '' TERM; while :; do head -c 8000000 /dev/zero >> $TMPDIR/big; done",
        "exec 3> $TMPDIR/big; rm $TMPDIR/big; while :; do head -c 8000000 /dev/zero >&3; done",
        "cd $TMPDIR; while :; do n=$((n + 1)); true > $n; done",
    ],
    ids=["bytes", "a removed file", "inodes"],
)
def test_a_job_that_fills_the_scratch_disk_is_stopped_before_its_neighbours_write_fails(small_node, careless):
    neighbour = small_node.submit(f"head -c 200000000 /dev/zero > $TMPDIR/data; {NEIGHBOUR}", scratch=256 * MIB)
    wait_for((small_node.work / "up").exists)
    killed = small_node.wait_for_job(small_node.submit(careless), "failed")
    assert (killed["exit_code"], killed["attempts"], "killed for filling" in killed["reason"]) == (137, 1, True)
    (small_node.work / "go").touch()
    assert small_node.wait_for_job(neighbour)["attempts"] == 1
    small_node.wait_for_node("n1", "ready")


def test_a_neighbour_whose_write_met_one_huge_allocation_starts_again(small_node):
    neighbour = small_node.submit(
        "touch up; until [ -e go ]; do printf %4096s >> $TMPDIR/log || exit 9; sleep 0.002; done"
    )
    wait_for((small_node.work / "up").exists)
    grab = "until fallocate -l $(df --output=avail -B1 $TMPDIR | tail -1) $TMPDIR/all; do :; done; sleep 600"
    assert "killed for filling" in small_node.wait_for_job(small_node.submit(grab), "failed")["reason"]
    (small_node.work / "go").touch()
    small_node.wait_for_job(neighbour)


def test_a_neighbour_that_fails_just_after_a_stop_starts_again_though_the_disk_was_never_seen_full(small_node):
    neighbour = small_node.submit("test -e up && exit; touch up; until [ -e go ]; do sleep 0.02; done; exit 9")
    wait_for((small_node.work / "up").exists)
    careless = small_node.submit("while :; do head -c 8000000 /dev/zero >> $TMPDIR/big; done")
    assert "killed for filling" in small_node.wait_for_job(careless, "failed")["reason"]
    (small_node.work / "go").touch()
    assert "another job had filled" in small_node.wait_for_job(neighbour)["history"][0]["reason"]


@pytest.mark.slow
def test_a_job_with_no_neighbour_is_named_first_and_stopped_later(small_node):
    job = small_node.submit("cat /dev/zero > $TMPDIR/big; sleep 600")
    assert f"job {job} of " in small_node.wait_for_node("n1", "gated")["reason"]
    assert small_node.job(job)["state"] == "running"
    assert "killed for filling" in small_node.wait_for_job(job, "failed")["reason"]
    small_node.wait_for_node("n1", "ready")


def test_no_job_is_stopped_for_what_something_else_has_filled(small_node, tmp_path):
    job = "head -c 30000000 /dev/zero > $TMPDIR/data; touch up$NODEMEND_JOB_ID; until [ -e go ]; do sleep 0.1; done"
    jobs = [small_node.submit(job) for _ in range(2)]
    wait_for(lambda: len(list(small_node.work.glob("up*"))) == 2)
    filler = fill(tmp_path / "disk")
    node = small_node.wait_for_node("n1", "gated")
    assert (len(node["faults"]), "holds" in node["reason"]) == (1, False)
    filler.unlink()
    (small_node.work / "go").touch()
    assert [small_node.wait_for_job(job)["attempts"] for job in jobs] == [1, 1]


def test_a_node_that_a_job_has_filled_names_it_and_is_never_held_for_that(make_loopback, tmp_path):
    with tmpfs(tmp_path / "disk") as disk:
        agent = {"scratch_dir": str(disk / "scratch"), "sweep_interval": 0.1, "checks": {"disk": {"bounces": 2}}}
        cluster = make_loopback(nodes=["n1"], agent=agent)
        for turn in range(3):
            script = f"cat /dev/zero > $TMPDIR/big; until [ -e go{turn} ]; do sleep 0.05; done; exit 3"
            job = cluster.submit(script, exclusive=True)
            wait_for(lambda job=job: f"job {job} of " in cluster.wait_for_node("n1", "gated")["reason"], timeout=10)
            (cluster.work / f"go{turn}").touch()
            failed = cluster.wait_for_job(job, "failed")
            assert (failed["exit_code"], failed["attempts"]) == (3, 1)
            cluster.wait_for_node("n1", "ready")


def test_an_array_that_fills_every_node_is_no_storm_and_no_fault_and_calls_for_no_repair(make_loopback, tmp_path):
    with tmpfs(tmp_path / "n1") as first, tmpfs(tmp_path / "n2") as second:
        disks = {disk.name: {"scratch_dir": str(disk / "scratch")} for disk in (first, second)}
        cluster = make_loopback(per_node=disks)
        script = "cat /dev/zero > $TMPDIR/big; until [ -e go ]; do sleep 0.05; done"
        cluster.submit(script, exclusive=True, array=[1, 2])
        nodes = [cluster.wait_for_node(name, "gated") for name in cluster.nodes]
        assert [(node["faults"], "; job " in node["reason"]) for node in nodes] == [([], True)] * 2
        assert cluster.api.get("/v1/incidents") == []
        (cluster.work / "go").touch()
        for name in cluster.nodes:
            cluster.wait_for_node(name, "ready")
        assert {event["kind"] for event in cluster.events()} == {"ready", "gated"}


def test_a_full_disk_names_the_user_whose_files_fill_it(make_loopback, tmp_path):
    with tmpfs(tmp_path / "disk") as disk:
        cluster = make_loopback(nodes=["n1"], agent={"checks": {"own": {"kind": "disk", "path": str(disk)}}})
        (disk / "filler").touch()
        os.chown(disk / "filler", 54321, -1)
        fill(disk)
        node = cluster.wait_for_node("n1", "gated")
        assert ("uid 54321 holds" in node["reason"], node["faults"]) == (True, [])
        # The operator's rules for purging still get their turn.
        assert len(cluster.api.get("/v1/incidents")) == 1


def test_a_flood_of_one_kind_of_event_pushes_out_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MAX_EVENTS", 10)
    events = spool.Spool(str(tmp_path))
    for kind in ("alert", *["cleaned"] * 20):
        events.add(spool.new_event(kind, "text"))
    assert [event.kind for event in events.events] == ["alert", *["cleaned"] * 9]


@pytest.fixture
def agent_socket(tmp_path):
    server = local.LocalServer()
    server.handlers["echo"] = lambda peer, word: word
    server.listen(str(tmp_path / "agent.sock"))
    threading.Thread(target=server.serve, daemon=True).start()
    return str(tmp_path / "agent.sock")


def test_a_user_who_floods_the_agents_socket_gets_two_threads_and_a_refusal_and_delays_nobody(agent_socket):
    if os.geteuid():
        pytest.skip("calling as another user needs root")
    threads, handle = threading.active_count(), os.open(agent_socket, os.O_PATH)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, handle)
        channels = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(local.MAX_CALLS_PER_USER + 10)]
        os.seteuid(54321)
        try:
            for channel in channels:
                channel.connect(f"/proc/self/fd/{handle}")
        finally:
            os.seteuid(0)
        assert b"which is the limit" in channels[-1].recv(4096)
        assert threading.active_count() <= threads + local.THREADS_PER_USER
        assert ask_agent(agent_socket, "echo", word="here") == "here"


def test_an_oversized_request_to_the_agent_is_refused_by_name(agent_socket):
    with pytest.raises(NodemendError, match="larger than 4 MiB"):
        ask_agent(agent_socket, "echo", word="x" * 6 * MIB)


def test_an_environment_that_no_program_can_take_fails_only_its_job(tmp_path):
    with ServerDouble(tmp_path) as server:
        server.start_agent()
        server.order(1, "true", {"environment": {f"V{index}": "x" * 100_000 for index in range(100)}})
        assert server.wait_for_end(1)["exit_code"] == 126
        assert b"Argument list too long" in output(server, 1)
        server.order(2, "true")
        assert server.wait_for_end(2)["exit_code"] == 0
