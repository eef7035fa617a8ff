#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
short_description: Name what keeps the roles from provisioning a host
description:
  - A step of role C(common). It changes nothing.
  - On the controller it checks the inventory's groups, every C(nodemend_*) variable and the repair policy. On the host
    it checks Python, privileges, systemd, disk space, the clock and the server's port.
author: The Nodemend maintainers
attributes:
  check_mode: {description: Changes nothing., support: full}
options:
  kind: {description: Whether the host runs the server., type: str, choices: [host, server], required: true}
  single_user: {description: Whether this is the local cluster., type: bool, required: true}
  install_dir: {description: Where releases go., type: path, required: true}
  config_dir: {description: Where configs go., type: path, required: true}
  state_dir: {description: Where state goes., type: path, required: true}
  scratch_dir: {description: Where jobs' scratch directories go., type: path}
  listen: {description: The address that the server listens on., type: str, required: true}
  port: {description: The server's port., type: int, required: true}
  authority_dir: {description: A directory on the controller that must hold the server's authority., type: path}
  may_lack_python: {description: Return RV(lacks_python) where a lack of Python would fail it., type: bool}
  controller_time: {description: Set by the action plugin., type: float}
"""

EXAMPLES = r"""
# Not for use on its own. Role common runs it.
"""

RETURN = r"""
blockers: {description: One line for each thing in the way., type: list, elements: str, returned: success}
lacks_python: {description: The minor version of the oldest Python that will do., type: int, returned: if it is lacking}
host: {description: What the roles need to know of the host., type: dict, returned: success}
"""

from dataclasses import fields
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import host, tasks


def inspect(module: Any) -> dict[str, Any]:
    needs = host.Needs(**{each.name: module.params[each.name] for each in fields(host.Needs)})
    found = host.observe(needs)
    return {"blockers": host.blockers(found, needs), "host": vars(found)}


def main() -> None:
    directory = {"type": "path", "required": True}
    options = {
        "kind": {"type": "str", "choices": ["host", "server"], "required": True},
        "single_user": {"type": "bool", "required": True},
        **dict.fromkeys(("install_dir", "config_dir", "state_dir"), directory),
        "scratch_dir": {"type": "path"},
        "listen": {"type": "str", "required": True},
        "port": {"type": "int", "required": True},
        "authority_dir": {"type": "path"},
        "may_lack_python": {"type": "bool"},
        "controller_time": {"type": "float"},
    }
    tasks.run(AnsibleModule(options, supports_check_mode=True), inspect)


if __name__ == "__main__":
    main()
