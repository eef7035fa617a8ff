#!/usr/bin/python
# SPDX-License-Identifier: GPL-3.0-or-later
"""Ends the processes that ended jobs left behind."""

from __future__ import annotations

DOCUMENTATION = r"""
module: orphans
short_description: End the processes that ended jobs left behind
description:
  - Finds each process's job by its cgroup, or else by C(NODEMEND_JOB_ID) or C(SLURM_JOB_ID) in its environment.
  - Sends TERM, and KILL after O(grace), to the processes of jobs that have ended. Fails if one survives.
  - Asks the host's agent or Slurm which jobs have ended. What they cannot vouch for is listed and left alone.
  - Removes the shared memory that only those processes were using.
  - Needs no agent and no server.
author: Nodemend contributors
attributes:
  check_mode: {description: Lists what would be ended., support: full}
  diff_mode: {description: Shows the processes., support: full}
options:
  jobs:
    description: Your word that these jobs have ended. No other job is looked at, and no scheduler is asked.
    type: list
    elements: str
  users:
    description:
      - Also end the processes of these users that belong to no job, login shells included. V(all) means every user.
      - System accounts, the user who runs this module, and users who may still have a job on the host are exempt.
      - Without this, such processes are only listed.
    type: list
    elements: str
    default: []
  grace:
    description: The time between TERM and KILL.
    type: str
    default: 5s
  agent_state_dir:
    description: The state directory of the host's agent, if it has one.
    type: path
    default: /var/lib/nodemend/agent
"""

EXAMPLES = r"""
- name: End what ended jobs left
  nodemend.hpc.orphans:

- name: End what two jobs left, whatever the scheduler says
  nodemend.hpc.orphans:
    jobs: [4100041, 4100042]
    grace: 1s
"""

RETURN = r"""
killed:
  description: The ended processes, with C(pid), C(name) and, where known, C(user), C(job) and C(evidence).
  returned: always
  type: list
  elements: dict
survivors:
  description: Those that outlived KILL.
  returned: always
  type: list
  elements: dict
spared:
  description: Processes that point to a job but were left alone, each with the C(reason).
  returned: always
  type: list
  elements: dict
strays:
  description: Users' processes that belong to no job.
  returned: always
  type: list
  elements: dict
running_jobs:
  description: The jobs that have processes on the host and are not known to have ended.
  returned: always
  type: list
  elements: str
shared_memory:
  description: The files in C(/dev/shm) and the System V segments that were removed.
  returned: always
  type: list
  elements: str
"""

import functools
import os
import pwd
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.processes import Process
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery import orphans
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.job_states import (
    AGENT_STATE_DIR,
    JobStates,
    parse_job_ids,
)
from ansible_collections.nodemend.hpc.plugins.module_utils.units import parse_duration


def unwanted_users(names: list[str]) -> Callable[[int], bool]:
    try:
        uids = {pwd.getpwnam(name).pw_uid for name in names if name != "all"}
    except KeyError as error:
        raise NodemendError(f"users: there is no user {str(error.args[0]).partition('found: ')[2]}") from None
    caller = {os.getuid(), int(os.environ.get("SUDO_UID", "0"))}
    return lambda uid: uid not in caller and (uid in uids or "all" in names)


@functools.cache
def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def run(module: AnsibleModule) -> dict[str, Any]:
    params, check_mode = module.params, module.check_mode
    grace = parse_duration(params["grace"])
    declared = None if params["jobs"] is None else parse_job_ids(params["jobs"])
    unwanted = unwanted_users(params["users"])
    seen = orphans.observe()
    plan = orphans.plan(seen, JobStates(params["agent_state_dir"]).of, declared, unwanted)
    done = orphans.apply(plan, seen, grace, dry_run=check_mode)
    known = {item.process.identity: item for item in seen}

    def describe(process: Process) -> dict[str, Any]:
        row: dict[str, Any] = {"pid": process.pid, "name": process.name}
        if item := known.get(process.identity):
            row.update(user=user_name(item.uid), job=item.job and item.job.id, evidence=item.evidence)
        return row

    killed = [describe(process) for process in done.ended]
    summary = f"{'would end' if check_mode else 'ended'} {len(killed)} processes"
    if plan.spared:
        summary += f"; left {len(plan.spared)} in doubt"
    if done.survivors:
        summary += f"; still alive after KILL: PID {', '.join(str(process.pid) for process in done.survivors[:20])}"
    return {
        "changed": bool(killed),
        "failed": bool(done.survivors),
        "msg": summary,
        "killed": killed,
        "survivors": [describe(process) for process in done.survivors],
        "spared": [{**describe(item.process), "reason": reason} for item, reason in plan.spared],
        "strays": [describe(item.process) for item in plan.strays],
        "running_jobs": sorted(plan.running),
        "shared_memory": done.shared_memory,
        "diff": {"before": {"processes": killed}, "after": {"processes": []}},
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "jobs": {"type": "list", "elements": "str"},
            "users": {"type": "list", "elements": "str", "default": []},
            "grace": {"type": "str", "default": "5s"},
            "agent_state_dir": {"type": "path", "default": AGENT_STATE_DIR},
        },
        supports_check_mode=True,
    )
    conclude(module, run)


if __name__ == "__main__":
    main()
