"""What is looked at directly: bystanders, leaks, logs, drains, and a restored backup. Each yields its findings."""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client, read_secret
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.integration.loopback import BIN, free_port

from .stream import read_outcome

MOST_NEW_DESCRIPTORS = 8
MOST_NEW_KIB = 8 << 10


def bystanders(node):
    if not processes.alive(node.bystander):
        yield f"{node.name}: a process that belonged to no job was killed"
    for path in node.foreign_files:
        if not path.exists():
            yield f"{node.name}: {path.name}, which belonged to no job, was removed"


def leftovers(node):
    """For a node that has no job. The agent and its spawner are all that may be there."""
    agent = node.daemon()
    others = [process for process in node.processes() if process.pid != node.bystander.pid]
    if not agent or [process.name for process in others] != [agent.name] * 2:
        yield f"{node.name} has these processes: {sorted(process.name for process in others)}"
    places = {
        "scratch directories": set(os.listdir(node.scratch)) - {"notes"},
        "attempts": set(os.listdir(node.disk / "state/attempts")),
        "cgroups": {path.name for path in node.cgroup.glob("*/")} - {"supervisors"} if node.cgroup else (),
        "shared memory": [name for name in os.listdir(f"/proc/{node.init.pid}/root/dev/shm") if "faketime" not in name],
        "mounts": re.findall(f"{node.scratch}/\\S+", Path(f"/proc/{node.init.pid}/mountinfo").read_text()),
    }
    yield from (f"{node.name} has leaked {what}: {sorted(names)}" for what, names in places.items() if names)


def footprints(cluster):
    """The descriptors and the KiB of memory of each daemon."""
    found = {}
    for host in (cluster.server, *cluster.hosts):
        pid = host.daemon().pid
        memory = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        found[host.name] = (len(os.listdir(f"/proc/{pid}/fd")), int(memory[1]))
    return found


def growth(before, after):
    for name, (descriptors, memory) in before.items():
        if after[name][0] > descriptors + MOST_NEW_DESCRIPTORS:
            yield f"{name} went from {descriptors} to {after[name][0]} descriptors"
        if after[name][1] > memory + MOST_NEW_KIB:
            yield f"{name} went from {memory} to {after[name][1]} KiB of memory"


def tracebacks(cluster):
    for log in sorted(cluster.root.glob("*.log")):
        last_lines = re.findall(r"Traceback \(most recent call last\):\n(?: .*\n)+(.*)", log.read_text())
        yield from (f"{log.name} has a traceback: {line}" for line in set(last_lines) - {"KeyboardInterrupt"})


class Backup:
    """Taken at once. All that was acknowledged before must be in it."""

    def __init__(self, cluster, orders):
        self._cluster, self._file, client = cluster, cluster.root / "backup.db", cluster.client()
        self._acknowledged = list(orders)
        self._ended = {job["id"] for job in client.get("/v1/jobs", all=True, limit=2000) if job["ended"]}
        cluster.server_command("backup", self._file)

    def restore(self, outcomes):
        """Start a second server from it, and compare that with the first."""
        cluster, state, port = self._cluster, self._cluster.root / "restored", free_port()
        with contextlib.closing(sqlite3.connect(self._file)) as db:
            if (verdict := db.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                yield f"the backup is damaged: {verdict}"
        state.mkdir()
        shutil.copy(self._file, state / "nodemend.db")
        settings = json.loads((cluster.root / "server.yml").read_text())
        cluster.configure("restored", {**settings, "state_dir": str(state), "port": port})
        with open(cluster.root / "restored.log", "wb") as log:
            command = [BIN / "nodemend-server", "run", "--config", cluster.root / "restored.yml"]
            server = subprocess.Popen(command, stderr=log)
        try:
            yield from self._compare(f"https://127.0.0.1:{port}", outcomes)
        finally:
            server.terminate()
            server.wait()

    def _compare(self, url, outcomes):
        cluster, client = self._cluster, self._cluster.client(url)
        for number in self._acknowledged:
            try:
                restored, real = read_outcome(client, number), outcomes[number]
            except Refused:
                yield f"the backup lacks job {number}"
                continue
            if number in self._ended and vars(restored) | {"result": real.result} != vars(real):
                yield f"job {number} is different in the backup"
        for node in cluster.hosts:
            Client(url, cluster.ca, lambda node=node: read_secret(node.home / "credential")).get("/v1/whoami")
        if client.post("/v1/jobs", {"spec": {"directory": "/", "command": ["true"]}})["id"] in outcomes:
            yield "the restored server gave out a job id a second time"
