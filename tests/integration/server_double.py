"""Stands in for the server, so that a test can give a real agent any orders and see its reports."""

import json
import os
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.integration.loopback import Loopback
from tests.waiting import wait_for


class ServerDouble(Loopback):
    """One agent, n1. `orders` is laid over each answer to a poll, and `on_report` may delay or answer a report."""

    def __init__(self, root, **agent):
        super().__init__(root, nodes=["n1"], agent=agent)
        self.orders, self.reports, self.state_dir = {"attempts": []}, [], root / "n1/state"
        self.on_report = lambda report: {"accepted": True}
        (root / "n1/credential").write_text("secret")

    def __enter__(self):
        double = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                answer = double._answer(self.path.rpartition("/")[2], body)
                data = json.dumps(answer).encode()
                self.wfile.write(
                    b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (200 if answer else 503, len(data), data)
                )

        self._http = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._http.handle_error = lambda *_: None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca, self.root / "key.pem")
        self._http.socket = context.wrap_socket(self._http.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self._http.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        super().__exit__()
        self._http.shutdown()
        self._http.server_close()

    def _answer(self, route, body):
        if route == "poll":
            time.sleep(0.05)
            attempts = [order for order in self.orders["attempts"] if not self.end_of(order["job"])]
            return {
                "version": "1",
                "interval": 1,
                "needs_status": not self.reports,
                **self.orders,
                "attempts": attempts,
            }
        if route == "report" and (answer := self.on_report(body)):
            self.reports.append(body)
            return answer
        return None

    def start_agent(self):
        """Return once the node takes jobs."""
        before = len(self.reports)
        self.start("n1")
        wait_for(lambda: any(r["status"] and r["status"]["health"]["swept"] for r in self.reports[before:]), "a sweep")

    def order(self, job, script, spec=None, **fields):
        """Give the node a job, and return the order, which the test may go on changing."""
        spec = {"directory": str(self.work), "command": ["sh", "-c", script], **(spec or {})}
        given = {"job": job, "attempt": 1, "user": "user", "uid": os.geteuid(), "spec": spec, "nodes": ["n1"]}
        order = {"job": job, "attempt": 1, "want": "run", "assignment": given, **fields}
        self.orders["attempts"].append(order)
        return order

    def sent(self, part):
        """All the `attempts`, `outputs` or `events` of the reports so far."""
        return [item for report in self.reports for item in report[part]]

    def end_of(self, job):
        return next((each for each in self.sent("attempts") if (each["job"], each["phase"]) == (job, "ended")), None)

    def wait_for_end(self, job):
        return wait_for(lambda: self.end_of(job), f"the end of job {job}")
