# SPDX-License-Identifier: GPL-3.0-or-later
"""The server as a dynamic inventory."""

from __future__ import annotations

DOCUMENTATION = r"""
name: nodes
short_description: A cluster's compute nodes, grouped by state and by fault
description:
  - Reads a file whose name ends in C(nodemend.yml). Give it beside your own inventory, which says how to connect.
  - Each node is in one of the groups C(ready), C(gated), C(drained) and C(down), and in C(held) if a fault of its
    is left to a person.
  - A fault C(disk:/scratch) puts the node in C(fault_disk) and C(fault_disk_scratch).
  - The variable C(nodemend_node) is the node as C(nodemend nodes --json) shows it.
author: Nodemend contributors
extends_documentation_fragment: [nodemend.hpc.client, ansible.builtin.constructed]
options:
  plugin:
    description: Marks the file as this plugin's.
    type: str
    required: true
    choices: [nodemend.hpc.nodes]
"""

EXAMPLES = r"""
# live.nodemend.yml, for `ansible -i hosts.yml -i live.nodemend.yml gated -m nodemend.hpc.orphans`
plugin: nodemend.hpc.nodes
keyed_groups:
  - key: nodemend_node.labels
    prefix: label
"""

import re
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.plugins.inventory import BaseInventoryPlugin, Constructable

from ..module_utils.errors import NodemendError
from ..module_utils.module_client import connect

GROUPS = ("ready", "gated", "drained", "down", "held")


def fault_groups(fault: str) -> set[str]:
    names = (fault, fault.partition(":")[0])
    return {re.sub(r"\W+", "_", f"fault_{name}", flags=re.ASCII) for name in names}


class InventoryModule(BaseInventoryPlugin, Constructable):  # type: ignore[misc]
    NAME = "nodemend.hpc.nodes"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith(("nodemend.yml", "nodemend.yaml"))

    def parse(self, inventory: Any, loader: Any, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        try:
            client = connect({name: self.get_option(name) for name in ("config", "token")})
            nodes, incidents = client.get("/v1/nodes"), client.get("/v1/incidents")
        except NodemendError as error:
            raise AnsibleParserError(str(error)) from None
        held = {incident["node"] for incident in incidents if incident["held"]}
        for group in GROUPS:
            inventory.add_group(group)
        for node in nodes:
            name, variables, strict = node["name"], {"nodemend_node": node}, self.get_option("strict")
            groups = {node["state"], *(group for fault in node["faults"] for group in fault_groups(fault))}
            for group in sorted(groups | {"held"} if name in held else groups):
                inventory.add_host(name, inventory.add_group(group))
            inventory.set_variable(name, "nodemend_node", node)
            self._set_composite_vars(self.get_option("compose"), variables, name, strict)
            if self.get_option("groups") or self.get_option("keyed_groups"):
                self._add_host_to_composed_groups(self.get_option("groups"), variables, name, strict)
                self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, name, strict)
