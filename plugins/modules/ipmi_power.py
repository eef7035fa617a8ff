#!/usr/bin/python
# SPDX-License-Identifier: GPL-3.0-or-later
"""Switches a host's power through its BMC."""

from __future__ import annotations

DOCUMENTATION = r"""
module: ipmi_power
short_description: Switch a host's power through its BMC
description:
  - Succeeds only when the BMC reads back the state that was asked for.
  - Run it on a host that reaches the BMC and has pyghmi for IPMI or requests for Redfish, usually the controller.
  - Needs no agent and no server, and does not look for running jobs. The C(power_cycle) playbook does.
author: Nodemend contributors
extends_documentation_fragment: [nodemend.hpc.redfish]
requirements: [pyghmi or requests]
attributes:
  check_mode: {description: Reads the power and switches nothing., support: full}
  diff_mode: {description: Shows the power before and after., support: full}
options:
  address:
    description:
      - The BMC's name or address for IPMI, or one like V(https://n1-bmc) for Redfish.
      - Where a BMC serves several hosts, it names one, as V(https://chassis3/redfish/v1/Systems/2) does.
    type: str
    required: true
  port:
    description: Its UDP port, for IPMI.
    type: int
    default: 623
  user:
    description: A user with operator rights on the BMC.
    type: str
    default: ""
  password:
    description: That user's password.
    type: str
    default: ""
  state:
    description: V(off) cuts the power with no shutdown. V(cycled) switches off, reads that back, and switches on.
    type: str
    choices: ["on", "off", cycled]
    required: true
  timeout:
    description: How long each exchange with the BMC may take.
    type: str
    default: 60s
"""

EXAMPLES = r"""
- name: Power-cycle a hung node
  nodemend.hpc.ipmi_power:
    address: "{{ nodemend_bmc.address }}"
    port: "{{ nodemend_bmc.port | default(623) }}"
    user: "{{ nodemend_bmc.user }}"
    password: "{{ nodemend_bmc.password }}"
    state: cycled
  delegate_to: localhost
"""

RETURN = r"""
power:
  description: V(on) or V(off), as the BMC last read it.
  returned: success
  type: str
"""

from typing import Any, Literal

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.ipmi.bmc import Bmc
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.units import parse_duration

STEPS: dict[str, list[Literal["on", "off"]]] = {"on": ["on"], "off": ["off"], "cycled": ["off", "on"]}


def run(module: AnsibleModule) -> dict[str, Any]:
    params, check_mode = module.params, module.check_mode
    if not params["address"].strip():
        raise NodemendError("address is empty; give the BMC's name or address")
    bmc = Bmc(*(params[key] for key in ("address", "port", "user", "password", "fingerprint", "ca_file")))
    timeout = parse_duration(params["timeout"])
    before = power = bmc.power(timeout)
    changed = False
    for wanted in STEPS[params["state"]]:
        if power != wanted:
            changed, power = True, wanted if check_mode else bmc.power(timeout, wanted)
        if power != wanted:
            raise NodemendError(f"{bmc} reads {power} after it was told to switch {wanted}")
    diff = {"before": {"power": before}, "after": {"power": params["state"]}}
    return {"changed": changed, "power": before if check_mode else power, "diff": diff}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "address": {"type": "str", "required": True},
            "port": {"type": "int", "default": 623},
            "user": {"type": "str", "default": ""},
            "password": {"type": "str", "default": "", "no_log": True},
            "state": {"type": "str", "choices": list(STEPS), "required": True},
            "fingerprint": {"type": "str"},
            "ca_file": {"type": "path"},
            "timeout": {"type": "str", "default": "60s"},
        },
        supports_check_mode=True,
    )
    conclude(module, run)


if __name__ == "__main__":
    main()
