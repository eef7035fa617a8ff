#!/usr/bin/python
"""Take, prune and restore read-only BTRFS snapshots."""

from __future__ import annotations

DOCUMENTATION = r"""
module: btrfs_snapshot
short_description: Take, prune and restore read-only BTRFS snapshots
description:
  - Needs Linux 4.18 or later and a mounted BTRFS file system. It needs no C(btrfs) command, agent or server.
  - Retention deletes only read-only snapshots of O(source) that lie beside O(path), whatever their names.
author: The Nodemend maintainers
options:
  path:
    description: The snapshot. Its parent directory must exist.
    type: path
    required: true
  source:
    description: The subvolume to snapshot or to restore. Required unless O(state=absent).
    type: path
  state:
    description:
      - V(present) takes the snapshot unless it exists, then applies the retention.
      - V(restored) makes O(source) a writable copy of the snapshot. What was there is renamed to RV(set_aside).
        Programs and NFS clients that have it open go on using the renamed one.
    type: str
    choices: [present, absent, restored]
    default: present
  keep:
    description: Keep this many snapshots, the one at O(path) and the newest others. Delete the rest.
    type: int
  older_than:
    description: Delete only snapshots older than this, such as V(7d). Those that O(keep) counts always stay.
    type: str
  skip_nested:
    description: Accept a source that holds other subvolumes, although a snapshot leaves their files out.
    type: bool
    default: false
attributes:
  check_mode: {support: full, description: Reports what would be made and deleted.}
  diff_mode: {support: full, description: Shows the subvolumes that come and go.}
"""

EXAMPLES = r"""
- name: Take today's snapshot and keep a week of them
  nodemend.hpc.btrfs_snapshot:
    source: /srv/projects/climate
    path: /srv/projects/snapshots/climate-{{ now(fmt='%F') }}
    keep: 7

- name: Go back to one
  nodemend.hpc.btrfs_snapshot:
    source: /srv/projects/climate
    path: /srv/projects/snapshots/climate-2026-03-01
    state: restored
"""

RETURN = r"""
deleted:
  description: The snapshots that were deleted.
  type: list
  elements: str
  returned: success
set_aside:
  description: Where a restore put the subvolume that it replaced, or empty.
  type: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils import btrfs, snapshots
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.units import parse_duration


def _plan(options: dict[str, Any]) -> snapshots.Plan:
    path, keep, age = btrfs.absolute(options["path"]), options["keep"], options["older_than"]
    if options["state"] != "present" and (keep, age) != (None, None):
        raise NodemendError("keep and older_than go with state=present only")
    if options["state"] == "absent":
        return snapshots.plan_remove(path)
    source = btrfs.absolute(options["source"])
    if options["state"] == "restored":
        return snapshots.plan_restore(source, path)
    older_than = None if age is None else parse_duration(age)
    return snapshots.plan_take(source, path, keep=keep, older_than=older_than, skip_nested=options["skip_nested"])


def run(module: AnsibleModule) -> dict[str, Any]:
    plan = _plan(module.params)
    if not module.check_mode:
        snapshots.apply(plan)
    before = dict.fromkeys(plan.delete, "a snapshot")
    after = {plan.copy: f"a copy of {plan.original}"} if plan.copy else {}
    if plan.aside:
        before[plan.copy] = after[plan.aside] = "the subvolume that is replaced"
    diff = {"before": before, "after": after}
    return {"changed": before != after, "deleted": plan.delete, "set_aside": plan.aside, "diff": diff}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "source": {"type": "path"},
            "state": {"type": "str", "choices": ["present", "absent", "restored"], "default": "present"},
            "keep": {"type": "int"},
            "older_than": {"type": "str"},
            "skip_nested": {"type": "bool", "default": False},
        },
        required_if=[("state", "present", ["source"]), ("state", "restored", ["source"])],
        supports_check_mode=True,
    )
    conclude(module, run)


if __name__ == "__main__":
    main()
