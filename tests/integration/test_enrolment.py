"""Machines that join on an invitation, also through a proxy, and are forgotten."""

import contextlib
import http.client
import json
import secrets
import select
import shutil
import signal
import socket
import socketserver
import threading

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client, trust
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.integration.loopback import Loopback
from tests.waiting import wait_for

QUICK = {"heartbeat": {"interval": 0.3, "grace": 3}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("cluster"), nodes=("n1",), server=QUICK) as cluster:
        yield cluster


@contextlib.contextmanager
def proxy_double(port):
    """Tunnels to one port of loopback and nowhere else, and lists what it was asked for."""
    asked = []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().decode().split()[:2])
            while self.rfile.readline().strip():
                pass
            with socket.create_connection(("127.0.0.1", port)) as server, contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                peers = {self.connection: server, server: self.connection}
                while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                    peers[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}", asked
        finally:
            proxy.shutdown()


def invite(cluster, *options):
    return cluster.nodemend("invitation", "create", *options).stdout


def enrol(cluster, machine, invitation, *, name=None, check=True, **settings):
    """A machine is made from an image, which has n1's config and no credential."""
    if machine not in cluster.duties:
        home = cluster.root / machine
        places = {key: str(home / key) for key in ("credential", "state_dir", "scratch_dir", "socket")}
        image = json.loads((cluster.root / "n1.yml").read_text())
        cluster.configure(machine, {**image, **places, "name": "image", "duties": ["compute"], **settings})
        cluster.duties[machine] = ["compute"]
    config = cluster.root / f"{machine}.yml"
    return cluster.nodemend("enrol", "--config", config, "--name", name or machine, input=invitation, check=check)


def names(cluster):
    return [node["name"] for node in cluster.api.get("/v1/nodes")]


def test_a_machine_joins_through_a_proxy_runs_a_job_and_is_forgotten(cluster):
    with proxy_double(cluster.port) as (proxy, asked):
        enrol(cluster, "cloud-1", invite(cluster, "--forget-after", "3s").replace("\n", "\r\n"), proxy=proxy)
        # The drain keeps it on the books, however long its agent takes to start.
        cluster.api.post("/v1/nodes/drain", {"nodes": "cloud-1", "reason": "starting"})
        cluster.start("cloud-1")
        cluster.wait_for_node("cloud-1", "drained")
        cluster.api.post("/v1/nodes/resume", {"nodes": "cloud-1"})
        cluster.wait_for_node("cloud-1", "ready")
        assert cluster.nodemend("submit", "--wait", "--nodelist", "cloud-1", "--", "true").returncode == 0
        cluster.stop("cloud-1", signal.SIGKILL)
    assert len(asked) > 1
    assert all(request == ["CONNECT", f"127.0.0.1:{cluster.port}"] for request in asked)
    wait_for(lambda: "cloud-1" not in names(cluster), "it to be forgotten")
    assert "n1" in names(cluster)
    assert {"enrolled", "forgotten"} <= {event["kind"] for event in cluster.events(node="cloud-1")}
    with pytest.raises(Refused, match="not signed in"):
        cluster.as_host("cloud-1").get("/v1/whoami")


def test_a_machine_that_is_drained_or_was_provisioned_since_is_not_forgotten(cluster):
    invitation = invite(cluster, "--places", "3", "--forget-after", "4s")
    enrol(cluster, "drained", invitation)
    cluster.api.post("/v1/nodes/drain", {"nodes": "drained", "reason": "keep it"})
    enrol(cluster, "adopted", invitation)
    cluster.grant({"adopted": ["compute"]})
    enrol(cluster, "gone", invitation)
    wait_for(lambda: "gone" not in names(cluster), "the last one to be forgotten")
    assert {"drained", "adopted"} <= set(names(cluster))


def test_an_invitation_admits_only_what_it_says(cluster):
    invitation = invite(cluster, "--prefix", "n")
    assert "names that start with n, not for other" in enrol(cluster, "other", invitation, check=False).stderr
    assert "already has a host n1" in enrol(cluster, "other", invitation, name="n1", check=False).stderr
    assert cluster.as_host("n1").get("/v1/whoami")["name"] == "n1"
    enrol(cluster, "n7", invitation)
    enrol(cluster, "n7", invitation)
    assert cluster.as_host("n7").get("/v1/whoami")["duties"] == ["compute"]
    assert "used up" in enrol(cluster, "n8", invitation, check=False).stderr


