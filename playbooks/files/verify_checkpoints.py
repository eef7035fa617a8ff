"""verify_checkpoints.py USER ENGINE PATH: checkpoint, end and restart a serial job and an MPI job, as that user."""

from __future__ import annotations

import json
import os
import pwd
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 600
# It counts until the file that it is given exists. Its secret lives in memory alone, so starting afresh shows.
PROGRAM = r"""
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
#ifdef PARALLEL
#include <mpi.h>
#endif

int main(int argc, char **argv)
{
    int rank = 0, step, end = 0;
    struct timeval secret;
    gettimeofday(&secret, NULL);
#ifdef PARALLEL
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
    for (step = 1; !end; step++) {
        int seen = end = access(argv[1], F_OK) == 0;
#ifdef PARALLEL
        MPI_Allreduce(&seen, &end, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
#endif
        if (rank == 0)
            printf("step %d of %ld\n", step, (long)secret.tv_usec);
        fflush(stdout);
        usleep(100000);
    }
#ifdef PARALLEL
    MPI_Finalize();
#endif
    return 0;
}
"""


def run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(command)}: {done.stderr.strip()}")
    return done.stdout.strip()


def steps(job: str) -> list[str]:
    return [line for line in run("nodemend", "logs", job).splitlines() if line.startswith("step ")]


def wait_for(job: str, what: str, condition: Callable[[str], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        seen = json.loads(run("nodemend", "job", job, "--json"))
        if condition(seen["state"]):
            return
        if seen["ended"] or time.monotonic() > deadline:
            sys.exit(f"FAILED: job {job} did not {what}; it is {seen['state']} ({seen['reason']}). See its logs")
        time.sleep(0.5)


def verify(kind: str, gate: Path, *submission: str) -> None:
    first = job = run("nodemend", "submit", "--checkpointable", f"--time={PATIENCE}s", *submission, str(gate))
    try:
        wait_for(job, "start", lambda _: len(steps(job)) > 3)
        run("nodemend", "checkpoint", job)
        before = steps(job)
        wait_for(job, "go on after its checkpoint", lambda _: len(steps(job)) > len(before) + 3)
        run("nodemend", "cancel", job)
        wait_for(job, "end", lambda state: state == "cancelled")

        job = run("nodemend", "submit", "--from-checkpoint", first)
        wait_for(job, "restart", lambda state: state == "running" and len(steps(job)) > len(before) + 3)
        gate.touch()
        wait_for(job, "complete", lambda state: state == "completed")
    finally:
        subprocess.run(["nodemend", "cancel", job], capture_output=True, check=False)
    after, secret = steps(job), before[0].split()[-1]
    if after != [f"step {step} of {secret}" for step in range(1, len(after) + 1)]:
        sys.exit(f"FAILED: job {job} did not go on from where job {first} was checkpointed. See its logs")
    print(f"passed: {kind} job {first} went on after its checkpoint, and job {job} finished from it")


def main() -> None:
    sys.stderr = sys.stdout
    name, engine, path = sys.argv[1:]
    try:
        user = pwd.getpwnam(name)
        os.initgroups(name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        os.environ.clear()
        os.environ.update(PATH=path, HOME=user.pw_dir, USER=name)
        with tempfile.TemporaryDirectory(prefix="nodemend-verify-", dir=user.pw_dir) as top:
            os.mkdir(f"{top}/job")
            os.chdir(f"{top}/job")
            Path("count.c").write_text(PROGRAM, encoding="ascii")
            run("cc", "count.c", "-o", "serial")
            run("mpicc", "-DPARALLEL", "count.c", "-o", "parallel")
            verify("serial", Path(top, "end-serial"), f"--engine={engine}", "--", "./serial")
            verify("MPI", Path(top, "end-mpi"), f"--engine={engine}", "--nodes=2", "--", "mpirun", "./parallel")
    except KeyError:
        sys.exit(f"FAILED: there is no user {name}")
    except OSError as error:
        sys.exit(f"FAILED: {error.filename}: {error.strerror}")


if __name__ == "__main__":
    main()
