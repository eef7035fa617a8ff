#!/usr/bin/python
# SPDX-License-Identifier: GPL-3.0-or-later
"""Submits, cancels and waits for jobs."""

from __future__ import annotations

DOCUMENTATION = r"""
module: job
short_description: Submit, cancel or wait for a job
description:
  - Asks the server, so run it on a login host, or elsewhere with a token. The job is that user's.
  - The options here say all about the job. For a script with C(#SBATCH) lines, use C(nodemend submit).
author: Nodemend contributors
extends_documentation_fragment: [nodemend.hpc.client]
attributes:
  check_mode: {description: Changes nothing and does not wait., support: full}
  diff_mode: {description: Shows the job's state., support: full}
options:
  state:
    description: V(submitted) queues O(command), or with O(id) only looks at that job.
    type: str
    choices: [submitted, cancelled]
    default: submitted
  id:
    description: A job that exists.
    type: int
  name:
    description: The job's name. While a job of yours with this name has not ended, no other is queued.
    type: str
  command:
    description: The program and its arguments, as a list or as one line with a shell's quotes. No shell runs them.
    type: raw
  chdir:
    description: Where the job starts. By default, your home directory.
    type: path
  variables:
    description: The job's environment, beyond what a login gives.
    type: dict
    default: {}
  nodes: {description: How many nodes., type: int}
  tasks_per_node: {description: How many tasks on each., type: int}
  cores_per_task: {description: How many slots for each task., type: int}
  gpus: {description: How many GPUs on each node., type: int}
  memory: {description: "Memory on each node, such as V(8G).", type: str}
  nodelist: {description: Choose only among these nodes., type: str}
  queue: {description: A queue that the site has named., type: str}
  priority: {description: Higher goes first., type: int}
  time: {description: "The time limit, such as V(2h).", type: str}
  checkpoint_every: {description: "Checkpoint at this interval, such as V(30m), or V(auto).", type: str}
  continue_at_limit:
    description: At the time limit, checkpoint the job and queue it again, until it ends.
    type: bool
    default: false
  connect:
    description: The outside services that a checkpointed job may reach, as for C(nodemend submit --connect).
    type: list
    elements: str
    default: []
  wait:
    description: Wait for the job to end. With O(state=submitted), fail unless it completed.
    type: bool
    default: false
  wait_timeout:
    description: How long to wait before failing. The job goes on.
    type: str
    default: 1h
"""

EXAMPLES = r"""
- name: Run a job and get its output
  nodemend.hpc.job:
    command: [uname, -r]
    time: 5m
    wait: true
  register: kernel

- name: Have one job of this name in the queue
  nodemend.hpc.job:
    name: burn-in
    command: [sleep, "3600"]

- name: Cancel it
  nodemend.hpc.job:
    name: burn-in
    state: cancelled
"""

RETURN = r"""
job:
  description: The job, as C(nodemend job --json) shows it, with C(protected). Null if there is none.
  returned: success
  type: dict
stdout:
  description: The first 4 MiB of the job's output.
  returned: with O(wait)
  type: str
"""

import base64
import os
import shlex
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.respawn import has_respawned, respawn_module
from ansible_collections.nodemend.hpc.plugins.module_utils import module_client
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import LIVE_STATES
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.units import parse_duration, parse_size

NUMBERS = ("nodes", "tasks_per_node", "cores_per_task", "gpus", "priority")
WORDS = ("name", "nodelist", "queue")
MEASURES = ("memory", "time", "checkpoint_every")
PAGE = 2000


def words_of(command: object) -> list[str]:
    try:
        return list(map(str, command)) if isinstance(command, list) else shlex.split(str(command or ""))
    except ValueError as error:
        raise NodemendError(f"command: {error}") from None


def checkpoint_of(params: dict[str, Any]) -> dict[str, Any] | None:
    wish: dict[str, Any] = {name: params[name] for name in ("continue_at_limit", "connect") if params[name]}
    if every := params["checkpoint_every"]:
        wish.update({"auto_interval": True} if every == "auto" else {"every": parse_duration(every)})
    if list(wish) == ["connect"]:
        raise NodemendError("connect is for checkpointed jobs; others may reach whatever you can")
    return wish or None


