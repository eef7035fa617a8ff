"""drive.py ROOT SCHEDULER: on a login host, runs scripts side by side, each in a directory of its own below ROOT.

Standard input maps each name to its text and the options for its submission. The output says what each left.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

PATIENCE = 900
LIVE = {"pending", "running", "suspended", "completing", "configuring"}


def slurm_jobs():
    fields = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,WorkDir:"
    lines = subprocess.check_output(["squeue", "--me", "-hr", "--states=all", "-O", fields], text=True).splitlines()
    return [
        (int(array), index, state.lower(), int(status.partition(":")[0]), directory.strip())
        for array, index, state, status, directory in (line.split("|") for line in lines)
    ]


def our_jobs():
    jobs = json.loads(subprocess.check_output(["nodemend", "jobs", "--all", "--json"]))
    return [
        (job["array_job"] or job["id"], job["array_index"], job["state"], job["exit_code"], job["directory"])
        for job in jobs
    ]


def main(root, scheduler):
    submit, listing = (
        (["sbatch", "--parsable"], slurm_jobs) if scheduler == "slurm" else (["nodemend", "submit"], our_jobs)
    )
    results, ids = {}, {}
    for name, (text, options) in json.load(sys.stdin).items():
        (directory := Path(root, name)).mkdir(parents=True)
        (directory / "job.sh").write_text(text)
        variables = {**os.environ, "SUBMITTED_AT": str(int(time.time())), "PWD": str(directory)}
        done = subprocess.run(
            [*submit, *options, "job.sh"], cwd=directory, env=variables, capture_output=True, text=True, check=False
        )
        results[name], ids[name] = {"said": done.stderr}, int(done.stdout or 0)
    give_up = time.monotonic() + PATIENCE
    while any(job[2] in LIVE and (job[0] in ids.values() or job[4].startswith(f"{root}/")) for job in listing()):
        if time.monotonic() > give_up:
            break
        time.sleep(2)
    jobs = listing()
    for name, result in results.items():
        directory = Path(root, name)
        own = (job for job in jobs if job[0] == ids[name] or job[4] == str(directory))
        # A status says nothing of a job that was ended from outside.
        result["jobs"] = sorted((state, status if state == "failed" else 0) for _, _, state, status, _ in own)
        files = (path for path in directory.rglob("*") if path.is_file() and path.name != "job.sh")
        result["files"] = {str(path.relative_to(directory)): path.read_text(errors="replace") for path in files}
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
