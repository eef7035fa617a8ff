"""Checkpointed jobs in the lab that check their own state at every step, and whose results are checked at their end."""

import contextlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ansible_collections.nodemend.hpc.files.agent import kernel
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.harness import network
from tests.lab.harness.system import LabError

PROGRAMS, TOOLS = Path(__file__).with_name("programs"), "/home/alice/soak"
SAME_AGE_FILES = "mkdir a b; for name in a/c a/d b/c b/d; do echo $name > $name; touch -d 2020-01-01 $name; done"
SUPERVISORS = "nodemend-jobs.service/supervisors"
GONE_WRONG = (RuntimeError, TimeoutError, LabError, NodemendError)
"""How it shows that a job ended too early, stands still or cannot be asked about."""


def install_programs(lab):
    for program in PROGRAMS.glob("*.*"):
        lab.write("head", f"{TOOLS}/{program.name}", program.read_text(), user="alice")
    lab.sh("n1", "mpicc -O2 -o relay_race relay_race.c", user="alice", cwd=TOOLS)


def api_threads(count):
    """Threads that can use `api_client`."""

    def enter_servers_network():
        with open(network.namespace("head"), "rb") as namespace:
            kernel.setns(namespace.fileno())

    return ThreadPoolExecutor(count, initializer=enter_servers_network)


def api_client(cluster):
    """Alice's. Starting the command for each question would cost a fifth of a cycle."""
    token = cluster.nodemend("token", "create", user="alice").stdout.strip()
    return Client("https://127.0.0.1:7411", cluster.machine.path("head", "/etc/nodemend/ca.crt"), lambda: token)


def keep_logs(cluster, root):
    (root / "events.json").write_text(json.dumps(cluster.query("events", "--limit", 10**6)))
    for host in cluster.machine.hosts:
        (root / f"{host}.log").write_text(cluster.machine.sh(host, "journalctl --unit='nodemend-*'"))


class CheckedJob(Job):
    """It runs until the gate `stop` opens."""

    @classmethod
    def with_mpi(cls, cluster):
        return cls(cluster, *TWO_NODES, "--checkpointable", "--", "mpirun", f"{TOOLS}/relay_race", "GATES/stop")

    @classmethod
    def with_files(cls, cluster):
        command = ("python3", f"{TOOLS}/shuffle_files.py", "GATES/stop")
        return cls(cluster, "--checkpointable", "--", *command, before=SAME_AGE_FILES)

    def all_events(self):
        return self.cluster.query("events", "--job", self.id, "--limit", 10**6)

    def supervisors(self, node):
        """Its supervisor there, and the supervisor's helpers, which hold the attempt's output too."""
        for process in filter(None, map(processes.read, self.machine.pids(node, SUPERVISORS))):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                held = (link.readlink() for link in Path(f"/proc/{process.pid}/fd").iterdir())
                if any(path.match(f"attempts/{self.id}.*/output") for path in held):
                    yield process

    def kill_supervisor(self, node):
        """It alone: its helpers must go by themselves."""
        if found := list(self.supervisors(node)):
            processes.send(min(found, key=lambda process: (process.start, process.pid)), signal.SIGKILL)

    def differences(self):
        """How the ended job's output and files differ from those of an unbroken run."""
        *progress, last = self.output().splitlines() or [""]
        if not last.startswith("done "):
            yield f"it completed, but its output ends with {last!r}"
            return
        _, steps, *files = last.split(" ", 2)
        if progress != [f"step {step}" for step in range(0, int(steps), 10)]:
            yield f"its output is not that of an unbroken run: {[line for line in progress if line[:5] != 'step '][:3]}"
        if self.sh("cat steps").split() != list(map(str, range(int(steps)))):
            yield "its log is not that of an unbroken run"
        home = self.machine.path("head", self.directory)
        if files and json.loads(files[0]) != {
            str(path.relative_to(home)): path.read_text() for path in home.glob("[ab]/*")
        }:
            yield "the files that came back are not those that it left"
