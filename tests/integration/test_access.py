"""A user speaks only for their jobs, and a node only for itself."""

import base64
import contextlib
import socket

import pytest
from ansible_collections.nodemend.hpc.files.server import listener
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError, Refused

from tests.integration.loopback import write_certificate
from tests.waiting import wait_for


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as raised:
        call(*arguments, **options)
    return raised.value.status


def test_another_user_can_neither_see_nor_touch_a_job(loopback):
    number = loopback.wait_for_job(loopback.submit("echo private; exit 1"), "failed")["id"]
    bob = loopback.as_user("bob", 2001)
    for tail in ("", "/output", "/end"):
        assert refusal(bob.get, f"/v1/jobs/{number}{tail}") == 403
    assert refusal(bob.post, f"/v1/jobs/{number}/cancel") == 403
    spec = {"directory": "/", "command": ["true"], "dependencies": [{"condition": "afterok", "job": number}]}
    assert refusal(bob.post, "/v1/jobs", {"spec": spec}) == 403
    assert refusal(bob.post, "/v1/jobs", {"spec": {**spec, "dependencies": [], "priority": 101}}) == 403
    assert bob.get("/v1/jobs", all=True) == bob.get("/v1/events", job=number) == []
    assert loopback.events(job=number)


def test_a_node_runs_nothing_for_a_user_whom_it_does_not_serve(loopback):
    request = {"spec": {"directory": "/", "command": ["touch", str(loopback.work / "ran")]}}
    job = loopback.wait_for_job(loopback.as_user("carol", 2002).post("/v1/jobs", request)["id"], "failed")
    assert "not for carol" in job["reason"]
    assert not (loopback.work / "ran").exists()


def test_a_node_cannot_report_on_anothers_job_or_vouch(loopback):
    number = loopback.submit("echo up; until [ -e go ]; do sleep 0.05; done", nodelist="n1")
    loopback.wait_for_output(number, "up")
    loopback.grant({"n9": ["compute"]})
    stranger, attempt = loopback.as_host("n9"), {"job": number, "attempt": 1}
    report = {
        "session": "s",
        "sequence": 1,
        "boot_id": "b",
        "status": {"capacity": {}, "health": {}},
        "attempts": [{**attempt, "phase": "ended", "outcome": "exited", "exit_code": 9}],
        "outputs": [{**attempt, "offset": 3, "base64": base64.b64encode(b"forged").decode()}],
        "events": [{"key": "k", "time": 1, "kind": "cleaned", "message": "forged", "job": number}],
    }
    assert stranger.post("/v1/agent/report", report)["accepted"]
    assert refusal(stranger.post, "/v1/agent/vouch", {"user": "root", "uid": 0, "operator": True}) == 403
    (loopback.work / "go").touch()
    loopback.wait_for_job(number)
    assert (loopback.output(number), loopback.events(job=number)) == ("up\n", [])
    loopback.server_command("revoke", "n9")
    wait_for(lambda: "n9" not in [node["name"] for node in loopback.api.get("/v1/nodes")], "n9 to be forgotten")
    assert refusal(stranger.get, "/v1/whoami") == 401


def test_a_token_works_until_revoked_and_is_stored_nowhere(loopback):
    token = loopback.nodemend("token", "create", "--label", "laptop").stdout.strip()
    env = {"NODEMEND_TOKEN": token}
    loopback.nodemend("submit", "--wait", "--", "env", env=env)
    assert "operator" in loopback.nodemend("drain", "n1", "--reason", "x", env=env, check=False).stderr
    assert loopback.nodemend("token", "create", env=env, check=False).returncode
    assert not any(token.encode() in file.read_bytes() for file in (loopback.root / "server").glob("nodemend.db*"))
    loopback.nodemend("token", "revoke", loopback.query("token", "list")[0]["id"])
    assert "not signed in" in loopback.nodemend("jobs", env=env, check=False).stderr


def test_callers_that_never_speak_do_not_shut_the_others_out(loopback):
    with contextlib.ExitStack() as idle:
        for _ in range(listener.AT_ONCE + 50):
            idle.enter_context(socket.create_connection(("127.0.0.1", loopback.port)))
        assert loopback.as_host("n2").get("/v1/whoami", timeout=20)["name"] == "n2"


def test_a_server_of_another_cluster_is_not_trusted(loopback, tmp_path):
    write_certificate(tmp_path)
    with pytest.raises(NodemendError, match="is not trusted"):
        Client(loopback.url, str(tmp_path / "ca.pem"), lambda: "secret").get("/v1/whoami")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not JSON"),
        (b'{"spec": {"directory": "/", "comand": ["true"]}}', "spec.comand: unknown key"),
        (b'{"spec": {"directory": "/", "command": ["a\\u0000"]}}', "NUL"),
        (b'{"spec": {"directory": "/", "command": ["a"], "time_limit": NaN}}', "spec.time_limit"),
        (b" " * (17 << 20), "larger than 16 MiB"),
    ],
    ids=["broken", "mistyped", "nul", "nan", "huge"],
)
def test_a_bad_request_names_its_cause(loopback, body, cause):
    with pytest.raises(Refused, match=cause):
        loopback.api.send("POST", "/v1/jobs", body)
