"""Runs the examples in the plugins' documentation, word for word, on a host that is made for the purpose.

They name /scratch, /srv, alice and job ids, and they delete and kill. So `examples/on_the_host.py` runs under
bubblewrap: it sees no other process, has no network but its own loopback, and writes only to file systems of its own.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.agent import cgroups

from tests.integration.examples import full_storage, on_the_host
from tests.lab.harness.system import CHECKOUT
from tests.waiting import wait_for

PLUGINS = sorted(path.stem for kind in ("modules", "inventory") for path in CHECKOUT.glob(f"plugins/{kind}/*.py"))
ETC = {
    "passwd": "root:x:0:0::/root:/bin/sh\nalice:x:2001:2001::/home/alice:/bin/sh\n"
    "bob:x:2002:2002::/home/bob:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "root:x:0:\nalice:x:2001:\nbob:x:2002:\nnodemend:x:990:alice\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost n1 n1-bmc\n",
}
READ_ONLY = "/usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ld.so.cache /sys/devices/system/cpu"
ENVIRONMENT = {"PATH": os.defpath, "LANG": "C.UTF-8"}
# The mount ends with its namespace, and frees the loop device.
PREPARE = """
truncate --size=256M image; mkfs.btrfs image > /dev/null; mount -o loop image btrfs
mount --mkdir -t tmpfs devices devices; mknod devices/loop-control c 10 237
for n in $(seq 0 63); do mknod devices/loop$n b 7 $n; done
echo 0 > "$0/cgroup.procs"
exec "$@"
"""


@pytest.fixture
def cgroup():
    if os.geteuid() or not cgroups.locate("/") or not all(map(shutil.which, ("bwrap", "mkfs.btrfs"))):
        pytest.skip("the examples' host needs root, cgroup v2, bubblewrap and btrfs-progs")
    made = Path(tempfile.mkdtemp(prefix="examples-", dir=cgroups.locate("/")))
    yield made
    (made / "cgroup.kill").write_text("1")
    wait_for(lambda: not cgroups.counters(str(made), "cgroup.events").get("populated"), "the host's processes to end")
    for directory in sorted(made.glob("**/"), reverse=True):
        directory.rmdir()


@pytest.mark.parametrize("name", PLUGINS)
def test_a_plugin_has_examples_and_a_test_of_them_unless_it_is_only_a_step_of_the_roles(name):
    public = "- A step of" not in on_the_host.plugin(name).DOCUMENTATION
    assert (bool(on_the_host.examples(name)), hasattr(on_the_host, f"test_{name}")) == (public, public)


def test_the_examples_do_what_they_say(cgroup, tmp_path):
    run_confined(on_the_host, cgroup, tmp_path)


def test_a_user_who_fills_their_quota_harms_no_other(cgroup, tmp_path):
    run_confined(full_storage, cgroup, tmp_path)


def run_confined(module, cgroup, tmp_path):
    for directory in ("btrfs", "etc"):
        (tmp_path / directory).mkdir()
    for name, text in ETC.items():
        (tmp_path / "etc" / name).write_text(text)
    host = ["bwrap", "--die-with-parent", "--new-session", "--cap-add", "ALL", "--chdir", "/", "--clearenv"]
    host += [*(f"--unshare-{space}" for space in ("pid", "net", "ipc", "uts", "cgroup")), "--hostname", "n1"]
    host += ["--proc", "/proc", "--dev", "/dev", "--bind", "etc", "/etc", "--bind", "btrfs", "/srv"]
    for name in ("-control", *range(64)):
        host += ["--dev-bind", f"devices/loop{name}", f"/dev/loop{name}"]
    for path in ("/tmp", "/var/tmp", "/dev/shm", "/scratch"):
        host += ["--perms", "1777", "--size", str(100 << 20), "--tmpfs", path]
    for path in (*READ_ONLY.split(), sys.base_prefix, sys.prefix, CHECKOUT):
        host += ["--perms", "0755", "--dir", Path(path).parent, "--ro-bind-try", path, path]
    host += ["--bind", cgroup, "/sys/fs/cgroup", "--ro-bind", sys.prefix, "/venv", "--dir", on_the_host.MARK]
    host += [word for name, value in ENVIRONMENT.items() for word in ("--setenv", name, value)]
    tests = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", module.__file__]
    command = ["unshare", "--mount", "sh", "-ec", PREPARE, cgroup, *host, *tests]
    done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
