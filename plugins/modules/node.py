#!/usr/bin/python
# SPDX-License-Identifier: GPL-3.0-or-later
"""Drains, resumes, fences and waits for nodes."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node
short_description: Drain, resume, fence or wait for nodes
description:
  - Asks the server, so run it on a login host, or elsewhere with a token. Changes need an operator.
author: Nodemend contributors
extends_documentation_fragment: [nodemend.hpc.client]
attributes:
  check_mode: {description: Changes nothing and does not wait., support: full}
  diff_mode: {description: Shows each node's drain or fence., support: full}
options:
  name:
    description: A node, or several such as V(n[1-4],gpu1).
    type: str
    required: true
  state:
    description:
      - V(drained) keeps new jobs off. A node that is drained already keeps its reason.
      - V(resumed) lifts the drain. With O(reason), only a drain that has that reason.
      - V(fenced) is your word that nothing runs on a node that is down, so its jobs may start elsewhere.
      - Without this, the nodes are only looked at.
    type: str
    choices: [drained, resumed, fenced]
  reason:
    description: Why they are drained. All users see it.
    type: str
  migrate:
    description: With O(state=drained), move checkpointed jobs to other nodes.
    type: bool
    default: false
  wait_for:
    description:
      - V(idle) waits until no job runs there, Slurm's included.
      - V(healthy) waits until the agent reports and nothing but a drain keeps jobs away.
    type: str
    choices: [idle, healthy]
  wait_timeout:
    description: How long to wait before failing.
    type: str
    default: 1h
"""

EXAMPLES = r"""
- name: Empty a node
  nodemend.hpc.node:
    name: n2
    state: drained
    reason: new memory
    migrate: true
    wait_for: idle

- name: Lift that drain, but nobody else's
  nodemend.hpc.node:
    name: n2
    state: resumed
    reason: new memory
    wait_for: healthy
"""

RETURN = r"""
nodes:
  description: The nodes, as C(nodemend nodes --json) shows them.
  returned: success
  type: list
  elements: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.respawn import has_respawned, respawn_module
from ansible_collections.nodemend.hpc.plugins.module_utils import module_client
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.module_frame import conclude
from ansible_collections.nodemend.hpc.plugins.module_utils.units import parse_duration

Node = dict[str, Any]
ROUTES = {"drained": "drain", "resumed": "resume", "fenced": "fence"}


def details(client: Client, node: Node) -> Node:
    found: Node = client.get(f"/v1/nodes/{node['name']}")
    return found


def change_of(client: Client, node: Node, state: str | None, reason: str | None) -> tuple[Node, Node] | None:
    """Before and after, if the node is to change."""
    drain = node["drain"] and node["drain"]["reason"]
    if state == "drained" and not drain:
        return {"drain": None}, {"drain": reason}
    if state == "resumed" and drain and reason in (None, drain):
        return {"drain": drain}, {"drain": None}
    if state == "fenced" and node["state"] != "down":
        raise NodemendError(f"{node['name']} is still reporting, so it cannot be fenced; drain it")
    if state == "fenced" and not details(client, node)["fenced"]:
        return {"fenced": False}, {"fenced": True}
    return None


def obstacle(client: Client, node: Node, goal: str) -> str:
    if goal == "idle":
        jobs = node["jobs"] or details(client, node)["foreign_jobs"]
        return f"{node['name']} still runs job {', '.join(map(str, jobs[:20]))}" if jobs else ""
    only_drained = node["state"] == "drained" and node["reason"] == node["drain"]["reason"]
    return "" if node["state"] == "ready" or only_drained else f"{node['name']} is {node['state']}: {node['reason']}"


def run(module: AnsibleModule) -> dict[str, Any]:
    params, check_mode = module.params, module.check_mode
    state, reason, patience = params["state"], params["reason"], parse_duration(params["wait_timeout"])
    if not params["name"].strip():
        raise NodemendError("name is empty; name at least one node")
    if params["migrate"] and state != "drained":
        raise NodemendError("migrate needs state=drained")
    client = module_client.connect(params)

    def look() -> list[Node]:
        return list(client.get("/v1/nodes", nodes=params["name"]))

    def first_obstacle(nodes: list[Node]) -> str:
        waits = nodes if params["wait_for"] and not check_mode else []
        return next(filter(None, (obstacle(client, node, params["wait_for"]) for node in waits)), "")

    changes = {node["name"]: change for node in look() if (change := change_of(client, node, state, reason))}
    moved = False
    if changes and not check_mode:
        body = {"nodes": ",".join(changes), **({"reason": reason} if state == "drained" else {})}
        client.post(f"/v1/nodes/{ROUTES[state]}", body)
    if params["migrate"] and not check_mode:
        moved = bool(client.post("/v1/nodes/migrate", {"nodes": params["name"]})["moving"])
    client.patience = max(client.patience, patience if params["wait_for"] else 0)
    return {
        "changed": bool(changes) or moved,
        "nodes": module_client.wait_until(look, first_obstacle, patience),
        "diff": {
            "before": {name: before for name, (before, _) in changes.items()},
            "after": {name: after for name, (_, after) in changes.items()},
        },
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            **module_client.ARGUMENTS,
            "name": {"type": "str", "required": True},
            "state": {"type": "str", "choices": list(ROUTES)},
            "reason": {"type": "str"},
            "migrate": {"type": "bool", "default": False},
            "wait_for": {"type": "str", "choices": ["idle", "healthy"]},
            "wait_timeout": {"type": "str", "default": "1h"},
        },
        required_if=[("state", "drained", ["reason"])],
        supports_check_mode=True,
    )
    if module_client.needs_host_python() and not has_respawned():
        respawn_module(module_client.HOST_PYTHON)
    conclude(module, run)


if __name__ == "__main__":
    main()
