"""A server on a small file system of its own, which something else fills."""

import errno
import os
import signal
import socket
import ssl
import subprocess

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.waiting import wait_for


@pytest.fixture
def disk(tmp_path):
    if os.geteuid():
        pytest.skip("mounting a small file system needs root")
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "small", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with open(disk / "filler", "ab", 0) as filler, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        for _ in range(100):
            filler.write(bytes(1 << 20))


@pytest.mark.parametrize("how", [None, signal.SIGKILL, signal.SIGTERM])
def test_the_server_answers_queries_and_refuses_changes_until_there_is_room(disk, make_loopback, how):
    beat = {"interval": 0.5, "grace": 4}
    cluster = make_loopback(server={"state_dir": str(disk / "state"), "heartbeat": beat})
    number = cluster.submit("echo up; until [ -e go ]; do sleep 0.05; done; echo done")
    cluster.wait_for_output(number, "up")
    before = len(cluster.events())
    if how:
        cluster.stop("server", how)
    fill(disk)
    if how:
        cluster.start("server")
    server = cluster.daemons["server"]
    assert cluster.job(number)["state"] == "running"
    fill(disk)
    (cluster.work / "go").touch()
    refused = cluster.nodemend("submit", "--", "true", check=False)
    assert (refused.returncode, "the server's disk is full" in refused.stderr) == (1, True)
    assert [node["state"] for node in cluster.query("nodes")] == ["ready", "ready"]
    assert cluster.output(number) == "up\n"
    (disk / "filler").unlink()
    assert (cluster.wait_for_job(number)["attempts"], cluster.output(number)) == (1, "up\ndone\n")
    assert cluster.wait_for_job(cluster.submit("true"))["id"] == number + 1
    assert (server.poll(), cluster.events()[before:]) == (None, [])


def test_one_user_holds_only_so_many_requests(make_loopback):
    cluster = make_loopback(nodes=["n1"])
    token = cluster.api.post("/v1/tokens", {})["token"]
    context, held = ssl.create_default_context(cafile=cluster.ca), []
    # Each announces a body that counts as 25 requests, and never sends it.
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nContent-Length: 6400000\r\n\r\n"
    for _ in range(40):
        held.append(
            context.wrap_socket(socket.create_connection(("127.0.0.1", cluster.port)), server_hostname="127.0.0.1")
        )
        held[-1].sendall(head.encode())

    def refusal():
        try:
            cluster.api.post("/v1/tokens", {})
        except Refused as error:
            return str(error)

    assert "1,000 requests of one user at once" in wait_for(refusal, "the refusal")
    assert cluster.as_user("other", 4242).post("/v1/tokens", {})
    assert cluster.api.get("/v1/nodes"), "queries are counted apart"
    for connection in held:
        connection.close()
    wait_for(lambda: not refusal(), "the requests to be forgotten")
