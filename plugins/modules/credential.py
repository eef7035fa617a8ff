#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: credential
short_description: Make a daemon's credential on its host
description:
  - A step of roles C(agent) and C(server). The secret never leaves the host, so no log or inventory can hold it.
  - A new secret waits beside the live one until the server knows it, so a running daemon is never locked out.
author: The Nodemend maintainers
attributes:
  check_mode: {description: Makes nothing., support: full}
options:
  path: {description: The file that the daemon reads., type: path, required: true}
  state: {description: Make the next secret or put it to use., type: str, choices: [prepared, live], required: true}
  owner: {description: The only user who can read it. The caller by default., type: str}
"""

EXAMPLES = r"""
# Not for use on its own. Roles agent and server run it.
"""

RETURN = r"""
sha256: {description: The digest of the new secret., type: str, returned: when one was prepared}
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import credentials, tasks


def advance(module: Any) -> dict[str, Any]:
    path = module.params["path"]
    if module.check_mode:
        return {"changed": True}
    if module.params["state"] == "prepared":
        return {"changed": True, "sha256": credentials.make(f"{path}.next", module.params["owner"])}
    os.replace(f"{path}.next", path)
    return {"changed": True}


def main() -> None:
    options = {
        "path": {"type": "path", "required": True},
        "state": {"type": "str", "choices": ["prepared", "live"], "required": True},
        "owner": {"type": "str"},
    }
    tasks.run(AnsibleModule(options, supports_check_mode=True), advance)


if __name__ == "__main__":
    main()