def test_an_expired_revoked_or_missing_invitation_admits_nobody(cluster):
    expired = cluster.api.post("/v1/invitations", {"seconds": 0.001})["invitation"]
    revoked = invite(cluster, "--prefix", "late")
    cluster.nodemend("invitation", "revoke", cluster.query("invitation", "list")[-1]["id"])
    for invitation in (expired, revoked, "made up"):
        assert "wrong, expired or revoked" in enrol(cluster, "late", invitation, check=False).stderr
    assert "holds no invitation" in enrol(cluster, "late", "", check=False).stderr
    assert "late" not in names(cluster)


def boot(cluster, machine, invitation, **options):
    """A stateless machine has lost all that it had."""
    if machine in cluster.daemons:
        cluster.stop(machine, signal.SIGKILL)
    shutil.rmtree(cluster.root / machine, ignore_errors=True)
    checks = {"kernel_log": {"path": str(cluster.root / f"{machine}.kern")}}
    (cluster.root / f"{machine}.kern").write_text("")
    return enrol(cluster, machine, invitation, stateless=True, checks=checks, **options)


def test_a_stateless_node_returns_with_its_gate_and_its_baseline(cluster):
    terms = {"stateless": True, "forget_after": 0.1, "seconds": 600}
    invitation = cluster.api.post("/v1/invitations", terms)["invitation"]
    boot(cluster, "ram", invitation)
    cluster.start("ram")
    cluster.wait_for_node("ram", "ready")
    (cluster.root / "ram.kern").write_text("EDAC MC0: 1 UE memory read error\n")
    cluster.wait_for_node("ram", "gated")
    baseline, earlier = (
        (cluster.root / "ram/state_dir/baseline.json").read_text(),
        (cluster.root / "ram/credential").read_text(),
    )
    cluster.stop("ram", signal.SIGKILL)
    cluster.wait_for_node("ram", "down")
    cluster.stop("server", signal.SIGKILL)
    cluster.start("server")

    boot(cluster, "ram", invitation)
    assert (cluster.root / "ram/state_dir/baseline.json").read_text() == baseline
    cluster.start("ram")
    wait_for(lambda: any(each["name"] == "kernel_log" for each in cluster.node("ram")["checks"]), "a sweep")
    assert "MC0" in cluster.wait_for_node("ram", "gated")["reason"]
    cluster.nodemend("clear", "ram", "kernel_log")
    cluster.wait_for_node("ram", "ready")
    boot(cluster, "ram", invitation)
    cluster.start("ram")
    cluster.wait_for_node("ram", "ready")
    cluster.stop("ram")
    with pytest.raises(Refused, match="not signed in"):
        Client(cluster.url, cluster.ca, earlier.strip).get("/v1/whoami")


def test_only_the_same_machine_returns_and_only_while_it_is_welcome(cluster):
    made = cluster.api.post("/v1/invitations", {"stateless": True, "prefix": "diskless"})
    assert "made with --stateless" in boot(cluster, "diskless", invite(cluster), check=False).stderr
    boot(cluster, "diskless", made["invitation"])

    def ask(name, source):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", cluster.port, source_address=(source, 0), context=trust(cluster.ca)
        )
        with contextlib.closing(connection):
            body = {"invitation": made["invitation"], "name": name, "sha256": secrets.token_hex(32)}
            connection.request("POST", "/v1/enrol", json.dumps(body), {"Content-Type": "application/json"})
            return json.load(connection.getresponse()).get("error", "")

    assert "joined from another address than 127.0.0.2" in ask("diskless", "127.0.0.2")
    assert "used up" in ask("n1", "127.0.0.1")
    assert ask("diskless", "127.0.0.1") == ""
    assert made["id"] in [each["id"] for each in cluster.query("invitation", "list")]
    cluster.server_command("revoke", "diskless")
    assert "used up" in ask("diskless", "127.0.0.1")


def test_only_operators_invite(cluster):
    for caller in (cluster.as_user("bob", 1001), cluster.as_host("n1")):
        with pytest.raises(Refused, match="operator callers only"):
            caller.post("/v1/invitations")
