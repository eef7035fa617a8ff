#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: connection_info
short_description: Prove that a host reaches the server and is known to it
description:
  - A step of role C(agent), before the agent's config changes. It fails with the reason if there is no connection.
author: The Nodemend maintainers
attributes:
  check_mode: {description: Changes nothing., support: full}
options:
  server: {description: The server's URL., type: str, required: true}
  authority: {description: The certificate to trust as PEM., type: str, required: true}
  credential: {description: The file that holds the host's credential., type: path, required: true}
  proxy: {description: The URL of an HTTP proxy., type: str}
"""

EXAMPLES = r"""
# Not for use on its own. Role agent runs it.
"""

RETURN = r"""
name: {description: The name by which the server knows the host., type: str, returned: success}
duties: {description: What the host may do., type: list, elements: str, returned: success}
"""

import tempfile
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client, read_secret
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError, Unreachable
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import tasks


def prove(module: Any) -> dict[str, Any]:
    secret = read_secret(module.params["credential"])
    with tempfile.NamedTemporaryFile("w") as authority:
        authority.write(module.params["authority"])
        authority.flush()
        client = Client(
            module.params["server"], authority.name, lambda: secret, patience=3, proxy=module.params["proxy"]
        )
        try:
            caller = client.get("/v1/whoami", timeout=10)
        except Unreachable as error:
            raise NodemendError(f"{error}; check nodemend_server_address and the firewalls on the way") from None
        except NodemendError as error:
            raise NodemendError(str(error).replace(authority.name, "the controller's authority")) from None
    return {"name": caller["name"], "duties": caller["duties"]}


def main() -> None:
    options = {
        "server": {"type": "str", "required": True},
        "authority": {"type": "str", "required": True},
        "credential": {"type": "path", "required": True},
        "proxy": {"type": "str", "no_log": True},
    }
    tasks.run(AnsibleModule(options, supports_check_mode=True), prove)


if __name__ == "__main__":
    main()
