#!/usr/bin/python3 -IS
"""phases.py GATES [--restart-file]: a job that goes through three phases, each when GATES holds a file of its number.

It appends, renames and deletes, so a restore in files of another instant shows. What it remembers is in a memfd, which
BLCR's double can save as well as CRIU; or, for the app engine, in a file.
"""

import os
import signal
import sys
import time
from pathlib import Path

RANK = os.environ.get("OMPI_COMM_WORLD_RANK", "0")
NUMBERS = (range(1, 401), range(401, 651), range(651, 1001))


def open_memory():
    if "--restart-file" in sys.argv:
        return os.open(f".restart-{RANK}", os.O_RDWR | os.O_CREAT)
    return int(os.environ["MEMORY"]) if "MEMORY" in os.environ else os.memfd_create("memory")


def work(phase):
    with open(f"numbers-{RANK}", "a") as file:
        file.writelines(f"{number}\n" for number in NUMBERS[phase])
    if phase == 0:
        Path(f"old-name-{RANK}").touch()
        Path(f"doomed-{RANK}").touch()
    elif phase == 1:
        os.rename(f"old-name-{RANK}", f"new-name-{RANK}")
        os.unlink(f"doomed-{RANK}")
    os.write(1, f"rank {RANK} phase {phase}\n".encode())


def main():
    memory = open_memory()
    signal.signal(signal.SIGUSR1, lambda *_: os.fsync(memory))
    for phase in range(int(os.pread(memory, 1, 0) or 0), len(NUMBERS)):
        while not Path(sys.argv[1], str(phase)).exists():
            Path(f".waiting-{RANK}").write_text(str(phase))
            time.sleep(0.05)
        work(phase)
        os.pwrite(memory, b"%d" % (phase + 1), 0)


if __name__ == "__main__":
    main()
