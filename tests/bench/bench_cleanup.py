"""The scratch and orphans modules beside `find -delete` and `kill`, each timed as a whole process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from tests.modules import run_module

FILES, PER_DIRECTORY, PROCESSES, GRACE, ROUNDS = 200_000, 500, 1000, 1.0, 3


def timed(action, *arguments, **options):
    began = time.perf_counter()
    result = action(*arguments, **options)
    return time.perf_counter() - began, result


def fill(top, count):
    for number in range(count):
        if number % PER_DIRECTORY == 0:
            os.mkdir(directory := f"{top}/{number}")
        with open(f"{directory}/{number}", "wb", buffering=0) as file:
            file.write(b"x")
    subprocess.run(["sync", "--file-system", top], check=True)


def peak_memory(top):
    """Of the module alone, in MiB."""
    program = (
        "import resource, sys; from tests.modules import run_module;"
        "run_module('scratch', path=sys.argv[1], older_than='0');"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.run([sys.executable, "-c", program, top], stdout=subprocess.PIPE, check=True).stdout) / 1024


def scratch():
    with tempfile.TemporaryDirectory() as top:
        ours, theirs = [], []
        for _ in range(ROUNDS):
            fill(top, FILES)
            theirs.append(timed(subprocess.run, ["find", top, "-mindepth", "1", "-delete"], check=True)[0])
            fill(top, FILES)
            took, result = timed(run_module, "scratch", path=top, older_than="0")
            assert (result["files"], os.listdir(top)) == (FILES, []), result
            ours.append(took)
        mine, peer = statistics.median(ours), statistics.median(theirs)
        print(f"scratch, {FILES} files: {mine:.2f} s; find -delete {peer:.2f} s; ratio {mine / peer:.2f} (target 1.5)")
        for count in (2000, FILES):
            fill(top, count)
            print(f"scratch, {count} files: peak memory {peak_memory(top):.1f} MiB")
        print(f"scratch, nothing to do: {timed(run_module, 'scratch', path=top, older_than='1d')[0]:.2f} s")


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
