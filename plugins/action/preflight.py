"""The controller's half of the preflight."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleUndefinedVariable

from ..module_utils.provision.host import MIN_PYTHON
from ..plugin_utils import authority, inventory_rules
from ..plugin_utils.action import Action


class ActionModule(Action):
    def act(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        may_lack_python, options = arguments.pop("may_lack_python", False), inventory_rules.role_options()
        values = self._values(options.keys() & task_vars.keys(), task_vars)
        blockers = [
            *inventory_rules.wrong_groups(task_vars["groups"], postgresql=bool(values.get("nodemend_database"))),
            *inventory_rules.wrong_database(values, self._templar.template(task_vars["__nodemend_server_addresses"])),
            *inventory_rules.wrong_host(task_vars["inventory_hostname"], task_vars["group_names"]),
            *inventory_rules.wrong_image(values, task_vars["groups"]),
            *inventory_rules.unknown_variables(task_vars, options),
            *inventory_rules.wrong_values(values, options),
        ]
        result: dict[str, Any] = {}
        if not blockers:
            result = self.on_host({**arguments, "controller_time": time.time()}, task_vars)
            oldest = MIN_PYTHON[arguments["kind"]]
            if may_lack_python and (result.get("failed") or tuple(result["host"]["python"]) < oldest):
                return {"lacks_python": oldest[1]}
            if result.get("failed"):
                return result
            host = result["host"]
            blockers = [*result["blockers"], *_authority_blockers(arguments.get("authority_dir"), host["authority"])]
            if arguments["kind"] == "server":
                blockers += inventory_rules.wrong_policy(values, host["playbooks"])
        return {"failed": True, "msg": "; ".join(blockers)} if blockers else result

    def _values(self, names: set[str], task_vars: dict[str, Any]) -> dict[str, Any]:
        values = {}
        for name in names:
            # One that needs facts is checked later, by its own role.
            with contextlib.suppress(AnsibleUndefinedVariable):
                values[name] = self._templar.template(task_vars[name])
        return values


def _authority_blockers(directory: str | None, trusted: str) -> list[str]:
    """A second controller that made an authority of its own would lock every node out."""
    if not directory or not trusted:
        return []
    ours = authority.load(Path(directory).expanduser() / authority.AUTHORITY_FILE)
    if ours and authority.descends_from(ours, trusted):
        return []
    return [
        f"this cluster's certificate authority is not in {directory}: copy that directory from the controller "
        "that made it, or if it is lost run nodemend.hpc.rotate with -e nodemend_new_authority=true"
    ]
