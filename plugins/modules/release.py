#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: release
short_description: Install the controller's version of Nodemend on a host
description:
  - A step of role C(common), after M(nodemend.hpc.preflight).
  - The controller bundles the code, and the libraries for the host's Python and architecture. The host unpacks and
    compiles them beside its earlier releases, and needs no pip, compiler or network. No daemon is restarted.
author: The Nodemend maintainers
attributes:
  check_mode: {description: Fills only the controller's cache., support: full}
options:
  kind: {description: Whether the host runs the server., type: str, choices: [host, server], required: true}
  host: {description: What the preflight returned., type: dict, required: true}
  single_user: {description: Whether this is the local cluster., type: bool, default: false}
  install_dir: {description: Where releases go., type: path, required: true}
  bin_dir: {description: Where the link to the C(nodemend) command goes., type: path, required: true}
  cache_dir: {description: Where the controller keeps bundles of libraries., type: path, required: true}
  wheelhouse: {description: A directory of wheels on the controller to use in place of a package index., type: path}
  bundle: {description: Set by the action plugin., type: dict}
"""

EXAMPLES = r"""
# Not for use on its own. Role common runs it.
"""

RETURN = r"""
path: {description: The release's directory., type: str, returned: success}
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.nodemend.hpc.plugins.module_utils.provision import releases, tasks


def install(module: Any) -> dict[str, Any]:
    """Asks for the archives that it lacks, and is then called again with them."""
    install_dir, bundle = module.params["install_dir"], module.params["bundle"]
    places = {part: os.path.join(install_dir, part, name) for part, name in bundle["names"].items()}
    release, current = places["releases"], os.path.join(install_dir, "current")
    links = {current: release, os.path.join(module.params["bin_dir"], "nodemend"): f"{current}/bin/nodemend"}
    missing = [part for part, place in places.items() if not releases.is_complete(place)]
    stale = [link for link, target in links.items() if not releases.points_to(link, target)]
    result = {"changed": bool(missing or stale), "path": release}
    if module.check_mode or not result["changed"]:
        return result
    if not set(missing) <= set(bundle["archives"]):
        return {"missing": missing}
    if "libraries" in missing:
        releases.install_libraries(places["libraries"], bundle["archives"]["libraries"])
    if "releases" in missing:
        libraries = bundle["borrowed"] or [places["libraries"]]
        releases.install(release, bundle["archives"]["releases"], libraries, bundle["commands"])
    for link in stale:
        releases.point(link, links[link])
    releases.prune(install_dir, {release, *bundle["started"]})
    return result


def main() -> None:
    options = {
        "kind": {"type": "str", "choices": ["host", "server"], "required": True},
        **{name: {"type": "path", "required": True} for name in ("install_dir", "bin_dir", "cache_dir")},
        "host": {"type": "dict", "required": True},
        "single_user": {"type": "bool", "default": False},
        "wheelhouse": {"type": "path"},
        "bundle": {"type": "dict"},
    }
    tasks.run(AnsibleModule(options, supports_check_mode=True), install)


if __name__ == "__main__":
    main()
