#!/usr/bin/python
# SPDX-License-Identifier: GPL-3.0-or-later
"""Clears a scratch directory."""

from __future__ import annotations

DOCUMENTATION = r"""
module: scratch
short_description: Clear a scratch directory by ended job, by age, or down to a free-space target
description:
  - Removes files below O(path), and the directories that this leaves empty. O(path) itself stays.
  - Spares files that a process has open or mapped, bound sockets, locks that name a live process, what is mounted
    elsewhere, everything below a process's working directory, home directories,
    the agent's own scratch directory, and the directory of any job that is not known to have ended.
  - Never follows a link or crosses a mount. Refuses system directories and home directories.
  - Sees only this host's processes, so on shared storage a file that another host has open is spared by its age alone.
  - Needs no agent and no server.
author: Nodemend contributors
attributes:
  check_mode: {description: Counts and lists what would be removed., support: full}
  diff_mode: {description: Shows the first hundred files., support: full}
options:
  path:
    description:
      - The directory to clear.
      - In a home, C(/var), C(/opt), C(/srv), C(/run) or C(/usr), part of its path must be C(tmp) or contain C(scratch).
    type: path
    required: true
  older_than:
    description:
      - Remove what nobody has written, unpacked or read for this long, such as V(7d).
      - With O(free), this is the least age of what may go, and is one hour if not given.
    type: str
  free:
    description: Remove the oldest files until this much is free, such as V(100G) or V(20%).
    type: str
  jobs:
    description: Your word that these jobs have ended. Their directories directly below O(path) go, whatever their age.
    type: list
    elements: str
  ended:
    description:
      - Remove the directories of the jobs that the agent or Slurm knows to have ended.
      - If users can create directories in O(path), this needs O(job_directory).
    type: bool
    default: false
  job_directory:
    description:
      - The name of a job's directory, with C(%j) for its id.
      - By default C(41), C(41.1), C(job_41) and C(slurm-41) are all job 41's.
    type: str
  exclude:
    description: Globs of names to spare, at any depth. A directory that matches is spared whole.
    type: list
    elements: str
    default: []
  agent_state_dir:
    description: The state directory of the host's agent, if it has one.
    type: path
    default: /var/lib/nodemend/agent
"""

EXAMPLES = r"""
- name: Remove what has not been used for a week
  nodemend.hpc.scratch:
    path: /scratch
    older_than: 7d

- name: Make a fifth of the disk free, sparing the last day's files
  nodemend.hpc.scratch:
    path: /scratch
    free: 20%
    older_than: 1d
    exclude: ["*.keep"]

- name: Remove the directories of ended jobs
  nodemend.hpc.scratch:
    path: /scratch
    ended: true
    job_directory: job_%j
"""

RETURN = r"""
files:
  description: How many files were removed.
  returned: success
  type: int
directories:
  description: How many directories were removed.
  returned: success
  type: int
freed:
  description: The bytes that this freed.
  returned: success
  type: int
removed:
  description: The first hundred files.
  returned: success
  type: list
  elements: str
skipped_paths:
  description: What was left because of an error, a mount or a doubt, each with the reason.
  returned: success
  type: list
  elements: str
"""

import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery import scratch
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.job_states import (
    AGENT_STATE_DIR,
    JobStates,
    parse_job_ids,
)
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.protected import vetted
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.remove import MAX_LISTED
from ansible_collections.nodemend.hpc.plugins.module_utils.units import format_size


def run(module: AnsibleModule) -> dict[str, Any]:
    params, check_mode = module.params, module.check_mode
    rule = scratch.Rule(
        jobs=frozenset() if params["jobs"] is None else parse_job_ids(params["jobs"]),
        ended=params["ended"],
        job_directory=params["job_directory"],
        older_than=None if params["older_than"] is None else scratch.parse_age(params["older_than"]),
        free=params["free"],
        exclude=params["exclude"],
    )
    plan = scratch.plan(vetted(params["path"]), rule, JobStates(params["agent_state_dir"]), time.time())
    freed = scratch.apply(plan, dry_run=check_mode)
    summary = f"{'would remove' if check_mode else 'removed'} {freed.files} files, {format_size(freed.bytes)}"
    if plan.needed is not None and plan.needed > freed.bytes:
        summary += f"; {format_size(plan.needed - freed.bytes)} short of the target, and the rest is in use or too new"
    return {
        "changed": bool(freed.files or freed.directories),
        "msg": summary,
        "files": freed.files,
        "directories": freed.directories,
        "freed": freed.bytes,
        "removed": freed.paths,
        "skipped_paths": (freed.errors + plan.doubts)[:MAX_LISTED],
        "diff": {"before": {"files": freed.paths}, "after": {"files": []}},
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "older_than": {"type": "str"},
            "free": {"type": "str"},
            "jobs": {"type": "list", "elements": "str"},
            "ended": {"type": "bool", "default": False},
            "job_directory": {"type": "str"},
            "exclude": {"type": "list", "elements": "str", "default": []},
            "agent_state_dir": {"type": "path", "default": AGENT_STATE_DIR},
        },
        supports_check_mode=True,
    )
    conclude(module, run)


if __name__ == "__main__":
    main()
