"""Bundles a release on the controller, and sends a host the parts that it lacks."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from ansible import constants

from ..plugin_utils import bundles
from ..plugin_utils.action import Action
from ..plugin_utils.wheels import Target


class ActionModule(Action):
    def act(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        host, kind = arguments["host"], str(arguments["kind"])
        archives = {"releases": bundles.code(kind, Path(constants.DEFAULT_LOCAL_TMP))}
        names = {}
        # The local cluster runs on the controller's own Python, and so needs no package index.
        local = arguments.get("single_user") and host["interpreter"] == sys.executable
        borrowed = bundles.own_libraries(kind) if local else []
        if not borrowed:
            target = Target("{}.{}".format(*host["python"]), str(host["machine"]), str(host["glibc"]))
            wheelhouse = Path(arguments["wheelhouse"]).expanduser() if arguments.get("wheelhouse") else None
            cache = Path(arguments["cache_dir"]).expanduser()
            archives["libraries"] = bundles.libraries(kind, target, cache, wheelhouse)
            names["libraries"] = bundles.content_name(archives["libraries"])
        inputs = [bundles.content_name(archives["releases"]), names, borrowed, str(host["interpreter"])]
        names["releases"] = f"{bundles.version()}-{bundles.digest(inputs, bundles.COMMANDS[kind])}"
        sent: dict[str, str] = {}
        bundle = {
            "names": names,
            "borrowed": borrowed,
            "commands": bundles.COMMANDS[kind],
            "started": list(host["releases"].values()),
            "archives": sent,
        }
        result = self.on_host({**arguments, "bundle": bundle}, task_vars)
        if "missing" not in result:
            return result
        directory = self._connection._shell.tmpdir or self._make_tmp_path()
        for part in result["missing"]:
            sent[part] = self._transfer_file(str(archives[part]), f"{directory}/{part}.tar.gz")
        self._fixup_perms2([directory, *sent.values()], execute=False)
        return self.on_host({**arguments, "bundle": bundle}, task_vars)
