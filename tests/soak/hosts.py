"""The soak's cluster: real daemons on hosts that are namespaces, each with a disk, a clock and a link of its own.

It mounts and kills freely, so it must itself run in namespaces of its own, as `python -m tests.soak` arranges.
"""

import contextlib
import errno
import importlib.util
import os
import signal
import socket
import subprocess
import threading
import uuid
from pathlib import Path

from ansible_collections.nodemend.hpc.files.agent import cgroups
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import BUILT_IN
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client

from tests.integration.loopback import BIN, Loopback
from tests.integration.relay import Relay
from tests.waiting import wait_for

from .history import now

USER, UID = "soak", 42420
HEARTBEAT = {"interval": 0.5, "grace": 1.5}
CHECKS = {kind.KIND: False for kind in BUILT_IN if kind.KIND not in ("leftovers", "stuck")}
"""Most checks would look at the machine below the hosts."""
BOOT = """
mount -t tmpfs shm /dev/shm
mount --bind "$1/boot_id" /proc/sys/kernel/random/boot_id
mount --bind "$1/share" "$2"
NODEMEND_JOB_ID=1 setpriv --reuid "$3" --regid "$3" --clear-groups tail -f /dev/null > /dev/null &
echo booted
while :; do sleep 9999 & wait $!; done
"""
"""The `tail` is a bystander: the jobs' user's process, with a job's variable, that belongs to no job."""


def sh(*command):
    subprocess.run(list(map(str, command)), check=True)


def only_child(pid):
    return next((process for process in processes.descendants(pid) if process.ppid == pid), None)


