"""The frame of the roles' action plugins."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils.errors import NodemendError


class Action(ActionBase):  # type: ignore[misc]
    """Turns what a user can act on into one line."""

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            return self.act(dict(self._task.args), task_vars or {})
        except (NodemendError, OSError) as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)

    def act(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def on_host(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """Run the module of the same name."""
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
        return result
