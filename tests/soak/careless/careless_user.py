"""Alice, who does at once every careless thing that a cluster meets, and must be told what came of each.

What she writes and opens is bounded, at more than the small file systems hold.
"""

import base64
import contextlib
import os
import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.nodemend.hpc.files.cli.server import newest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from .small_cluster import NODES

AGAIN = "--array 1-300%1"
"""A job that is stopped comes back."""
FOR_EVER = "while sleep 0.3; do date; done"
YIELD = "(echo 19 > /proc/self/autogroup; renice 19 $$) > /dev/null 2>&1"
"""On a real cluster her jobs would not compute on the server's CPUs."""
OOPS = "Oops: 0000 [#1]"
FOLLOWERS = 12
MOVED_FROM, TMP_FILLED = "c2", "c3"


def fill(place):
    """At 40 MB/s, which is to these disks what 80 GB/s is to one of 500 GB."""
    return f'sleep 2; for _ in $(seq 600); do head -c 2M /dev/zero >> "{place}/big"; sleep 0.05; done'


HOARD = """
import os, resource, socket, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (4000, 4000))
held = [socket.create_connection(("127.0.0.1", int(sys.argv[2]))) for _ in range(300)]
for _ in range(400):
    held.append(socket.socket(socket.AF_UNIX))
    held[-1].connect(sys.argv[1])
try:
    while True:
        os.open("/dev/null", os.O_RDONLY)
except OSError as error:
    print(error, flush=True)
time.sleep(3600)
"""
JOBS = {
    "app": (f"--nodelist {MOVED_FROM} --engine app --checkpoint-every 5s --chdir data", FOR_EVER),
    "oops": ("--nodelist c1", f"printf '{OOPS}' > /proc/$$/comm; echo $$; {FOR_EVER}"),
    "host's tmp": (
        f"--nodelist {TMP_FILLED} --chdir /tmp",
        f"trap 'rm big; exit' TERM; sleep 4; head -c 64M /dev/zero > big; {FOR_EVER}",
    ),
    "gpus": ("--gpus 1", "export CUDA_VISIBLE_DEVICES=0,1; cat {root}/disks/$NODEMEND_NODE/gpu?"),
    "open files": ("", 'exec {python} -c "$0" {root}/$NODEMEND_NODE/agent.sock {port}'),
    "shared memory": (AGAIN, "head -c 64M /dev/zero > /dev/shm/big; ipcmk --shmem 1M; sleep 5"),
    "printing": ("--array 1-300%3 --time 4s", f"{YIELD}; exec yes"),
    **{f"TMPDIR {node}": (f"{AGAIN} --nodelist {node}", fill("$TMPDIR")) for node in NODES[:2]},
    "tmp": (f"{AGAIN} --nodelist {NODES[2]}", fill("/tmp")),
    "inodes": (AGAIN, 'cd "$TMPDIR"; for n in $(seq 300); do seq -f "$n.%g" 100 | xargs touch; sleep 0.05; done'),
    "storage": ("--array 1-300%2 --engine app --checkpoint-every 2s --chdir data", "set -e; " + fill(".")),
    "events": (f"{AGAIN} --retries 1000", "sleep 0.2; exit 1"),
    "\x1b[2J\n<script>{{ 7 * 7 }}'; --%n": ("", "true"),
    "every slot": ("--array 1-3000", "sleep 1.$(($$ % 10))"),
}
HARMLESS = [("--array 1-3", "sleep 3600"), ("--array 1-1000%10", "sleep 5.$(($$ % 10))"), JOBS["every slot"]]
"""They hold as many slots as those do, for about as long. A slot comes free sooner among short jobs alone."""
TOO_MUCH = {
    "priority": "--priority 101 -- true",
    "name": f"--job-name {'n' * 257} -- true",
    "array": "--array 0-100000 -- true",
    "script": "long.sh",
}


