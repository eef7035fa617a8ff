#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: uninstall
short_description: Stop Nodemend on a host and remove its files
description:
  - A step of playbook C(nodemend.hpc.uninstall). It refuses a host that has jobs, unless told to end them.
  - It removes only the paths that it is given, and follows no link and crosses no mount in them.
author: The Nodemend maintainers
attributes:
  check_mode: {description: Reports what would be removed., support: full}
options:
  install_dir: {description: Where releases are., type: path, required: true}
  state_dir: {description: Where state is., type: path, required: true}
  single_user: {description: Whether this is the local cluster., type: bool, default: false}
  end_jobs: {description: End the jobs that still run., type: bool, default: false}
  remove: {description: Files and trees to remove., type: list, elements: path, default: []}
  remove_if_empty: {description: Directories to remove once they are empty., type: list, elements: path, default: []}
"""

EXAMPLES = r"""
# Not for use on its own. Playbook nodemend.hpc.uninstall runs it.
"""

RETURN = r"""
removed: {description: The daemons and paths that were removed., type: list, elements: str, returned: success}
"""

import contextlib
import glob
import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import daemons, releases, tasks
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.remove import remove_tree


def uninstall(module: Any) -> dict[str, Any]:
    state_dir = module.params["state_dir"]
    attempts = sorted(map(os.path.basename, glob.glob(os.path.join(glob.escape(state_dir), "agent/attempts/*"))))
    if attempts and not module.params["end_jobs"]:
        raise NodemendError(
            f"job {attempts[0].partition('.')[0]} still runs here: drain the node and wait, "
            "or pass -e nodemend_end_jobs=true"
        )
    kind = daemons.PlainDaemon if module.params["single_user"] else daemons.SystemdDaemon
    installed = [daemon for name in daemons.NAMES if (daemon := kind(name, state_dir)).is_installed()]
    paths = [path for path in module.params["remove"] if os.path.lexists(path)]
    if not module.check_mode:
        for daemon in installed:
            daemon.remove()
        # Supervisors outlast TERM, which would keep the stop of the jobs' unit waiting.
        releases.end_all(module.params["install_dir"])
        if (jobs := kind("jobs", state_dir)).is_installed():
            jobs.remove()
        for path in paths:
            if errors := remove_tree(path).errors:
                module.warn(f"{path} is not wholly removed: {errors[0]}")
        for path in module.params["remove_if_empty"]:
            with contextlib.suppress(OSError):
                os.rmdir(path)
    return {"changed": bool(installed or paths), "removed": [*(daemon.unit for daemon in installed), *paths]}


def main() -> None:
    options = {
        **{name: {"type": "path", "required": True} for name in ("install_dir", "state_dir")},
        **{name: {"type": "bool", "default": False} for name in ("single_user", "end_jobs")},
        **{name: {"type": "list", "elements": "path", "default": []} for name in ("remove", "remove_if_empty")},
    }
    tasks.run(AnsibleModule(options, supports_check_mode=True), uninstall)


if __name__ == "__main__":
    main()
