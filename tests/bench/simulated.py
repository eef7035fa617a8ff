"""Agents that speak the real protocol over TLS but run nothing, cheap enough to have thousands in one process."""

import asyncio
import hashlib
import json
import random
import ssl
import time

from ansible_collections.nodemend.hpc.plugins.module_utils.client import backoff

CHECKS = [
    {
        "name": f"check{n}",
        "status": "pass",
        "message": "/tmp has 80 GiB free, needs 1 GiB",
        "measurements": {f"m{n}": 1.5},
    }
    for n in range(20)
]


def admit(cluster, names, duty="compute"):
    """Give each simulated node a credential: its own name."""
    grants = [{"name": n, "sha256": hashlib.sha256(n.encode()).hexdigest(), "duties": [duty]} for n in names]
    cluster.server_command("grant", input=json.dumps(grants))


class Connection:
    """HTTP/1.1 with no more than this server needs, since the client shares the machine with what it measures."""

    def __init__(self, port, context, secret):
        self.port, self.context, self.secret, self.streams = port, context, secret, None

    async def post(self, path, body):
        try:
            if self.streams is None or self.streams[0].at_eof():
                self.streams = await asyncio.open_connection(
                    "127.0.0.1", self.port, ssl=self.context, ssl_handshake_timeout=20
                )
            reader, writer = self.streams
            data = json.dumps(body).encode()
            head = (
                f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {self.secret}\r\nContent-Length: {len(data)}"
            )
            writer.write(head.encode() + b"\r\n\r\n" + data)
            answer = await reader.readuntil(b"\r\n\r\n")
            content = await reader.readexactly(int(answer.partition(b"Content-Length: ")[2].partition(b"\r")[0]))
        except (OSError, EOFError):
            self.close()
            raise ConnectionError from None
        assert answer.startswith(b"HTTP/1.1 200"), content
        return json.loads(content)

    def close(self):
        if self.streams:
            self.streams[1].transport.abort()
        self.streams = None


def tls(cluster):
    return ssl.create_default_context(cafile=cluster.ca)


class SimulatedAgent:
    """Ends each job at once, except one named `long`. `delays` collects how late the server answered."""

    def __init__(self, port, context, name, slots, delays, extras=None):
        self.polls, self.reports = Connection(port, context, name), Connection(port, context, name)
        self.delays, self.sequence, self.known, self.outbox = delays, 0, {}, []
        self.status = {
            "capacity": {"slots": slots, "address": "127.0.0.1"},
            "health": {"swept": True, "results": CHECKS},
            "extras": extras or {},
        }
        self.news, self.answered, self.status_sent, self.stages = asyncio.Event(), 0, 0, {}

    async def run(self):
        reporter = asyncio.create_task(self.report_jobs())
        version, interval, pauses = "", 10, backoff(8)
        try:
            while True:
                try:
                    asked = time.monotonic()
                    poll = {"session": "s", "version": version, "known": list(self.known), "wait": interval}
                    orders = await self.polls.post("/v1/agent/poll", poll)
                    if orders["version"] == version and version:
                        self.delays.append(time.monotonic() - asked - min(interval, orders["interval"]))
                    version, interval = orders["version"], orders["interval"]
                    if orders["needs_status"] or time.monotonic() > self.status_sent + 6 * max(interval, 10):
                        await self.report(self.polls, status=self.status)
                        self.status_sent = time.monotonic() - random.uniform(0, 50) * orders["needs_status"]
                    if not orders["needs_status"]:
                        self.answered, pauses = time.monotonic(), backoff(8)
                    self.obey(orders["attempts"])
                    await self.answer_storage(orders["notices"].get("storage"))
                except ConnectionError:
                    await asyncio.sleep(next(pauses))
        finally:
            reporter.cancel()
            self.polls.close()
            self.reports.close()

    def obey(self, orders):
        for order in orders:
            name, attempt = f"{order['job']}.{order['attempt']}", {"job": order["job"], "attempt": order["attempt"]}
            if order["assignment"]:
                spec = order["assignment"]["spec"]
                self.known[name] = spec["name"]
                if spec["checkpoint"]:
                    self.outbox.append({**attempt, "phase": "prepared"})
            elif order["checkpoint"] and self.stages.get(name) != (stage := order["checkpoint"]["stage"]):
                self.stages[name] = stage
                phase = "running" if order["want"] == "run" else "prepared"
                self.outbox.append({**attempt, "phase": phase, "progress": {"done": stage}})
            elif order["want"] == "run" and self.known.get(name) not in (None, "long", "ended"):
                self.known[name] = "ended"
                self.outbox.append({**attempt, "phase": "ended", "outcome": "exited", "exit_code": 0})
        if self.outbox:
            self.news.set()

    async def answer_storage(self, requests):
        """As the file server: all succeed at once."""
        if requests:
            self.status["extras"]["storage"]["results"] = {key: {} for key in requests}
            await self.report(self.polls, status=self.status)

    async def report_jobs(self):
        while await self.news.wait():
            self.news.clear()
            statuses, self.outbox = self.outbox, []
            while not await self.report(self.reports, attempts=statuses):
                await asyncio.sleep(0.1)
            for status in statuses:
                if status["phase"] == "ended":
                    del self.known[f"{status['job']}.{status['attempt']}"]
            if self.stages:
                self.reports.close()

    async def report(self, connection, **news):
        self.sequence += 1
        report, asked = {"session": "s", "sequence": self.sequence, "boot_id": "b", **news}, time.monotonic()
        answer = await connection.post("/v1/agent/report", report)
        self.delays.append(time.monotonic() - asked)
        return answer["accepted"]