class CarelessUser:
    def __init__(self, cluster):
        self._cluster, self._client, self._stopping = cluster, cluster.client("alice"), threading.Event()
        self._pool, self._floods, self._followers = ThreadPoolExecutor(), [], []
        self.ids, self.refusals, self.submissions = {}, set(), 0
        (cluster.home("alice") / "long.sh").write_text("#!/bin/sh\n" + "true\n" * 500_000)

    @contextlib.contextmanager
    def keeping_every_slot_busy(self):
        arrays = [
            self._type("submit", *options.split(), "--output", os.devnull, "--", "sh", "-c", script)[1].split()[-1]
            for options, script in HARMLESS
        ]
        yield
        for first in reversed(arrays):
            self._client.post(f"/v1/jobs/{int(first)}/cancel")

    def begin(self):
        """All her jobs have the highest priority, and the last array takes whatever slots are left."""
        cluster = self._cluster
        for name, (options, script) in JOBS.items():
            script = script.format(root=cluster.root, python=sys.executable, port=cluster.port)
            if name != "printing" and "--engine" not in options:
                options += f" --output {cluster.home('alice')}/%j.out"
            words = ["--priority", 100, "--job-name", name, *options.split(), "--", "sh", "-c", script, HOARD]
            status, said = self._type("submit", *words)
            if status:
                raise RuntimeError(f"alice could not submit {name!r}: {said}")
            self.ids[name] = int(said.split()[-1])
        for name in ("app", "printing") * (FOLLOWERS // 2):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            self._followers.append(cluster.start_command("alice", "logs", "--follow", self.ids[name], **quiet))
        large = {f"V{number}": "x" * 100_000 for number in range(15)}
        self._floods = [self._pool.submit(self._flood, 0.02, {}), self._pool.submit(self._flood, 1, large)]

    def stop_submitting(self):
        self._stopping.set()
        for flood in self._floods:
            flood.result()

    def end(self):
        """She cancels everything, as her own last act."""
        for name in reversed(JOBS):
            self.cancel(name)
        for job in newest(self._client, "/v1/jobs", None):
            self._client.post(f"/v1/jobs/{job['id']}/cancel")
        for follower in self._followers:
            follower.kill()
            follower.wait()

    def cancel(self, name):
        return self._client.post(f"/v1/jobs/{self.ids[name]}/cancel")

    def is_done(self):
        return not self._client.get("/v1/jobs", limit=1)

    def kernel_message(self):
        """What Linux logs about her oddly named process, once that has its name."""
        with contextlib.suppress(IndexError):
            pid = int(self._output(self.ids["oops"]).split()[0])
            if (process := processes.read(pid)) and process.name == OOPS:
                file = f"/proc/{pid}/oom_adj"
                return f"{OOPS} ({pid}): {file} is deprecated, please use /proc/{pid}/oom_score_adj instead."
        return None

    def unclear_refusals(self):
        """Each stated limit must refuse her in one line that names it."""
        for limit, words in TOO_MUCH.items():
            status, said = self._type("submit", *words.split())
            if not status or len(said.splitlines()) != 1 or not any(map(str.isdigit, said)):
                yield f"past the limit on the {limit}, alice got status {status} and {said[:300]!r}"

    def not_yet_told(self):
        """The things that she has done and that the cluster has not answered as the manual says."""
        expected = {
            "printing": "nodemend: the rest of the output is not kept",
            "gpus": "Operation not permitted",
            "open files": "Too many open files",
            "shared memory": "No space left on device",
            "storage": "quota",
            **dict.fromkeys(("TMPDIR c1", "TMPDIR c2", "tmp", "inodes"), "killed for filling"),
        }
        untold = [name for name, words in expected.items() if words not in self.story(name)]
        return untold + ["environments"] * (not any("max_stored_per_user" in said for said in self.refusals))

    def story(self, name):
        """All that she can read about a job, or about an array's first tasks."""
        told, first = [], self.ids[name]
        for number in range(first, first + (4 if "--array" in JOBS[name][0] else 1)):
            job, events = self._client.get(f"/v1/jobs/{number}"), self._client.get("/v1/events", job=number)
            told += [str(job), *(event["message"] for event in events), self._output(number)[-1000:]]
        return "\n".join(told)

    def _output(self, number):
        if (file := self._cluster.home("alice") / f"{number}.out").exists():
            return file.read_text()
        page, offset, last = {"base64": "more"}, 0, b""
        while page["base64"]:
            page = self._client.get(f"/v1/jobs/{number}/output", offset=offset)
            data = base64.b64decode(page["base64"])
            offset, last = page["offset"] + len(data), data or last
        return last.decode()

    def _flood(self, pause, environment):
        client = self._cluster.client("alice")
        spec = {"directory": "/", "command": ["true"], "environment": environment}
        while not self._stopping.wait(pause):
            try:
                client.post("/v1/jobs", {"spec": spec, "key": secrets.token_hex()})
                self.submissions += 1
            except Refused as refusal:
                self.refusals.add(str(refusal))

    def _type(self, *words):
        command = self._cluster.start_command("alice", *words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        said = command.communicate(timeout=120)[0].decode()
        return command.returncode, said
