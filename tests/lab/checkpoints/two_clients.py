"""Run in the VM, as root: tasks deliver at once through two NFS mounts. Prints what the server's disk holds."""

import json
import os
import pwd
import subprocess
import sys
import traceback

from ansible_collections.nodemend.hpc.files.common import job_files, job_inputs

ROUNDS, TASKS, UID = 3, 8, pwd.getpwnam("alice").pw_uid
SCRIPT = """
echo same >> old.txt; echo same >> new.txt
printf $0 > replaced; printf $0 > created; mkdir out; printf $0 > out/$0; rm deleted
"""


def as_alice(work):
    if pid := os.fork():
        return pid
    try:
        os.setgid(UID)
        os.setuid(UID)
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def finish(*children):
    assert {os.waitpid(pid, 0)[1] for pid in children} == {0}


def start_task(case, task):
    number, mount = case * TASKS + task + 1, f"{sys.argv[1]}/{task % 2}"
    home, volume = f"{mount}/{case}", f"{mount}/jobs/{number}-2027010{case}T000000/attempt-1"
    os.makedirs(volume)
    job_files.lay_out(volume, UID)
    array = job_files.provide_journals(volume, UID, None, case * TASKS + 1)

    def run():
        job_inputs.copy_in(home, home, volume, 1 << 30, number, array)
        subprocess.run(["sh", "-ec", SCRIPT, str(task)], cwd=f"{volume}/work", check=True)
        # So that this client's cache holds what is about to change.
        for name in ("old.txt", "new.txt", "replaced", "created", "out", "deleted"):
            os.path.exists(f"{home}/{name}")

    finish(as_alice(run))
    return lambda: job_files.deliver(volume, home, number)


def main():
    found = []
    for case in range(ROUNDS):
        top = f"{sys.argv[2]}/{case}"
        start = f"mkdir {top}; cd {top}; echo head | tee old.txt replaced > deleted; chown -R alice: ."
        subprocess.run(["sh", "-ec", start], check=True)
        deliveries = [start_task(case, task) for task in range(TASKS)]
        for _ in range(2):
            finish(*[as_alice(delivery) for delivery in deliveries])
        texts = {}
        for directory, _, names in os.walk(top):
            for name in names:
                with open(path := f"{directory}/{name}") as file:
                    texts[os.path.relpath(path, top)] = file.read()
        found.append(texts)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
