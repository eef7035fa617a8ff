"""The scratch and orphans modules and `find -delete`, each timed as a whole process."""

import os
import resource
import subprocess
import sys
import tempfile
import time

from tests.modules import run_module

FILES, PER_DIRECTORY, PROCESSES, GRACE = 200_000, 500, 1000, 1.0


def timed(action, *arguments, **options):
    began = time.perf_counter()
    result = action(*arguments, **options)
    return time.perf_counter() - began, result


def fill(top, count):
    for number in range(count):
        if number % PER_DIRECTORY == 0:
            os.mkdir(directory := f"{top}/{number}")
        os.mknod(f"{directory}/{number}")
    subprocess.run(["sync", "--file-system", top], check=True)


def clear(top, count):
    """Seconds, and the peak memory in MiB of the largest child so far."""
    fill(top, count)
    took, result = timed(run_module, "scratch", path=top, older_than="0")
    assert (result["files"], os.listdir(top)) == (count, []), result
    return took, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024


def scratch():
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        took, memory = clear(ours, 2000)
        print(f"scratch, 2000 files: {took:.2f} s, {memory:.1f} MiB")
        fill(theirs, FILES)
        took, memory = clear(ours, FILES)
        peer, _ = timed(subprocess.run, ["find", theirs, "-mindepth", "1", "-delete"], check=True)
        print(f"scratch, {FILES} files: {took:.2f} s, {memory:.1f} MiB")
        print(f"find -delete: {peer:.2f} s; ratio {took / peer:.2f} (target 1.5)")


def orphans():
    job = str(10**12 + os.getpid())
    for trap, words in (("trap '' TERM;", "deaf to TERM"), ("", "that obey TERM")):
        script = f"{trap} for _ in $(seq {PROCESSES - 1}); do sleep 120 & done; echo; exec sleep 120"
        with subprocess.Popen(
            ["sh", "-c", script],
            env={"PATH": os.defpath, "SLURM_JOB_ID": job},
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as family:
            family.stdout.readline()
            time.sleep(1)
            took, result = timed(run_module, "orphans", jobs=job, grace=GRACE)
        assert (len(result["killed"]), result["survivors"]) == (PROCESSES, []), result["msg"]
        beyond = took - GRACE * bool(trap)
        print(f"orphans, {PROCESSES} processes {words}: {beyond:.2f} s beyond the wait for them (target 0.5)")
    print(f"orphans, nothing to do: {timed(run_module, 'orphans', jobs=job)[0]:.2f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scratch", "orphans"):
        {"scratch": scratch, "orphans": orphans}[part]()