def spec_of(params: dict[str, Any]) -> dict[str, Any]:
    # Slurm reads a bare number as minutes or MiB, and the rest of Nodemend as seconds or bytes.
    if bare := [name for name in MEASURES if params[name] and not any(map(str.isalpha, params[name]))]:
        raise NodemendError(f"{bare[0]} needs a unit; write it like {'8G' if bare[0] == 'memory' else '90m'}")
    spec = {name: params[name] for name in (*NUMBERS, *WORDS)}
    spec.update(
        command=words_of(params["command"]),
        directory=os.path.abspath(params["chdir"] or os.path.expanduser("~")),
        environment={name: str(value) for name, value in params["variables"].items()},
        memory=params["memory"] and parse_size(params["memory"]),
        time_limit=params["time"] and parse_duration(params["time"]),
        checkpoint=checkpoint_of(params),
    )
    return {name: value for name, value in spec.items() if value is not None}


def live_job_named(client: Client, name: str) -> int | None:
    user, before = client.get("/v1/whoami")["name"], None
    while page := client.get("/v1/jobs", user=user, before=before, limit=PAGE):
        if found := [job for job in page if job["name"] == name]:
            return int(found[0]["array_job"] or found[0]["id"])
        before = page[-1]["id"]
    return None


def await_end(client: Client, number: int, seconds: float) -> dict[str, Any]:
    client.patience = max(client.patience, seconds)
    ended = module_client.wait_until(
        lambda: client.get(f"/v1/jobs/{number}/end", wait=min(seconds, 10)),
        lambda job: "" if job else f"job {number} has not ended",
        seconds,
    )
    output = base64.b64decode(client.get(f"/v1/jobs/{ended['id']}/output")["base64"])
    return {"job": client.get(f"/v1/jobs/{ended['id']}"), "stdout": output.decode(errors="replace")}


def run(module: AnsibleModule) -> dict[str, Any]:
    params, check_mode = module.params, module.check_mode
    spec, patience, cancel = spec_of(params), parse_duration(params["wait_timeout"]), params["state"] == "cancelled"
    client = module_client.connect(params)
    number = params["id"]
    if number is None and params["name"]:
        number = live_job_named(client, params["name"])
    before = after = None if number is None else client.get(f"/v1/jobs/{number}")["state"]
    if cancel and before in LIVE_STATES:
        after = "cancelled"
        if not check_mode:
            client.post(f"/v1/jobs/{number}/cancel")
    elif not cancel and number is None:
        if not params["command"]:
            raise NodemendError("there is no such job, and no command to submit")
        after = "pending"
        if not check_mode:
            number = client.post("/v1/jobs", {"spec": spec, "key": os.urandom(16).hex()})["id"]
    result = {"changed": before != after, "diff": {"before": {"state": before}, "after": {"state": after}}}
    if number is None or check_mode or not params["wait"]:
        return {**result, "job": number and client.get(f"/v1/jobs/{number}")}
    outcome = await_end(client, number, patience)
    if not cancel and (job := outcome["job"])["state"] != "completed":
        outcome.update(failed=True, msg=f"job {job['id']} ended as {job['state']}: {job['reason']}")
    return {**result, **outcome}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **module_client.ARGUMENTS,
            **{name: {"type": "int"} for name in ("id", *NUMBERS)},
            **{name: {"type": "str"} for name in (*WORDS, *MEASURES)},
            "state": {"type": "str", "choices": ["submitted", "cancelled"], "default": "submitted"},
            "command": {"type": "raw"},
            "chdir": {"type": "path"},
            "variables": {"type": "dict", "default": {}},
            "continue_at_limit": {"type": "bool", "default": False},
            "connect": {"type": "list", "elements": "str", "default": []},
            "wait": {"type": "bool", "default": False},
            "wait_timeout": {"type": "str", "default": "1h"},
        },
        required_one_of=[("id", "name", "command")],
        required_if=[("state", "cancelled", ["id", "name"], True)],
        mutually_exclusive=[("id", "command")],
        supports_check_mode=True,
    )
    if module_client.needs_host_python() and not has_respawned():
        respawn_module(module_client.HOST_PYTHON)
    conclude(module, run)


if __name__ == "__main__":
    main()
