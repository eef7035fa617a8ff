"""Each feature through each interface, at a usual size and at ten times that. No time may grow faster than its work."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ansible_collections.nodemend.hpc.files.common import job_files, job_inputs

from tests.bench.bench_checks import MESSAGES, TWENTY
from tests.bench.made_up import make_up
from tests.integration.loopback import BIN, Loopback
from tests.modules import run_module

TIMES = 10
ALLOWED = 1.3 * TIMES


class Stopwatch:
    """Runs things against one cluster, and keeps their times by name."""

    def __init__(self, cluster, times):
        self.cluster, self._times = cluster, times

    def time(self, name, action, /, *arguments, repeat=1, **options):
        def once():
            began = time.perf_counter()
            result = action(*arguments, **options)
            return time.perf_counter() - began, result

        runs = [once() for _ in range(repeat)]
        self._times[name] = min(took for took, _ in runs)
        return runs[-1][1]

    def command(self, name, *words, **options):
        return self.time(f"command  {name}", self.cluster.nodemend, *(words or name.split()), **options).stdout

    def module(self, what, module, /, **arguments):
        result = self.time(f"module   {what}", run_module, module, env=self.cluster.environment, **arguments)
        assert not result.get("failed"), result
        return result

    def program(self, name, program, *words):
        options = {"env": self.cluster.environment, "stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
        self.time(name, subprocess.run, [BIN / program, *words], **options)


def by_cluster_size(watch, scale):
    """100 nodes and 10,000 ended jobs."""
    cluster, everyone = watch.cluster, f"cn[00001-{100 * scale:05}]"
    make_up(cluster, [f"cn{number:05}" for number in range(1, 100 * scale + 1)], 10_000 * scale)
    for query in (
        *("nodes", "node cn00001", "jobs", "jobs --all", "job 1", "events", "repairs", "repairs open", "repairs 1"),
        *("report", "usage", "test-jobs", "test-jobs results", "token list", "invitation list", "fetch --list", "web"),
    ):
        watch.command(query, repeat=2)
    watch.command("jobs --all --json")
    watch.command("drain all nodes", "drain", everyone, "--reason", "work")
    watch.command("resume them", "resume", everyone)
    for path in ("/v1/nodes", "/v1/jobs?all=1", "/v1/incidents", "/v1/report", "/metrics"):
        watch.time(f"API      {path}", cluster.api.send, "GET", path, repeat=2)
    watch.time("API      drain all nodes", cluster.api.post, "/v1/nodes/drain", {"nodes": everyone, "reason": "work"})
    for path in ("/", "/nodes", "/nodes/cn00001", "/jobs", "/repairs", "/events", "/report"):
        watch.time(f"page     {path}", cluster.api.send, "GET", path, repeat=2)
    watch.module("node: resume all", "node", name=everyone, state="resumed")
    idle = ",".join(node["name"] for node in cluster.api.get("/v1/nodes") if not node["jobs"])
    watch.module("node: drain the idle and wait", "node", name=idle, state="drained", reason="work", wait_for="idle")
    watch.module("job: submit unless its name is live", "job", name="nightly", command="true")
    (source := cluster.root / "live.nodemend.yml").write_text("plugin: nodemend.hpc.nodes")
    watch.program("plugin   inventory", "ansible-inventory", "-i", source, "--graph")
    backup = ("backup", "--config", cluster.root / "server.yml", cluster.root / "backup.db")
    watch.program("server   backup", "nodemend-server", *backup)


def by_job_size(watch, scale):
    cluster = watch.cluster
    loud = f"head -c {scale * 5}M /dev/zero | tr '\\0' x"
    job = watch.command("submit --wait, 5 MiB of output", "submit", "--wait", "--", "sh", "-c", loud).strip()
    watch.command("logs of it", "logs", job)
    watch.time("page     of it", cluster.api.send, "GET", f"/jobs/{job}", repeat=2)
    watch.module("job: the same, waited for", "job", command=["sh", "-c", loud], wait=True)
    fill(cluster.work / "case", 1000 * scale)
    touch = ("--", "sh", "-c", "find . -type f -exec touch {} +")
    job = watch.command("submit --input, 1,000 files", "submit", "--input", "case", *touch).strip()
    watch.command("wait for them to come back", "wait", job)
    watch.command("fetch them", "fetch", job, "--to", "out")
    one = ("--input", "case/0/0", "--array", f"1-{10 * scale}", "--", "sh", "-c", "touch $NODEMEND_ARRAY_INDEX")
    watch.command("submit --wait --input, 10 tasks", "submit", "--wait", *one)
    cluster.nodemend("drain", "n1", "--reason", "to keep jobs waiting")
    (cluster.work / "long.sh").write_text("#SBATCH --time=5 --mem=1\n" * 20 * scale + "true\n" * 2000 * scale)
    watch.command("submit a script of 2,000 lines", "submit", "long.sh")
    array = int(watch.command("submit 1,000 tasks", "submit", "--array", f"1-{1000 * scale}", "--", "true"))
    after = "afterok:" + ":".join(map(str, range(array + 1, array + 100 * scale)))
    watch.command("submit after 100 jobs", "submit", "--dependency", after, "--", "true")
    watch.command("extend the tasks", "extend", array, "--time", "1h")
    watch.command("cancel 100 by id", "cancel", *range(array + 1, array + 100 * scale))
    watch.command("cancel the tasks", "cancel", array)


def by_node_size(watch, scale):
    top = watch.cluster.work
    (top / "nhc.conf").write_text(TWENTY.format(cpus=os.cpu_count()) * scale)
    (top / "checks.yml").write_text(watch.command("import-nhc, 20 lines", "import-nhc", "nhc.conf"))
    watch.command("check, those 20", "check", "--config", "checks.yml", check=False)
    files = {f"file{number}": {"kind": "file", "path": "/etc/passwd"} for number in range(20 * scale)}
    watch.module("health_info, 20 checks", "health_info", checks=files, only=list(files))
    lines = [line.partition("\t")[2] for line in MESSAGES.read_text().splitlines()]
    log = "\n".join(lines[number % len(lines)] for number in range(5000 * scale))
    watch.command("classify-log, 5,000 lines", "classify-log", input=log)
    fill(top / "case", 1000 * scale)
    (volume := top / "volume").mkdir()
    job_files.lay_out(volume, os.getuid())
    case, volume_path = str(top / "case"), str(volume)
    watch.time("node     copy 1,000 files for checkpoints", job_inputs.copy_in, case, case, volume_path, 1 << 40, 1)
    fill(volume / job_files.WORK, 1000 * scale)
    watch.time("node     bring them back, changed", job_files.deliver, volume_path, case, 1)
    watch.module("scratch: 1,000 files", "scratch", path=volume, older_than="0")
    task = {"nodemend.hpc.scratch": {"path": str(top / "case"), "older_than": "0"}}
    (top / "play.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))
    watch.program("playbook the same", "ansible-playbook", top / "play.yml")


def fill(directory, count):
    for number in range(count):
        (directory / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (directory / str(number // 100) / str(number)).write_bytes(os.urandom(1024))


def measure(part, scale):
    times, nodes = {}, ["n1"] if part is by_job_size else []
    with (
        tempfile.TemporaryDirectory() as root,
        Loopback(Path(root), nodes=nodes, agent={"sweep_interval": 3}, quiet=True) as cluster,
    ):
        part(Stopwatch(cluster, times), scale)
    return times


def main():
    print(f"{'ms':<50}{'usual':>8}{f'x{TIMES}':>8}{'ratio':>7}")
    parts = {part.__name__: part for part in (by_cluster_size, by_job_size, by_node_size)}
    for part in map(parts.get, sys.argv[1:] or parts):
        usual, large = measure(part, 1), measure(part, TIMES)
        for name, took in usual.items():
            ratio = large[name] / took
            verdict = "  GROWS FASTER THAN ITS WORK" * (ratio > ALLOWED)
            print(f"{name:<50}{took * 1000:8.0f}{large[name] * 1000:8.0f}{ratio:7.1f}{verdict}", flush=True)


if __name__ == "__main__":
    main()
