# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# ruff: noqa: E402

from __future__ import annotations

DOCUMENTATION = r"""
name: inert_yaml
short_description: Write variables as YAML that Ansible will not template again
description:
  - Marks text that holds Jinja's brackets as C(!unsafe), so a password with such brackets reaches a repair unchanged.
author: The Nodemend maintainers
options:
  _input: {description: The data to write., type: raw, required: true}
"""

EXAMPLES = r"""
inventory_text: "{{ inventory_data | nodemend.hpc.inert_yaml }}"
"""

RETURN = r"""
_value: {description: The YAML., type: str}
"""

import json
import re
from collections.abc import Callable
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("!unsafe", text) if re.search("{[{%#]", text) else self.represent_str(text)


_Dumper.add_representer(str, _Dumper.represent_text)


def inert_yaml(data: Any) -> str:
    # The round trip through JSON turns Ansible's lazy and tagged values into plain ones.
    return yaml.dump(json.loads(json.dumps(data, default=str)), Dumper=_Dumper)


class FilterModule:
    def filters(self) -> dict[str, Callable[[Any], str]]:
        return {"inert_yaml": inert_yaml}
