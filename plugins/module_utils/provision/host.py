"""What the roles need to know of a host, and what stands in their way there."""

from __future__ import annotations

import errno
import glob
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass

from . import credentials, daemons, files

MIN_FREE = {"host": 100 << 20, "server": 500 << 20}
MIN_PYTHON = {"host": (3, 9), "server": (3, 11)}
MAX_CLOCK_SKEW = 3600


@dataclass
class Needs:
    kind: str
    single_user: bool
    install_dir: str
    config_dir: str
    state_dir: str
    scratch_dir: str | None
    listen: str
    port: int
    controller_time: float


@dataclass
class Host:
    python: list[int]
    interpreter: str
    machine: str
    kernel: str
    glibc: str
    hostname: str
    time: float
    root: bool
    systemd: bool
    cgroup2: bool
    pam: bool
    ssh_client: bool
    firewall: str
    free: int
    port_problem: str
    shared_scratch: bool
    ssh_host_keys: list[str]
    users: list[str]
    baseline: bool
    authority: str
    credentials: dict[str, str]
    releases: dict[str, str]
    playbooks: list[str]


def observe(needs: Needs) -> Host:
    allowed = needs.single_user or os.geteuid() == 0
    new_server = needs.kind == "server" and allowed and not daemons.last_start(needs.state_dir, "server")
    library, version = platform.libc_ver()
    return Host(
        python=list(sys.version_info[:2]),
        interpreter=sys.executable,
        machine=platform.machine(),
        kernel=platform.release(),
        glibc=version if library == "glibc" else "",
        hostname=socket.gethostname(),
        time=time.time(),
        root=os.geteuid() == 0,
        systemd=os.path.isdir("/run/systemd/system"),
        cgroup2=" cgroup2 " in _text("/proc/mounts"),
        pam=os.path.isdir("/etc/pam.d"),
        ssh_client=bool(shutil.which("ssh")),
        firewall="" if needs.single_user else _firewall(),
        free=shutil.disk_usage(_nearest(needs.install_dir)).free,
        port_problem=_port_problem(needs) if new_server else "",
        shared_scratch=_others_can_write(needs.scratch_dir),
        ssh_host_keys=[" ".join(_text(key).split()[:2]) for key in sorted(glob.glob("/etc/ssh/ssh_host_*_key.pub"))],
        users=re.findall(r"^(nodemend-\w+):", _text("/etc/passwd"), re.MULTILINE),
        baseline=os.path.exists(os.path.join(needs.state_dir, "agent", "baseline.json")),
        authority=_text(os.path.join(needs.config_dir, "ca.crt")),
        credentials=credentials.digests(needs.config_dir) if allowed else {},
        releases=daemons.started_releases(needs.state_dir) if allowed else {},
        playbooks=playbooks_in(os.path.join(needs.config_dir, "playbooks")),
    )


def playbooks_in(directory: str) -> list[str]:
    """The names by which a repair policy knows them."""
    paths = glob.glob(os.path.join(glob.escape(directory), "*.y*ml"))
    return sorted(os.path.splitext(os.path.basename(path))[0] for path in paths)


def blockers(host: Host, needs: Needs) -> list[str]:
    found = []
    if tuple(host.python) < MIN_PYTHON[needs.kind]:
        found.append(
            "{} is Python {}.{}, needs {}.{} or newer: install one, or set ansible_python_interpreter".format(
                host.interpreter, *host.python, *MIN_PYTHON[needs.kind]
            )
        )
    if not host.glibc:
        found.append("its C library is not glibc, which the bundled libraries need")
    if host.free < MIN_FREE[needs.kind]:
        found.append(f"{needs.install_dir} has {host.free >> 20} MiB free, needs {MIN_FREE[needs.kind] >> 20} MiB")
    if host.port_problem:
        found.append(f"cannot listen on {needs.listen} port {needs.port} ({host.port_problem}): set nodemend_port")
    if host.shared_scratch:
        found.append(f"others can write {needs.scratch_dir}: set nodemend_scratch_dir to a new directory inside it")
    if (behind := needs.controller_time - host.time) > MAX_CLOCK_SKEW:
        found.append(f"its clock is {behind / 3600:.1f} hours behind the controller's, so it would reject certificates")
    if not needs.single_user:
        if not host.root:
            found.append("Ansible is not root here: use become")
        if not host.systemd:
            found.append("systemd is not running")
        if needs.kind == "server" and not host.ssh_client:
            found.append("ssh is missing, which repairs need: install the OpenSSH client")
    return found


def _text(path: str) -> str:
    return (files.read(path) or b"").decode(errors="replace")


def _nearest(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path


def _others_can_write(path: str | None) -> bool:
    if not path or not os.path.exists(path):
        return False
    found = os.stat(path)
    return found.st_uid != os.geteuid() or bool(found.st_mode & 0o022)


def _firewall() -> str:
    if "\nENABLED=yes" in _text("/etc/ufw/ufw.conf") and shutil.which("ufw"):
        return "ufw"
    if shutil.which("firewall-cmd") and not subprocess.call(["systemctl", "--quiet", "is-active", "firewalld"]):
        return "firewalld"
    return ""


def _port_problem(needs: Needs) -> str:
    family = socket.AF_INET6 if ":" in needs.listen else socket.AF_INET
    try:
        socket.create_server((needs.listen, needs.port), family=family).close()
    except OSError as error:
        return "another program has it" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
    return ""
