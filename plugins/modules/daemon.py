#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: daemon
short_description: Configure one of Nodemend's daemons and keep it running
description:
  - A step of roles C(agent) and C(server).
  - It writes what the daemon needs, has the daemon vet its config, and only then writes the config and the unit.
  - It restarts the daemon if the release or any of these files differs from what the daemon was started with, also when
    an earlier run was interrupted, and waits until the daemon is ready.
author: The Nodemend maintainers
extends_documentation_fragment: [nodemend.hpc.file_set]
options:
  name: {description: Which daemon., type: str, choices: [agent, runner, server], required: true}
  release: {description: The release to run., type: path, required: true}
  state_dir: {description: Where the record of its last start is kept., type: path, required: true}
  config: {description: Its config file. It has the keys of an entry of O(files)., type: dict, required: true}
  unit: {description: The text of its systemd unit. Without one it runs as a plain process., type: str}
  watch: {description: Other files that it reads only when it starts., type: list, elements: path, default: []}
"""

EXAMPLES = r"""
# Not for use on its own. Roles agent and server run it.
"""

RETURN = r"""
written: {description: The paths that changed., type: list, elements: str, returned: success}
restarted: {description: Whether the daemon was started or restarted., type: bool, returned: success}
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import daemons, files, releases, tasks


def ensure(module: Any) -> dict[str, Any]:
    name, release, unit = module.params["name"], module.params["release"], module.params["unit"]
    daemon = (daemons.SystemdDaemon if unit else daemons.PlainDaemon)(name, module.params["state_dir"])
    support = [files.Wanted(**item) for item in module.params["files"]]
    config = files.Wanted(**module.params["config"])
    live = [config, files.Wanted(os.path.join(daemons.UNITS, daemon.unit), "0644", unit)] if unit else [config]
    watched = [*(item.path for item in support + live if item.data is not None), *module.params["watch"]]
    first, second = files.plan(support), files.plan(live)
    result = files.describe(first + second, diff=module._diff)
    if not (first or second) and daemon.runs_with(daemons.fingerprint(release, watched)):
        return {**result, "restarted": False}
    if module.check_mode:
        if releases.is_complete(release) and not first:
            daemons.validate(release, name, config)
        return {**result, "changed": True, "restarted": True}
    for item in first:
        files.apply(item)
    daemons.validate(release, name, config)
    for item in second:
        files.apply(item)
    daemon.restart(release, config.path, daemons.fingerprint(release, watched))
    return {**result, "changed": True, "restarted": True}


def main() -> None:
    options = {
        "name": {"type": "str", "choices": list(daemons.NAMES), "required": True},
        "release": {"type": "path", "required": True},
        "state_dir": {"type": "path", "required": True},
        "files": files.FILES_OPTION,
        "config": {"type": "dict", "options": files.FILE_OPTIONS, "required": True},
        "unit": {"type": "str"},
        "watch": {"type": "list", "elements": "path", "default": []},
    }
    tasks.run(AnsibleModule(options, supports_check_mode=True), ensure)


if __name__ == "__main__":
    main()
