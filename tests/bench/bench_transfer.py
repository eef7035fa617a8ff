"""Inputs to the server and results back, beside rsync's daemon, which does not encrypt. Both sync what they upload."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.integration.loopback import Loopback, free_port
from tests.waiting import wait_for

THERE = "bench@127.0.0.1::root/case/there/"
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


@contextlib.contextmanager
def rsync_daemon(root):
    """Yields the command. It serves `root` alone, and only to a password that is made here."""
    port, password = free_port(), secrets.token_hex()
    (root / "secrets").touch(0o600)
    (root / "secrets").write_text(f"bench:{password}")
    module = {
        "path": root,
        "read only": "no",
        "use chroot": "no",
        "auth users": "bench",
        "secrets file": root / "secrets",
    }
    module |= {"uid": 0, "gid": 0} if not os.geteuid() else {}
    (root / "rsyncd").write_text("[root]\n" + "".join(f"{name} = {value}\n" for name, value in module.items()))
    client, environment = ["rsync", "-a", f"--port={port}"], {**os.environ, "RSYNC_PASSWORD": password}
    daemon = ["rsync", "--daemon", "--no-detach", "--address=127.0.0.1", f"--port={port}", f"--config={root}/rsyncd"]
    with subprocess.Popen(daemon, stdin=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: not subprocess.run([*client, "127.0.0.1::"], capture_output=True, check=False).returncode)
            yield lambda *words: subprocess.run([*client, *words], env=environment, check=True)
        finally:
            server.terminate()


def compare(cluster, rsync, root):
    submit = ("submit", "--input", root / "in", "--", "sh", "-c", "find . -type f -exec touch {} +")
    push = (f"{root}/in/", THERE)
    cluster.nodemend("drain", "n1", "--reason", "so that the node does not compete with the upload")
    yield "submit", timed(cluster.nodemend, *submit), timed(lambda: (rsync(*push), os.sync()))
    yield "submit again", timed(cluster.nodemend, *submit), timed(rsync, *push)
    again, number = (job["id"] for job in cluster.api.get("/v1/jobs"))
    cluster.nodemend("cancel", again)
    cluster.nodemend("resume", "n1")
    yield "to the node and back", timed(cluster.nodemend, "wait", number), None
    pull = (THERE, f"{root}/back/")
    yield "fetch", timed(cluster.nodemend, "fetch", number, "--to", root / "out"), timed(rsync, *pull)


def main():
    with (
        tempfile.TemporaryDirectory() as top,
        Loopback(Path(top), nodes=["n1"], agent={"sweep_interval": 3}, quiet=True) as cluster,
        rsync_daemon(Path(top)) as rsync,
    ):
        for name, shape in SHAPES.items():
            fill(Path(top, "case/in"), *shape)
            for what, ours, peers in compare(cluster, rsync, Path(top, "case")):
                beside = f"; rsync {peers:.2f} s; {peers / ours:.1f} times as fast (target 2)" if peers else ""
                print(f"{name}, {what}: {ours:.2f} s{beside}", flush=True)
            shutil.rmtree(Path(top, "case"))


if __name__ == "__main__":
    main()
