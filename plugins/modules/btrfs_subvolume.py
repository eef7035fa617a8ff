#!/usr/bin/python
"""Create or delete a BTRFS subvolume."""

from __future__ import annotations

DOCUMENTATION = r"""
module: btrfs_subvolume
short_description: Create or delete a BTRFS subvolume
description:
  - Needs Linux 4.18 or later and a mounted BTRFS file system. It needs no C(btrfs) command, agent or server.
  - A file, link or plain directory at the path is an error, and is left alone.
author: The Nodemend maintainers
options:
  path:
    description: The subvolume. Its parent directory must exist.
    type: path
    required: true
  state:
    description: V(absent) deletes the subvolume with all its files.
    type: str
    choices: [present, absent]
    default: present
  recursive:
    description: Let V(absent) delete the subvolumes inside it too.
    type: bool
    default: false
extends_documentation_fragment: ansible.builtin.files
attributes:
  check_mode: {support: full, description: Reports what would be created or deleted.}
  diff_mode: {support: full, description: Shows the subvolumes and their attributes before and after.}
"""

EXAMPLES = r"""
- name: Give a project a subvolume
  nodemend.hpc.btrfs_subvolume:
    path: /srv/projects/climate
    owner: alice
    mode: "0750"
"""

RETURN = r"""
deleted:
  description: The subvolumes that were deleted.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils import btrfs
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude


def _present(module: AnsibleModule, path: str) -> dict[str, Any]:
    missing = btrfs.plan_create(path)
    diff = {"before": {"subvolumes": [] if missing else [path]}, "after": {"subvolumes": [path]}}
    if missing and not module.check_mode:
        btrfs.create(path)
    attributes = module.load_file_common_arguments(module.params, path=path)
    return {"changed": module.set_fs_attributes_if_different(attributes, missing, diff, expand=False), "diff": diff}


def _absent(module: AnsibleModule, path: str) -> dict[str, Any]:
    doomed = btrfs.plan_delete(path, recursive=module.params["recursive"])
    if not module.check_mode:
        btrfs.delete(path, recursive=module.params["recursive"])
    diff = {"before": {"subvolumes": doomed}, "after": {"subvolumes": []}}
    return {"changed": bool(doomed), "deleted": doomed, "diff": diff}


def run(module: AnsibleModule) -> dict[str, Any]:
    ensure = _present if module.params["state"] == "present" else _absent
    return {"deleted": [], **ensure(module, btrfs.absolute(module.params["path"]))}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "recursive": {"type": "bool", "default": False},
        },
        add_file_common_args=True,
        supports_check_mode=True,
    )
    conclude(module, run)


if __name__ == "__main__":
    main()
