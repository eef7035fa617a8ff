"""What a site's inventory must look like, checked on the controller before any host changes."""

from __future__ import annotations

import difflib
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...files.common.database_url import vet_database_url
from ...files.common.ladders import STOCK_PLAYBOOKS, Policy
from ..module_utils.errors import NodemendError
from ..module_utils.messages import NAME
from ..module_utils.provision.host import playbooks_in
from ..module_utils.records import build, suggest
from .bundles import ROOT

GROUPS = ("nodemend_server", "nodemend_compute", "nodemend_login", "nodemend_storage")


def role_options() -> dict[str, Any]:
    """Every variable of every role, with its specification."""
    options: dict[str, Any] = {}
    for path in sorted(ROOT.glob("roles/*/meta/argument_specs.yml")):
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        for entry in yaml.load(path.read_bytes(), loader)["argument_specs"].values():
            options.update(entry.get("options") or {})
    return options


def _other_names() -> set[str]:
    """The variables that only playbooks take, and those that the inventory plugin sets."""
    paths = [*ROOT.glob("playbooks/**/*.yml"), *ROOT.glob("plugins/inventory/*.py")]
    return {name for path in paths for name in re.findall(r"\bnodemend_\w+", path.read_text())} - set(GROUPS)


def unknown_variables(names: Iterable[str], options: Mapping[str, Any]) -> list[str]:
    """Catches a slip in the prefix too, which would otherwise be nobody's variable."""
    suspects = [name for name in names if name not in options and _looks_ours(name)]
    known = {*options, *_other_names()} if suspects else set()
    return [
        f"{name} is not a variable of Nodemend; {_nearest(name, known)}"
        for name in sorted(suspects)
        if name not in known and (name.startswith("nodemend_") or "nodemend_" + _tail(name) in known)
    ]


def _tail(name: str) -> str:
    return name.partition("_")[2].lower()


def _looks_ours(name: str) -> bool:
    return bool(difflib.get_close_matches(name.partition("_")[0].lower(), ["nodemend"], cutoff=0.85))


def _nearest(name: str, known: set[str]) -> str:
    tails = [other.removeprefix("nodemend_") for other in known]
    close = difflib.get_close_matches(_tail(name), tails, n=1)
    return f"did you mean nodemend_{close[0]}?" if close else "docs/reference.md lists them"


def wrong_values(values: Mapping[str, Any], options: Mapping[str, Any]) -> list[str]:
    # Ansible's validator raises on these.
    if endless := [name for name, value in values.items() if value in (math.inf, -math.inf)]:
        return [f"{name} cannot be infinite; leave it out for the default" for name in endless]
    specification = {name: options[name] for name in values}
    return list(ArgumentSpecValidator(specification).validate(dict(values)).error_messages) or [
        f"{name}: {os.path.abspath(path)} is no directory on the controller"
        for name in ("nodemend_repair_playbooks_dir", "nodemend_wheelhouse")
        if (path := _directory(values, name)) and not os.path.isdir(path)
    ]


def _directory(values: Mapping[str, Any], name: str) -> str:
    """Ansible takes any value for a path."""
    return os.path.expanduser(str(values.get(name) or ""))


def wrong_policy(values: Mapping[str, Any], installed: Iterable[str]) -> list[str]:
    """The runner vets it too, but only once the server runs with it. `installed` are the playbooks on the server."""
    # The round trip through JSON turns Ansible's tagged values into plain ones.
    given = json.loads(json.dumps(values.get("nodemend_repair_policy") or {}, default=str))
    try:
        policy = build(Policy, given, "nodemend_repair_policy")
    except NodemendError as error:
        return [str(error)]
    directory = _directory(values, "nodemend_repair_playbooks_dir")
    own = {*installed, *(playbooks_in(directory) if directory else ())}
    named, known = {step.playbook for steps in policy.ladders.values() for step in steps}, {*own, *STOCK_PLAYBOOKS}
    return [
        *(f"nodemend_repair_policy names no known playbook {n!r}; {suggest(n, known)}" for n in sorted(named - known)),
        *(
            f"your playbook {n} has the name of a stock one; rename it"
            for n in sorted(named & own & {*STOCK_PLAYBOOKS})
        ),
    ]


def wrong_groups(groups: Mapping[str, list[str]], *, postgresql: bool = False) -> list[str]:
    """A site's own groups may share the prefix, so only near misses are refused."""
    problems = [
        f"group {name} is not one of Nodemend's; {suggest(name, GROUPS)}"
        for name in groups
        if name not in GROUPS and difflib.get_close_matches(name, GROUPS, cutoff=0.9)
    ]
    if (count := len(groups.get("nodemend_server", []))) != 1 and not (count and postgresql):
        standby = ", or nodemend_database for a standby" * (count > 1)
        problems.append(f"group nodemend_server has {count} hosts, needs exactly one{standby}")
    return problems


def wrong_image(values: Mapping[str, Any], groups: Mapping[str, list[str]]) -> list[str]:
    """What is wrong with `nodemend_image_of`."""
    if not (group := str(values.get("nodemend_image_of") or "")):
        return []
    if not groups.get(group):
        return [f"nodemend_image_of: the inventory has no host in a group {group}; list the stateless nodes there"]
    if values.get("nodemend_enrols"):
        return ["nodemend_enrols is for cloud machines; leave it out where nodemend_image_of is set"]
    ours = {host for name, hosts in groups.items() if name.startswith("nodemend_") for host in hosts}
    return [
        f"{host} boots from an image, so site.yml must not provision it: take it out of the nodemend_* groups"
        for host in sorted(ours.intersection(groups[group]))[:1]
    ]


def wrong_database(values: Mapping[str, Any], addresses: list[str]) -> list[str]:
    """`addresses` are the servers'."""
    if not values.get("nodemend_database"):
        return []
    problems = []
    try:
        vet_database_url(str(values["nodemend_database"]))
    except NodemendError as error:
        problems.append(f"nodemend_database: {error}")
    # Also for one server, so that no file is left behind when a standby joins it.
    if not re.fullmatch(r"/\S*", str(values.get("nodemend_shared_dir"))):
        problems.append("nodemend_database needs nodemend_shared_dir, an absolute path that all servers share")
    if len(set(addresses)) < len(addresses):
        problems.append("two servers have one address; set nodemend_server_address for each host, not for all")
    return problems


def wrong_host(name: str, groups: list[str]) -> list[str]:
    if not re.fullmatch(NAME, name):
        return [f"{name!r} cannot name a node: use letters, digits, '.', '_' and '-', and set ansible_host"]
    prefixed = [group for group in groups if group.startswith("nodemend_")]
    if prefixed and not set(prefixed) & set(GROUPS):
        return [f"it is in group {prefixed[0]} but in none of {', '.join(GROUPS)}"]
    return []
