"""A loopback cluster with a real repair runner, and doubles for tests that need many nodes or exact timing."""

import contextlib
import itertools
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.waiting import wait_for

QUICK = {"delay": 0, "cooldown": 0}


def add_runner(cluster, policy, playbooks):
    """Start a runner. `playbooks` maps a name to its tasks, which run on this machine."""
    home = cluster.root / "repairs"
    for name in ("inventory", "playbooks"):
        (home / name).mkdir(parents=True)
    for node in cluster.nodes:
        variables = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_pipelining": True,
            "ansible_python_interpreter": sys.executable,
            "nodemend_scratch_dir": str(cluster.root / node / "scratch"),
            "nodemend_agent_state_dir": str(cluster.root / node / "state"),
        }
        (home / "inventory" / f"{node}.yml").write_text(json.dumps({"all": {"hosts": {node: variables}}}))
    for name, tasks in playbooks.items():
        play = {"hosts": "all", "gather_facts": False, "tasks": tasks}
        (home / "playbooks" / f"{name}.yml").write_text(yaml.safe_dump([play]))
    cluster.grant({"@runner": ["runner"]})
    settings = {
        "server": cluster.url,
        "ca": cluster.ca,
        "credential": str(cluster.root / "@runner" / "credential"),
        "state_dir": str(home / "state"),
        "inventory": str(home / "inventory"),
        "playbooks_dir": str(home / "playbooks"),
        "policy": policy,
    }
    cluster.configure("runner", settings)
    cluster.start("runner")


def repairs(cluster):
    return cluster.api.get("/v1/repairs")[::-1]


def wait_for_status(cluster, node, words):
    """Until the server says this of the node's only open fault."""

    def said():
        (status,) = [each["status"] for each in cluster.api.get("/v1/incidents") if each["node"] == node] or [""]
        assert words in status
        return True

    wait_for(said, f"{node} to be {words!r}")


def let_the_server_review():
    """For showing that something does not happen: the server looks at its incidents twice a second."""
    time.sleep(1.1)


class AgentDouble:
    """Speaks for a node, by default one with no slots. It is heard only when it speaks."""

    def __init__(self, cluster, name):
        self.client, self.sequence, self.session = cluster.as_host(name), itertools.count(), "double"

    def restart(self):
        self.session += "+"
        self.report()
        self.orders()

    def report(self, *faults, swept=True, leaving=False, attempts=(), **status):
        """`status` has any other fields of a NodeStatus."""
        found = [{"name": name, "kind": name.partition(":")[0], "message": f"{name} is broken"} for name in faults]
        status = {"capacity": {}, "health": {"swept": swept, "faults": found}, **status}
        report = {"session": self.session, "sequence": next(self.sequence), "boot_id": "boot", "leaving": leaving}
        self.client.post("/v1/agent/report", {**report, "status": status, "attempts": list(attempts)})

    def orders(self, known=()):
        return self.client.post("/v1/agent/poll", {"session": self.session, "known": list(known)})


def agent_doubles(cluster, count):
    names = [f"d{number}" for number in range(count)]
    cluster.grant({name: ["compute"] for name in names})
    doubles = [AgentDouble(cluster, name) for name in names]
    for double in doubles:
        double.report()
    return doubles


class RunnerDouble:
    """Takes orders and plays nothing."""

    def __init__(self, cluster):
        cluster.grant({"@runner": ["runner"]})
        self.client, self.known = cluster.as_host("@runner"), []
        self.client.patience = 0

    def take(self):
        orders = wait_for(lambda: self.poll(20), "an order")
        self.known += [order["id"] for order in orders]
        return orders

    def poll(self, seconds=1.1):
        with contextlib.suppress(NodemendError):
            return self.client.post("/v1/runner/poll", {"known": self.known}, timeout=seconds)
        return []

    def finish(self, order, status="ok"):
        self.client.post("/v1/runner/result", {"id": order["id"], "status": status})
        self.known.remove(order["id"])


@contextlib.contextmanager
def webhook_double():
    """A receiver with `url`, `received`, their `keys`, and `refusals` still to make with the status `refusal`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            # As Google Chat, it takes no field that it does not know.
            status = server.refusal if server.refusals else 200 if body.keys() == {"text"} else 400
            server.refusals -= bool(server.refusals)
            server.received += [body] * (status == 200)
            server.keys.add(self.headers["Idempotency-Key"])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"" if status == 200 else f"no channel\nat {self.path}".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.received, server.refusals = f"http://127.0.0.1:{server.server_port}/secret", [], 0
        server.refusal, server.keys = 503, set()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
