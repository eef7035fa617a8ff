# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# ruff: noqa: E402

from __future__ import annotations

DOCUMENTATION = r"""
name: config_text
short_description: Write a daemon's config from layers of settings
description:
  - Merges the layers deeply, the last one winning. A top-level key whose value is null leaves the choice to an earlier
    layer, or to the daemon.
author: The Nodemend maintainers
options:
  _input: {description: The layers., type: list, elements: dict, required: true}
"""

EXAMPLES = r"""
config: "{{ [role_settings, site_settings] | nodemend.hpc.config_text }}"
"""

RETURN = r"""
_value: {description: The file's text., type: str}
"""

from collections.abc import Callable
from typing import Any

from ansible.plugins.filter.core import combine, to_nice_yaml

HEADING = "# Written by Ansible. Change the inventory and run nodemend.hpc.site.\n"


def config_text(layers: list[dict[str, Any]]) -> str:
    given = [{key: value for key, value in layer.items() if value is not None} for layer in layers]
    return f"{HEADING}{to_nice_yaml(combine(given, recursive=True), indent=2, sort_keys=False)}"


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"config_text": config_text}