class Host:
    """A machine with one daemon, which `keep_up` starts again as a service manager would."""

    def __init__(self, cluster, name, program, disk_size):
        self.cluster, self.name, self.home = cluster, name, cluster.root / name
        self.disk = cluster.root / "disks" / name
        self.disk.mkdir(parents=True)
        sh("mount", "-t", "tmpfs", "-o", f"size={disk_size},mode=755", "disk", self.disk)
        self.daemon_command = [BIN / program, "run", "--config", cluster.root / f"{name}.yml"]
        self._clock = cluster.root / f"{name}.clock"
        self.set_clock(0)
        self.lock = threading.RLock()
        self.wanted, self.started, self.deaths = True, None, []

    def daemon(self):
        return self.started and processes.read(self.started.pid)

    def answers(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.cluster.port))

    def keep_up(self):
        with self.lock:
            if self.started and self.started.poll() is not None:
                self.deaths.append(now())
                self.started = None
            if self.wanted and not self.started:
                with open(self.cluster.root / f"{self.name}.log", "ab") as log:
                    self.started = subprocess.Popen(self.command(), stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def command(self):
        library = Path(importlib.util.find_spec("libfaketime").origin).parent / "vendor/libfaketime/src"
        wall_clock_only = ["FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1", "FAKE_UTIME=0"]
        faked = [f"LD_PRELOAD={library}/libfaketime.so.1", f"FAKETIME_TIMESTAMP_FILE={self._clock}"]
        return ["env", *faked, *wall_clock_only, "FAKETIME_CACHE_DURATION=1", *self.daemon_command]

    def signal(self, number):
        if daemon := self.daemon():
            processes.send(daemon, number)

    def stop(self, how):
        """The daemon stays down until `wanted` is set."""
        with self.lock:
            self.wanted = False
            started, daemon = self.started, self.started and self.await_daemon()
            self.started = None
        if daemon:
            processes.send(daemon, how)
        if started:
            started.wait(120)

    def await_daemon(self):
        wait_for(lambda: self.daemon() or self.started.poll() is not None, f"{self.name}'s daemon", every=0.01)
        return self.daemon()

    def set_clock(self, offset):
        draft = self._clock.with_suffix(".new")
        draft.write_text(f"{offset:+d}\n")
        draft.rename(self._clock)

    @contextlib.contextmanager
    def full_disk(self):
        """Yields what takes up any room that has come free."""
        with open(self.disk / "filler", "wb", 0) as filler:

            def fill():
                try:
                    while True:
                        filler.write(bytes(1 << 20))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

            yield fill
            (self.disk / "filler").unlink()


class Node(Host):
    """It sees the shared directory through a FUSE mount of its own. Every other node has no cgroup."""

    def __init__(self, cluster, name, cgroup):
        super().__init__(cluster, name, "nodemend-agent", "32m")
        self.cgroup, self.scratch = cgroup and Path(cgroups.locate(cgroup)), self.disk / "scratch"
        self.link = cluster.stack.enter_context(Relay(cluster.port))
        self.scratch.mkdir()
        self.foreign_files = [self.scratch / "notes", self.disk / "1.1"]
        for path in self.foreign_files:
            path.write_text("not a job's")
            os.chown(path, UID, UID)
        share = self.home / "share"
        share.mkdir()
        self.file_server = subprocess.Popen(["bindfs", "-f", "--multithreaded", cluster.work, share])
        wait_for(share.is_mount, f"{name}'s share")
        # A fault that keeps coming back is held for a person. Here they all do, and nobody is there.
        disk = {"path": str(self.disk), "min_free": "1M", "bounces": 1000}
        checks = {**CHECKS, "disk": disk, "mount": {"path": str(cluster.work), "timeout": 1, "bounces": 1000}}
        places = {"state_dir": str(self.disk / "state"), "scratch_dir": str(self.scratch), "cgroup": cgroup}
        cluster.configure(name, {"server": self.link.url, "checks": checks, "single_user": False, **places})
        self._machine = self.init = self.bystander = None

    def boot(self):
        if self.cgroup:
            self.cgroup.mkdir(parents=True, exist_ok=True)
        (self.home / "boot_id").write_text(f"{uuid.uuid4()}\n")
        apart = ["unshare", "--pid", "--mount", "--ipc", "--fork", "--mount-proc"]
        script = ["bash", "-ec", BOOT, "init", self.home, self.cluster.work, str(UID)]
        self._machine = subprocess.Popen([*apart, *script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with self._machine.stdout as said:
            assert said.readline() == b"booted\n"
        self.init = only_child(self._machine.pid)
        self.bystander = wait_for(lambda: self._named("tail"), "the bystander", every=0.01)[0]
        self.wanted = True

    def pull_plug(self):
        """When a PID namespace loses its first process, the kernel kills the rest."""
        with self.lock:
            self.wanted, started, self.started = False, self.started, None
            processes.send(self.init, signal.SIGKILL)
        for process in filter(None, (started, self._machine)):
            process.wait(120)
        if self.cgroup:
            remove_cgroup(self.cgroup)

    def answers(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return not probe.connect_ex(str(self.home / "agent.sock"))

    def command(self):
        return ["nsenter", f"--target={self.init.pid}", "--pid", "--mount", "--ipc", *super().command()]

    def daemon(self):
        return (started := self.started) and only_child(started.pid)

    def signal(self, number):
        super().signal(number)
        # nsenter stops itself when its child is stopped.
        if number == signal.SIGCONT and (started := self.started):
            started.send_signal(number)

    def processes(self):
        """All that live on the node, but for its first process and that one's own children."""
        ours, found = os.readlink(f"/proc/{self.init.pid}/ns/pid"), []
        for process in processes.scan():
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/ns/pid") == ours and process.pid != self.init.pid:
                    found += [process] * (b"sleep\x009999" not in processes.content(process.pid, "cmdline"))
        return found

    def _named(self, name):
        return [process for process in self.processes() if process.name == name]


def remove_cgroup(top):
    for directory in sorted(top.glob("**/"), reverse=True):
        directory.rmdir()


class Cluster(Loopback):
    """`cgroup` is a path in the cgroup tree that nothing else uses."""

    def __init__(self, root, size, cgroup):
        names = [f"n{number}" for number in range(1, size + 1)]
        # One user submits everything, and would outgrow the default tenth of so small a disk.
        server = {"heartbeat": HEARTBEAT, "transfers": {"keep_free": "8M"}, "max_stored_per_user": "256M"}
        super().__init__(root, names, server=server, quiet=True)
        self.stack, self._done = contextlib.ExitStack(), threading.Event()
        _add_user(root)
        os.chown(self.work, UID, UID)
        self.server = Host(self, "server", "nodemend-server", "256m")
        self.configure("server", {"state_dir": str(self.server.disk / "state")})
        self.hosts = [Node(self, name, None if place % 2 else f"{cgroup}/{name}") for place, name in enumerate(names)]
        self.token = None

    def __enter__(self):
        self.grant(self.duties)
        for node in self.hosts:
            node.boot()
        threading.Thread(target=self._keep_up, daemon=True).start()
        self.token = self.as_user(USER, UID, operator=True).post("/v1/tokens", {"operator": True})["token"]
        self.api = self.client()
        self.wait_until_ready()
        return self

    def __exit__(self, *_):
        """What is left ends with the soak's own PID namespace."""
        self._done.set()
        self.stack.close()

    def client(self, url=None):
        """Outwaits any fault."""
        return Client(url or self.url, self.ca, lambda: self.token, patience=300)

    def wait_until_ready(self):
        for name in self.nodes:
            self.wait_for_node(name, "ready")

    def _keep_up(self):
        while not self._done.wait(0.2):
            for host in (self.server, *self.hosts):
                host.keep_up()


def _add_user(root):
    (root / "passwd").write_text(Path("/etc/passwd").read_text() + f"{USER}:x:{UID}:{UID}::/:/bin/sh\n")
    sh("mount", "--bind", root / "passwd", "/etc/passwd")
