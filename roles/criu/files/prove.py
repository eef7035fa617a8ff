"""Dump a process with a TCP connection, restore it, and check that its memory and the data in flight came back.

All of it happens in namespaces of its own, so nothing outlasts this program. On failure it prints one line.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 30
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
"""As the agent gets it from systemd. That of EL's sudo lacks the first two."""
OPTIONS = ["--unprivileged", "--tcp-established", "--network-lock=skip", "--manage-cgroups=ignore", "--log-file=log"]
"""As the agent's. Without the first, CRIU insists on userfaultfd, which Debian's SELinux policy denies."""
SUBJECT = """
import os, socket, time
secret = os.urandom(16)
listener = socket.create_server(("127.0.0.1", 0))
sender = socket.create_connection(listener.getsockname())
receiver, _ = listener.accept()
sender.sendall(secret)
os.mkdir("started")
while not os.path.exists("restored"):
    time.sleep(0.01)
if receiver.recv(16) == secret:
    os.mkdir("intact")
"""


def wait_for(name: str, complaint: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not os.path.exists(name):
        if time.monotonic() > deadline:
            sys.exit(complaint)
        time.sleep(0.01)


def criu(action: str, *arguments: str) -> None:
    command = ["criu", action, "--images-dir", ".", *OPTIONS, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE, check=False)
    if done.returncode:
        said = (Path("log").read_text(errors="replace") if os.path.exists("log") else "") + done.stderr + done.stdout
        errors = [line for line in said.splitlines() if "Error" in line and "RLIMIT_NOFILE" not in line]
        sys.exit(f"criu {action} failed: {(errors or said.splitlines() or [done.returncode])[0]}")


def prove() -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    quiet = subprocess.DEVNULL
    subject = subprocess.Popen(
        [sys.executable, "-ISc", SUBJECT], stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    )
    wait_for("started", "the test process did not start")
    criu("dump", "--tree", str(subject.pid))
    subject.wait()
    criu("restore", "--restore-detached")
    os.mkdir("restored")
    wait_for("intact", "the restored process lost its memory or its connection")


def main() -> None:
    sys.stderr, os.environ["PATH"] = sys.stdout, PATH
    if os.getpid() == 1:
        prove()
    elif not shutil.which("criu"):
        sys.exit("there is no criu command")
    else:
        apart = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with tempfile.TemporaryDirectory() as directory:
            command = [*apart, sys.executable, "-IS", os.path.abspath(__file__)]
            sys.exit(subprocess.call(command, cwd=directory, stderr=subprocess.STDOUT))


if __name__ == "__main__":
    main()
