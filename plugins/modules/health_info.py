#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: health_info
short_description: Run a node's health checks once
version_added: 0.1.0
description:
  - Runs the same checks as the agent, once, and returns what each saw. It needs no agent and no server.
  - It changes nothing, and a failed check does not fail the task.
author: Nodemend contributors
options:
  checks:
    description: Changes and additions to the built-in checks, in the form of C(nodemend_checks).
    type: dict
    default: {}
  only:
    description: Run just the checks with these names. An empty list runs none, and still returns RV(hardware).
    type: list
    elements: str
  name:
    description: The name that C(hosts) patterns are matched against. By default, the host name.
    type: str
  checks_dir:
    description: A directory of Nagios-style executables.
    type: path
    default: /etc/nodemend/checks.d
  scratch_dir:
    description: The agent's scratch directory, to check its disk and look for leftovers.
    type: path
  state_dir:
    description: The agent's state directory, for the hardware baseline and the list of running jobs.
    type: path
    default: /var/lib/nodemend/agent
attributes:
  check_mode:
    description: Runs the checks in check mode too.
    support: full
"""

EXAMPLES = r"""
- name: Run the built-in checks and one more
  nodemend.hpc.health_info:
    checks:
      scratch: {kind: disk, path: /scratch, min_free: 10G}
  register: health

- name: Stop if the node is sick
  ansible.builtin.assert:
    that: health.healthy
    fail_msg: "{{ health.faults | map(attribute='message') | join('; ') }}"
"""

RETURN = r"""
healthy:
  description: Whether no check failed.
  type: bool
  returned: success
status:
  description: The worst outcome, of V(fail), V(warn), V(unknown) and V(pass).
  type: str
  returned: success
checks:
  description: Each check's C(name), C(status), C(message) and C(measurements).
  type: list
  elements: dict
  returned: success
faults:
  description: Each failed check's C(name), C(kind), C(message) and C(facts).
  type: list
  elements: dict
  returned: success
hardware:
  description: C(sockets), C(cores), C(threads), C(gpus), C(memory) in bytes, and the C(links) and C(ports) that are up.
  type: dict
  returned: success
"""

import dataclasses
import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import parse_checks, select
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.host import Host
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.inventory import take_inventory
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.standalone import sweep_once, worst
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude


def run(module: AnsibleModule) -> dict[str, Any]:
    params = module.params
    health = sweep_once(
        select(parse_checks(params["checks"]), params["only"]),
        name=params["name"] or os.uname().nodename,
        state_dir=params["state_dir"],
        scratch_dir=params["scratch_dir"],
        checks_dir=params["checks_dir"],
    )
    return {
        "changed": False,
        "healthy": not health.faults,
        "status": worst(health),
        "checks": [dataclasses.asdict(result) for result in health.results],
        "faults": [dataclasses.asdict(fault) for fault in health.faults],
        "hardware": dataclasses.asdict(take_inventory(Host())),
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "checks": {"type": "dict", "default": {}},
            "only": {"type": "list", "elements": "str"},
            "name": {"type": "str"},
            "checks_dir": {"type": "path", "default": "/etc/nodemend/checks.d"},
            "scratch_dir": {"type": "path"},
            "state_dir": {"type": "path", "default": "/var/lib/nodemend/agent"},
        },
        supports_check_mode=True,
    )
    conclude(module, run)


if __name__ == "__main__":
    main()
