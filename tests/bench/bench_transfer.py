"""Inputs to the server and results back, beside rsync over SSH. Both sync what they upload."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.integration.loopback import Loopback

SHAPES = {"one file of 1 KiB": (1, 1 << 10), "one file of 1 GiB": (1, 1 << 30), "20,000 files of 4 KiB": (20_000, 4096)}


def timed(action, *arguments, **options):
    os.sync()
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def fill(directory, count, size):
    for number in range(count):
        (directory / str(number // 100)).mkdir(parents=True, exist_ok=True)
        with open(directory / str(number // 100) / str(number), "wb") as file:
            file.writelines(os.urandom(min(size, 1 << 24)) for _ in range(max(1, size >> 24)))


def rsync_over_ssh(root):
    """Returns the command. Each connection has an sshd of its own on a pipe, which admits only a key made here."""
    if not (sshd := shutil.which("sshd")):
        raise SystemExit("the peer needs sshd, which is in openssh-server")
    if not os.geteuid():
        os.makedirs("/run/sshd", exist_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / "key"], check=True)
    (root / "known").write_text(f"peer {(root / 'key.pub').read_text()}")
    server = f"{sshd} -i -f /dev/null -h {root}/key -o AuthorizedKeysFile={root}/key.pub -o StrictModes=no"
    (root / "ssh").write_text(f"ProxyCommand {server}\nIdentityFile {root}/key\nUserKnownHostsFile {root}/known\n")
    return lambda *words: subprocess.run(["rsync", "-a", "-e", f"ssh -F {root}/ssh", *words], check=True)


def compare(cluster, rsync, root):
    submit = ("submit", "--input", root / "in", "--", "sh", "-c", "find . -type f -exec touch {} +")
    there = f"peer:{root}/there/"
    push = (f"{root}/in/", there)
    cluster.nodemend("drain", "n1", "--reason", "so that the node does not compete with the upload")
    yield "submit", timed(cluster.nodemend, *submit), timed(lambda: (rsync(*push), os.sync()))
    yield "submit again", timed(cluster.nodemend, *submit), timed(rsync, *push)
    again, number = (job["id"] for job in cluster.api.get("/v1/jobs"))
    cluster.nodemend("cancel", again)
    cluster.nodemend("resume", "n1")
    yield "to the node and back", timed(cluster.nodemend, "wait", number), None
    pull = (there, f"{root}/back/")
    yield "fetch", timed(cluster.nodemend, "fetch", number, "--to", root / "out"), timed(rsync, *pull)


def main():
    with (
        tempfile.TemporaryDirectory() as top,
        Loopback(Path(top), nodes=["n1"], agent={"sweep_interval": 3}, quiet=True) as cluster,
    ):
        rsync = rsync_over_ssh(Path(top))
        for name, shape in SHAPES.items():
            fill(Path(top, "case/in"), *shape)
            for what, ours, peers in compare(cluster, rsync, Path(top, "case")):
                beside = f"; rsync {peers:.2f} s; {peers / ours:.1f} times as fast (target 2)" if peers else ""
                print(f"{name}, {what}: {ours:.2f} s{beside}", flush=True)
            shutil.rmtree(Path(top, "case"))


if __name__ == "__main__":
    main()
