"""A cluster in which every place that a user can fill is a small file system of its own.

It mounts over /run, /tmp and /var/tmp, so it must run in namespaces of its own, as `apart.launch` arranges.
"""

import os
import stat
import subprocess
import sys
import threading
from pathlib import Path

from ansible_collections.nodemend.hpc.files.agent import cgroups
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import BUILT_IN
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client

from tests.integration.loopback import BIN, Loopback
from tests.lab.harness.image import mount_btrfs
from tests.waiting import wait_for

from ..hosts import Host, sh

USERS = {"alice": 42421, "bob": 42422, "nodemend-test": 42423}
NODES, SLOTS = ("c1", "c2", "c3"), 10
ROOT = Path("/run/soak")
"""Where the run's directory is seen from inside, since each host has a /tmp of its own."""
LARGEST = 1 << 30
CHECKS = {kind.KIND: False for kind in BUILT_IN if kind.KIND not in ("disk", "leftovers", "stuck")}
"""The others would look at the machine below the hosts."""
UNUSED_MAJOR = 60
"""Linux keeps it for local experiments, so the made-up GPUs lead to no driver."""
BOOT = 'mount --rbind "$0" /tmp; mount -t tmpfs -o size=32m shm /dev/shm; exec "$@"'


def mount_small(path, size):
    path.mkdir(parents=True, exist_ok=True)
    sh("mount", "-t", "tmpfs", "-o", f"size={size},nr_inodes=20k", "small", path)
    return path


def open_way_to(path):
    """Users run `nodemend` from the checkout, which may lie in a closed home. Here that home holds nothing else."""
    if closed := [above for above in path.parents if not above.stat().st_mode & stat.S_IXOTH]:
        sh("mount", "--mkdir", "--rbind", path, "/run/checkout")
        mount_small(closed[-1], "1m")
        sh("mount", "--mkdir", "--move", "/run/checkout", path)


class SmallHost(Host):
    """One disk holds its state and its scratch directory, as by default. /tmp and /dev/shm are two more."""

    def __init__(self, cluster, name, program):
        super().__init__(cluster, name, program, "256m,nr_inodes=20k")
        self.tmp = mount_small(ROOT / "tmp" / name, "32m")
        for needed in {Path(__file__).parents[3], Path(sys.prefix), Path(sys.base_prefix)}:
            if needed.is_relative_to("/tmp"):
                sh("mount", "--mkdir", "--rbind", needed, self.tmp / needed.relative_to("/tmp"))

    def command(self):
        """In a session of its own, as a service is: Linux shares out the CPUs by session."""
        return ["setsid", "unshare", "--mount", "--ipc", "sh", "-ec", BOOT, self.tmp, *self.daemon_command]


class SmallCluster(Loopback):
    """A server, three nodes, and n1 as login host and file server, with the default settings."""

    def __init__(self, root, cgroup):
        mount_small(Path("/run"), "1m")
        sh("mount", "--mkdir", "--bind", root, ROOT)
        open_way_to(Path(__file__).parents[3])
        mount_small(Path("/var/tmp"), "1m")
        self.storage = ROOT / "storage"
        mount_btrfs(ROOT / "storage.img", "1G", self.storage)
        (ROOT / "storage.img").unlink()
        agent = {"single_user": False, "sweep_interval": 3, "kill_grace": 10, "storage": {"root": str(self.storage)}}
        super().__init__(ROOT, NODES, agent={**agent, "slots": SLOTS, "checks": CHECKS}, quiet=True)
        self.duties["n1"].append("storage")
        self.server = SmallHost(self, "server", "nodemend-server")
        self.configure("server", {"state_dir": str(self.server.disk / "state")})
        self.hosts = {name: SmallHost(self, name, "nodemend-agent") for name in self.duties}
        for name, host in self.hosts.items():
            places = {"state_dir": str(host.disk / "state"), "scratch_dir": str(host.disk / "scratch")}
            self.configure(name, {"duties": self.duties[name], **places})
        for name in NODES:
            self._equip(self.hosts[name], f"{cgroup}/{name}")
        self._add_users()
        self._done, self._tokens = threading.Event(), {}

    def __enter__(self):
        self.grant(self.duties)
        threading.Thread(target=self._keep_up, daemon=True).start()
        wait_for(self.server.answers, "the server")
        for user in ("alice", "bob"):
            self._tokens[user] = self.as_user(user, USERS[user]).post("/v1/tokens")["token"]
        self._tokens["root"] = self.as_user("root", 0, operator=True).post("/v1/tokens", {"operator": True})["token"]
        self.api = self.client("root")
        for name in NODES:
            self.wait_for_node(name, "ready")
        self._require_small_places()
        return self

    def __exit__(self, *_):
        """What is left ends with the run's PID namespace."""
        self._done.set()

    def client(self, user):
        """It has no patience: the server must answer the first time."""
        return Client(self.url, self.ca, lambda: self._tokens[user])

    def home(self, user):
        return ROOT / "homes" / user

    def start_command(self, user, *arguments, **options):
        """The `nodemend` command, as the user types it on the login host."""
        become = ["setpriv", f"--reuid={USERS[user]}", f"--regid={USERS[user]}", "--clear-groups"]
        environment = {"PATH": f"{BIN}:/usr/bin:/bin", "NODEMEND_CONFIG": str(ROOT / "client.yml"), "LANG": "C.UTF-8"}
        command = [*become, BIN / "nodemend", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.home(user), env=environment, stdin=subprocess.DEVNULL, **options)

    def kernel_log(self, node):
        """The file that stands in for a node's /dev/kmsg."""
        return ROOT / node / "kern.log"

    def _equip(self, host, cgroup):
        Path(cgroups.locate(cgroup)).mkdir(parents=True)
        self.kernel_log(host.name).touch()
        for number in range(2):
            os.mknod(host.disk / f"gpu{number}", stat.S_IFCHR, os.makedev(UNUSED_MAJOR, number))
            (host.disk / f"gpu{number}").chmod(0o666)
        checks = {**CHECKS, "kernel_log": {"path": str(self.kernel_log(host.name))}}
        gpus = {"gpus": 2, "gpu_devices": f"{host.disk}/gpu[0-9]*"}
        self.configure(host.name, {"cgroup": cgroup, "checks": checks, "checkpoints": {"engine": "none"}, **gpus})

    def _add_users(self):
        lines = [f"{user}:x:{uid}:{uid}::{self.home(user)}:/bin/sh\n" for user, uid in USERS.items()]
        (ROOT / "passwd").write_text(Path("/etc/passwd").read_text() + "".join(lines))
        sh("mount", "--bind", ROOT / "passwd", "/etc/passwd")
        for user, uid in USERS.items():
            os.chown(mount_small(self.home(user), "64m"), uid, uid)
            os.chown(mount_small(self.home(user) / "data", "16m"), uid, uid)

    def _require_small_places(self):
        """Before any job starts, and as each daemon sees them."""
        shared = (self.storage, self.home("alice"), self.home("alice") / "data", self.home("bob"))
        for host in (self.server, *self.hosts.values()):
            for place in (host.disk / "state", host.disk, "/tmp", "/var/tmp", "/dev/shm", *shared):
                room = os.statvfs(f"/proc/{host.daemon().pid}/root{place}")
                if room.f_blocks * room.f_frsize > LARGEST:
                    raise RuntimeError(f"{place} on {host.name} is not one of the run's small file systems")

    def _keep_up(self):
        while not self._done.wait(0.2):
            for host in (self.server, *self.hosts.values()):
                host.keep_up()
