"""What a browser's cookie may do, tried without a browser."""

import http.client
import json
import ssl

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.waiting import wait_for

PAGES = ("/", "/nodes", "/nodes/n1", "/jobs", "/repairs", "/events", "/report")
DRAIN = {"nodes": "n2", "reason": "test"}


class Visitor:
    def __init__(self, cluster, client=None, **options):
        self.cluster, self.cookie, self.key = cluster, "", None
        if client:
            secret = client.post("/v1/browsers/links", options)["path"].partition("#")[2]
            answer = self.send("/v1/browsers", {"secret": secret})
            self.set_cookie, self.key = answer.getheader("Set-Cookie"), json.loads(answer.text)["key"]
            self.cookie = self.set_cookie.partition(";")[0]

    def send(self, path, body=None, key=None):
        context = ssl.create_default_context(cafile=self.cluster.ca)
        connection = http.client.HTTPSConnection("127.0.0.1", self.cluster.port, context=context)
        headers = {"Cookie": self.cookie} | ({"X-Nodemend-Key": key} if key else {})
        connection.request(*(("GET", path, None) if body is None else ("POST", path, json.dumps(body))), headers)
        answer = connection.getresponse()
        answer.text = answer.read().decode()
        connection.close()
        return answer


def test_a_stranger_and_a_host_get_no_page(loopback):
    for path in (*PAGES, "/jobs/1", "/repairs/1", "/find?q=n1"):
        answer = Visitor(loopback).send(path)
        assert (answer.status, "Sign in with a link" in answer.text) == (401, True)
        with pytest.raises(Refused, match="401"):
            loopback.as_host("n2").send("GET", path)
    assert Visitor(loopback).send("/metrics").status == 401
    assert Visitor(loopback).send("/static/..%2Frendering.py").status == 404


def test_the_cookie_alone_opens_the_pages_and_changes_nothing(loopback):
    visitor, other = Visitor(loopback, loopback.api), Visitor(loopback, loopback.api)
    assert {"HttpOnly", "Secure", "SameSite=Lax"} <= set(visitor.set_cookie.split("; "))
    for path in PAGES:
        answer = visitor.send(path)
        assert answer.status == 200
        assert "default-src 'none'" in answer.getheader("Content-Security-Policy")
    assert [visitor.send("/v1/nodes/drain", DRAIN, key).status for key in (None, "guess", other.key)] == [403] * 3
    assert loopback.node("n2")["state"] == "ready"


def test_a_browser_makes_no_credential_and_runs_no_job(loopback):
    visitor = Visitor(loopback, loopback.api)
    job = {"spec": {"directory": "/", "command": ["true"]}}
    for path, body in (("/v1/tokens", {}), ("/v1/invitations", {}), ("/v1/browsers/links", {}), ("/v1/jobs", job)):
        assert visitor.send(path, body, visitor.key).status == 401
    cookie = visitor.cookie.partition("=")[2]
    for secret in (cookie, f"browser:{cookie}", visitor.key):
        with pytest.raises(Refused, match="not signed in"):
            Client(loopback.url, loopback.ca, lambda secret=secret: secret).get("/v1/whoami")


def test_a_wall_has_none_of_its_makers_rights(loopback):
    number = loopback.submit("true")
    wall = Visitor(loopback, loopback.api, wall=True)
    assert wall.key is None
    assert [wall.send(path).status for path in ("/", f"/jobs/{number}")] == [200, 403]
    assert wall.send(f"/v1/jobs/{number}/cancel", {}).status == 403


def test_access_ends_with_its_time_its_revocation_or_the_token_that_gave_it(loopback):
    brief = Visitor(loopback, loopback.api, seconds=0.2)
    wait_for(lambda: brief.send("/").status == 401, "the browser's time to end")

    revoked = Visitor(loopback, loopback.api)
    row = loopback.query("token", "list")[-1]
    assert (row["label"], revoked.send("/").status) == ("browser", 200)
    loopback.nodemend("token", "revoke", row["id"])
    assert revoked.send("/").status == 401

    token = loopback.api.post("/v1/tokens", {})
    child = Visitor(loopback, Client(loopback.url, loopback.ca, lambda: token["token"]))
    assert (child.send("/").status, child.send("/v1/nodes/drain", DRAIN, child.key).status) == (200, 403)
    loopback.api.post("/v1/tokens/revoke", {"id": token["id"]})
    assert child.send("/").status == 401


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nodes/<b>", 404, "&lt;b&gt;"),
        ("/nodes/n[1-2]", 400, "name one node"),
        ("/nodes?q=n[1-999999999]", 400, "more than"),
        ("/nodes?q=%22%3E%3Cb%3E", 200, "&#34;&gt;&lt;b&gt;"),
        ("/nodes?q=n[2-9]&state=", 200, "/nodes/n2"),
        ("/nodes/n1?span=1y", 400, "span"),
        ("/jobs/99999", 404, "no job 99999"),
        ("/jobs?before=x", 400, "before"),
        ("/nowhere/<b>", 404, "no page /nowhere/&lt;b&gt;"),
        ("/repairs/x", 404, "no repair x"),
        ("/report?days=0", 400, "days"),
    ],
)
def test_a_mistyped_address_gets_a_page_that_says_why(loopback, path, status, words):
    answer = Visitor(loopback, loopback.api).send(path)
    assert (answer.status, answer.getheader("Content-Type")) == (status, "text/html; charset=utf-8")
    assert words in answer.text
