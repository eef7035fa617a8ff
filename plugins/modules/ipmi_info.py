#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ipmi_info
short_description: Read a BMC's sensors, power state and event log
version_added: 0.1.0
description:
  - Reads the host's own BMC in band, or any BMC by IPMI or Redfish, and judges each sensor as the agent does.
  - It needs no agent and no server. A host without a BMC is not an error.
author: Nodemend contributors
extends_documentation_fragment: [nodemend.hpc.redfish]
requirements:
  - pyghmi for IPMI or requests for Redfish, where the module runs.
  - The Python of a Nodemend host, C(/opt/nodemend/current/bin/python), has both.
options:
  address:
    description:
      - The BMC's name or address for IPMI, or one like V(https://n1-bmc) for Redfish.
      - Without it, the host's own BMC is read through C(/dev/ipmi0).
    type: str
  port:
    description: The BMC's UDP port, for IPMI.
    type: int
    default: 623
  user:
    description: A BMC account. The lowest privilege level, User, is enough.
    type: str
  password:
    description: The account's password.
    type: str
  timeout:
    description: How long the whole reading may take, such as V(90s).
    type: str
    default: 60s
attributes:
  check_mode:
    description: Reads the BMC in check mode too.
    support: full
"""

EXAMPLES = r"""
- name: Read each node's BMC from the controller
  nodemend.hpc.ipmi_info:
    address: "{{ inventory_hostname }}-bmc"
    user: monitor
    password: "{{ vault_bmc_password }}"
  delegate_to: localhost
  register: bmc
"""

RETURN = r"""
present:
  description: Whether there is a BMC. If not, nothing else is returned.
  type: bool
  returned: success
health:
  description: The worst verdict on any sensor, of V(critical), V(warning) and V(ok).
  type: str
  returned: with a BMC
power:
  description: V(on) or V(off).
  type: str
  returned: with a BMC
watts:
  description: The whole host's draw, or none if the BMC does not measure it.
  type: float
  returned: with a BMC
sensors:
  description: Each has C(name), C(type), C(value), C(units), C(limits), C(states), C(health) and C(message).
  type: list
  elements: dict
  returned: with a BMC
events:
  description: The last 512 entries of the event log, with C(time), C(name), C(text), C(severity) and C(asserted).
  type: list
  elements: dict
  returned: with a BMC
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.ipmi.bmc import Bmc
from ansible_collections.nodemend.hpc.plugins.module_utils.ipmi.readings import summarize
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.units import parse_duration


def run(module: AnsibleModule) -> dict[str, Any]:
    params = module.params
    login = params["address"], params["port"], params["user"] or "", params["password"] or ""
    bmc = Bmc(*login, params["fingerprint"], params["ca_file"])
    timeout = parse_duration(params["timeout"])
    found = summarize(bmc.read(timeout)) if bmc.present() else {}
    return {"changed": False, "present": bool(found), **found}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "address": {"type": "str"},
            "port": {"type": "int", "default": 623},
            "user": {"type": "str"},
            "password": {"type": "str", "no_log": True},
            "fingerprint": {"type": "str"},
            "ca_file": {"type": "path"},
            "timeout": {"type": "str", "default": "60s"},
        },
        required_by={"address": ("user", "password")},
        supports_check_mode=True,
    )
    conclude(module, run)


if __name__ == "__main__":
    main()
