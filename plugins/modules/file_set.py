#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: file_set
short_description: Write several small files in one task
description:
  - A step of the roles. It takes one round trip, where M(ansible.builtin.copy) takes two or more for each file.
author: The Nodemend maintainers
extends_documentation_fragment: [nodemend.hpc.file_set]
"""

EXAMPLES = r"""
# Not for use on its own. The roles run it.
"""

RETURN = r"""
written: {description: The paths that changed., type: list, elements: str, returned: success}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import files, tasks


def write(module: Any) -> dict[str, Any]:
    changes = files.plan(files.Wanted(**item) for item in module.params["files"])
    result = files.describe(changes, diff=module._diff)
    if not module.check_mode:
        for item in changes:
            files.apply(item)
    return result


def main() -> None:
    tasks.run(AnsibleModule({"files": files.FILES_OPTION}, supports_check_mode=True), write)


if __name__ == "__main__":
    main()
