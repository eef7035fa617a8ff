"""sbatch [OPTIONS] [SCRIPT [ARGUMENT...]]: queues a job for this job's user."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping

from ....plugins.module_utils.errors import NodemendError
from ...common.slurm.calls import call
from ...common.slurm.kit_files import KIT, own_file
from ..job_script import SlurmOptions, parse_script, read_script, script_spec
from .frame import command, say

_OWN_COPIES = (f"{KIT}/script", f"{os.environ.get('NODEMEND_SCRATCH')}/.nodemend-script")


@command
def main(words: list[str]) -> int:
    given = SlurmOptions()
    path, *arguments = given.read(words, "its arguments") or ["-"]
    if "wrap" in given.options:
        if path != "-":
            raise NodemendError("--wrap takes the place of a script, so name none")
        name, script = "wrap", parse_script(os.fsencode(f"#!/bin/sh\n:\n{given.options.wrap}\n"), "--wrap")
    else:
        name, script = {"-": "sbatch", **dict.fromkeys(_OWN_COPIES, "slurm_script")}.get(path, path), read_script(path)
    spec, options, notes = script_spec(script._replace(for_slurm=True), name, given.options, _without_kit(os.environ))
    if path in _OWN_COPIES and "NODEMEND_SCRIPT" in os.environ:
        spec["slurm_variables"]["NODEMEND_SCRIPT"] = os.environ["NODEMEND_SCRIPT"]
    os.umask(umask := os.umask(0o077))
    spec.update(command=arguments, umask=umask)
    turn, request = _count(hashlib.sha256(ascii((words, script.text, os.getcwd())).encode()).hexdigest()[:16])
    wait = "wait" in options
    answer = call("submit", spec=spec, turn=turn, request=request, nonce=os.urandom(8).hex(), wait=wait)
    if "quiet" not in options:
        print(answer["id"] if "parsable" in options else f"Submitted batch job {answer['id']}", flush=True)
        for message in (*given.notes, *notes, *answer["notes"]):
            say(message)
    while wait:
        if job := call(f"end/{answer['id']}"):
            return 0 if job["state"] == "completed" else job["exit_code"] or 1
    return 0


def _count(digest: str) -> tuple[int, str]:
    """Note the call. Returns how many came before it, and its digest with how many of those were like it."""
    with open(own_file("submitted"), "r+", encoding="ascii") as file:
        earlier = file.read().split()
        print(digest, file=file)
    return len(earlier), f"{digest}-{earlier.count(digest)}"


def _without_kit(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables, less those that describe this job or point into its kit."""
    path = ":".join(entry for entry in environment.get("PATH", os.defpath).split(":") if entry != f"{KIT}/bin")
    kept = {name: value for name, value in environment.items() if not value.startswith(f"{KIT}/")}
    return {name: value for name, value in kept.items() if not name.startswith(("SLURM", "NODEMEND_"))} | {"PATH": path}
