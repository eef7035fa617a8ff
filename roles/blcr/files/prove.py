"""prove.py BIN_DIRECTORY: checkpoint a process, end it, restart it, and check that its memory came back.

On failure it prints one line.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 60
# It ends by itself, should this program die first.
SUBJECT = f"""
import os, time
secret = os.urandom(16).hex()
os.mkdir("before-" + secret)
for _ in range({PATIENCE} * 100):
    if os.path.exists("restarted"):
        os.mkdir("after-" + secret)
        break
    time.sleep(0.05)
"""


def blcr(name: str, *arguments: str) -> None:
    command = [os.path.join(sys.argv[1], name), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE, check=False)
    if done.returncode:
        sys.exit(f"{name} failed: {' '.join(done.stderr.split()) or done.returncode}")


def secrets(moment: str) -> list[str]:
    return [path.name.partition("-")[2] for path in Path().glob(f"{moment}-*")]


def prove(subject: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not secrets("before"):
        if subject.poll() is not None or time.monotonic() > deadline:
            sys.exit("cr_run did not start the test process")
        time.sleep(0.01)
    original = secrets("before")
    blcr("cr_checkpoint", "--term", "--file", "context", str(subject.pid))
    subject.wait(PATIENCE)
    os.mkdir("restarted")
    blcr("cr_restart", "context")
    if secrets("after") != original:
        sys.exit("the restarted process lost its memory")


def main() -> None:
    sys.stderr = sys.stdout
    if not os.path.exists("/proc/checkpoint/ctrl"):
        sys.exit("its modules are not loaded: there is no /proc/checkpoint/ctrl")
    command = [os.path.join(sys.argv[1], "cr_run"), sys.executable, "-ISc", SUBJECT]
    quiet = subprocess.DEVNULL
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True) as subject:
            try:
                prove(subject)
            except subprocess.TimeoutExpired as error:
                sys.exit(f"{os.path.basename(error.cmd[0])} did not end within {PATIENCE} s")
            finally:
                subject.kill()


if __name__ == "__main__":
    main()
