"""The whole API at once: its description, what it makes of any input, and whom it lets in.

No agent here runs jobs, so what Schemathesis submits is only ever queued.
"""

import contextlib
import hashlib
import re

import pytest
import requests
import schemathesis
from ansible_collections.nodemend.hpc.files.server import app  # noqa: F401, for the routes that it declares
from ansible_collections.nodemend.hpc.files.server.api import ROUTES
from ansible_collections.nodemend.hpc.plugins.module_utils.client import read_secret
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.integration.loopback import Loopback

HOSTS = {"worker": ["compute"], "filer": ["storage"], "@runner": ["runner"], "revoked": ["compute", "login", "storage"]}
ADMITTED = {
    "user": {"user", "operator"},
    "operator": {"operator"},
    "host": {"compute", "login", "storage", "runner"},
    **{duty: {duty} for duty in ("compute", "login", "storage", "runner")},
}
OPEN_TO_STRANGERS = {("POST", "/v1/enrol"), ("POST", "/v1/browsers")}
HELD = {"/v1/runner/poll"}
"""Long polls that have no way to ask for a short wait."""
AWKWARD = {
    str: ["\ud800", "\0", "", "1", "worker", "9" * 30, "a[" * 40, "x[1-999999999]"],
    int: [0, 1, -1, 2**63, 10**400],
}
AWKWARD[float] = [1e308, -1e308, 1e-320, 0.0]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """`cluster.secrets` has a credential of every kind, and the server has a node and a few jobs to ask about."""
    beat = {"interval": 0.1, "close_interval": 0.1, "grace": 600}
    with Loopback(tmp_path_factory.mktemp("api"), nodes=(), server={"heartbeat": beat}) as cluster:
        cluster.grant(HOSTS)
        hosts = {"compute": "worker", "storage": "filer", "runner": "@runner", "login": "n1", "revoked": "revoked"}
        cluster.secrets = {kind: read_secret(cluster.root / name / "credential") for kind, name in hosts.items()}
        cluster.server_command("revoke", "revoked")
        owner = cluster.as_user("someone", 4242, operator=True)
        tokens = {"user": {}, "operator": {"operator": True}, "expired": {"operator": True, "seconds": 1e-6}}
        cluster.secrets |= {kind: owner.post("/v1/tokens", wish)["token"] for kind, wish in tokens.items()}
        cluster.secrets["invitation"] = owner.post("/v1/invitations", {})["invitation"]
        ticket = cluster.as_host("n1").post("/v1/agent/vouch", {"user": "someone", "uid": 4242, "operator": True})
        cluster.secrets |= {"unsigned": ticket[:-64] + "0" * 64, "made up": "nodemend_" + "a" * 43, "none": None}
        nothing = hashlib.sha256().hexdigest()
        owner.send("PUT", f"/v1/inputs/{nothing}?size=0")
        for spec in ({}, {"upload": nothing}, {"array": [1, 2]}):
            owner.post("/v1/jobs", {"spec": {"directory": "/", "command": ["true"], **spec}})
        owner.post("/v1/jobs/2/cancel")
        with requests.Session() as cluster.http:
            cluster.http.verify, cluster.http.trust_env = cluster.ca, False
            yield cluster


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"} if secret else {}


def test_the_description_is_valid_and_has_every_route(cluster):
    document = cluster.api.get("/v1/openapi.json")
    schemathesis.openapi.from_dict(document).validate()
    described = {(method.upper(), path): it for path, item in document["paths"].items() for method, it in item.items()}
    assert described.keys() == {(route.method, route.path) for route in ROUTES if route.path.startswith("/v1/")}
    assert all(operation["summary"] for operation in described.values())
    assert len({operation["operationId"] for operation in described.values()}) == len(described)
    assert "SHA-256" in document["components"]["schemas"]["JobSpec"]["properties"]["upload"]["description"]


def test_every_route_turns_away_every_caller_that_it_is_not_for(cluster):
    wrong = []
    for route in ROUTES:
        if (route.method, route.path) in OPEN_TO_STRANGERS or route.path.startswith(("/static/", "/sign-in")):
            continue
        admitted = set().union(*(ADMITTED.get(audience, ADMITTED["user"]) for audience in route.allow))
        for kind, secret in cluster.secrets.items():
            url = cluster.url + re.sub(r"{.*?}", "1", route.path)
            if kind not in admitted:
                status = cluster.http.request(route.method, url, headers=bearer(secret), json={}).status_code
                expected = (401, 403) if "anyone" in route.allow else (403,) if kind in ADMITTED else (401,)
                wrong += [(route.method, route.path, kind, status)] * (status not in expected)
    assert wrong == []


def awkward(data, value):
    """The value with some of its parts replaced by what no schema-driven generator would think of."""
    if isinstance(value, dict):
        return {key: awkward(data, item) for key, item in value.items()}
    if isinstance(value, list):
        return [awkward(data, item) for item in value]
    replace = type(value) in AWKWARD and data.draw(st.integers(0, 4)) == 4
    return data.draw(st.sampled_from(AWKWARD[type(value)])) if replace else value


def ask(cluster, case, data, headers, timeout):
    answer = case.call(cluster.url, cluster.http, headers, timeout=timeout, verify=cluster.ca)
    # A request line of more than 8 KiB is refused by the HTTP parser, in plain text.
    conformance = [content_type_conformance, response_schema_conformance] * (len(answer.request.url) < 8000)
    case.validate_response(answer, checks=[not_a_server_error, *conformance])
    for _ in range(4 * isinstance(case.body, dict)):
        body = awkward(data, case.body)
        assert cluster.http.post(answer.request.url, json=body, headers=headers, timeout=timeout).status_code < 500, (
            body
        )


def fuzz(cluster, operation, route, examples):
    kind = "operator" if {"user", "anyone"} & set(route.allow) else route.allow[0].replace("host", "compute")
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, st.data())
    def answers(case, data):
        for name, real in (("job", ["1", "2", "3", "3_2"]), ("name", ["worker"])):
            if name in case.path_parameters:
                case.path_parameters[name] = data.draw(st.sampled_from([*real, case.path_parameters[name]]))
        for part in (case.query, case.body):
            # A long poll that is asked to wait is no hang.
            with contextlib.suppress(TypeError, ValueError, KeyError, OverflowError):
                part["wait"] = 0.01 if 0 < float(part["wait"]) <= 60 else part["wait"]
        with contextlib.suppress(requests.ReadTimeout) if route.path in HELD else contextlib.nullcontext():
            ask(cluster, case, data, bearer(cluster.secrets[kind]), 0.1 if route.path in HELD else 30)

    answers()


@pytest.mark.parametrize("examples", [5, pytest.param(200, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])])
def test_no_request_makes_the_server_fail_or_hang(cluster, examples, subtests):
    schema = schemathesis.openapi.from_dict(cluster.api.get("/v1/openapi.json"))
    for route in ROUTES:
        if route.path.startswith("/v1/"):
            with subtests.test(f"{route.method} {route.path}"):
                fuzz(cluster, schema[route.path][route.method], route, examples)
    assert not re.search(r"/nodemend/hpc/.*, line \d+", (cluster.root / "server.log").read_text())
