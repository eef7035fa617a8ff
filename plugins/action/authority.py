"""Keeps the authority and the server's certificate. No key is in the result."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..module_utils.errors import NodemendError
from ..plugin_utils import authority
from ..plugin_utils.action import Action

OPTIONS = {
    "directory": {"type": "path", "required": True},
    "server_names": {"type": "list", "elements": "str", "default": []},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "renew": {"type": "bool", "default": False},
    "replace": {"type": "bool", "default": False},
}


class ActionModule(Action):
    _requires_connection = False

    def act(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        _, arguments = self.validate_argument_spec(OPTIONS)
        directory, names, now = Path(arguments["directory"]), arguments["server_names"], authority.now()
        if arguments["state"] == "absent":
            return self._remove(directory)
        made = {}
        issuer = authority.load(directory / authority.AUTHORITY_FILE)
        if not issuer or arguments["replace"]:
            if not names:
                raise NodemendError(
                    f"a certificate authority is made in {directory} only together with the server: "
                    "include the server in this run, or copy that directory from the controller that has it"
                )
            issuer = made[authority.AUTHORITY_FILE] = authority.new_authority(issuer, now)
        if names:
            server = authority.load(directory / authority.SERVER_FILE)
            if arguments["renew"] or not server or not authority.still_serves(server, issuer, names, now):
                made[authority.SERVER_FILE] = authority.issue(issuer, names, now)
        if not self._task.check_mode:
            for name, identity in made.items():
                authority.save(directory / name, identity)
        return {"changed": bool(made), "certificate": authority.text(issuer.certificate)}

    def _remove(self, directory: Path) -> dict[str, Any]:
        found = [
            path for name in (authority.AUTHORITY_FILE, authority.SERVER_FILE) if (path := directory / name).exists()
        ]
        if not self._task.check_mode:
            for path in found:
                path.unlink()
        return {"changed": bool(found)}
