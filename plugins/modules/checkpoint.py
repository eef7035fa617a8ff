#!/usr/bin/python
# SPDX-License-Identifier: GPL-3.0-or-later
"""Checkpoints a running job, or purges what an ended one holds."""

from __future__ import annotations

DOCUMENTATION = r"""
module: checkpoint
short_description: Checkpoint a running job, or purge an ended job's checkpoints
description:
  - Asks the server, so run it on a login host, or elsewhere with a token. The job must have been submitted with
    checkpoints.
author: Nodemend contributors
extends_documentation_fragment: [nodemend.hpc.client]
attributes:
  check_mode: {description: Changes nothing., support: full}
  diff_mode: {description: Shows the numbers of the job's checkpoints., support: full}
options:
  job:
    description: The job's id.
    type: int
    required: true
  state:
    description:
      - V(present) takes a checkpoint, and returns once it is safely stored. The job goes on.
      - V(absent) removes the checkpoints and files of a job that has ended.
    type: str
    choices: [present, absent]
    default: present
  max_age:
    description: With O(state=present), a checkpoint that is at most this old will do, such as V(10m).
    type: str
  force:
    description: With O(state=absent), remove also results that have not come back.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Save a job before work on the network
  nodemend.hpc.checkpoint:
    job: 17
    max_age: 5m

- name: Free the space of a job that has ended
  nodemend.hpc.checkpoint:
    job: 12
    state: absent
"""

RETURN = r"""
checkpoint:
  description: The job's latest, with its C(number), C(time), C(size), C(stored) size and C(pause).
  returned: when there is one and O(state=present)
  type: dict
"""

import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.respawn import has_respawned, respawn_module
from ansible_collections.nodemend.hpc.plugins.module_utils import module_client
from ansible_collections.nodemend.hpc.plugins.module_utils.checkpoint_request import take_checkpoint
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.units import parse_duration


def run(module: AnsibleModule) -> dict[str, Any]:
    params, check_mode = module.params, module.check_mode
    max_age = parse_duration(params["max_age"] or 0)
    client, path = module_client.connect(params), f"/v1/jobs/{params['job']}"
    kept = [each for each in client.get(path)["checkpoints"] if each["path"]]
    before = [each["number"] for each in kept]
    result: dict[str, Any] = {"changed": False, **({"checkpoint": kept[-1]} if kept else {})}
    after = before
    if params["state"] == "absent":
        result, after = client.post(f"{path}/purge", {"force": params["force"], "check": check_mode}), []
    elif not kept or time.time() - kept[-1]["time"] > max_age:
        result["changed"] = True
        if check_mode:
            client.post(f"{path}/checkpoint", {"check": True})
            after = [*before[-1:], max(before, default=0) + 1]
        else:
            result["checkpoint"] = take_checkpoint(client, params["job"])
            after = [each["number"] for each in client.get(path)["checkpoints"]]
    return {**result, "diff": {"before": {"checkpoints": before}, "after": {"checkpoints": after}}}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **module_client.ARGUMENTS,
            "job": {"type": "int", "required": True},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "max_age": {"type": "str"},
            "force": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    if module_client.needs_host_python() and not has_respawned():
        respawn_module(module_client.HOST_PYTHON)
    conclude(module, run)


if __name__ == "__main__":
    main()
