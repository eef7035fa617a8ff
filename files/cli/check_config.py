"""The file of checks that `check` and `classify-log` read: an agent's config, or one with only its `checks`."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Optional

from ...plugins.module_utils.checks.base import Check
from ...plugins.module_utils.checks.catalog import parse_checks
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.records import build
from .show import note

AGENT_CONFIG = "/etc/nodemend/agent.yml"


@dataclass
class Places:
    """The part of an agent's config that the checks use."""

    name: str = field(default_factory=lambda: os.uname().nodename)
    state_dir: Optional[str] = None
    scratch_dir: Optional[str] = None
    checks_dir: Optional[str] = None


def read_checks(path: str | None) -> tuple[dict[str, Check], Places]:
    """Read the checks. Without a path: those of this host's agent, if they can be read, or else the built-in ones."""
    if path is None and not os.access(AGENT_CONFIG, os.R_OK):
        if os.path.exists(AGENT_CONFIG):
            note(f"only root can read {AGENT_CONFIG}, so this uses the built-in checks and not the site's")
        return parse_checks({}), Places()
    from ...plugins.module_utils.yaml_file import read_yaml

    path = path or AGENT_CONFIG
    data = read_yaml(path)
    if not isinstance(data, dict):
        hint = "; `nodemend import-nhc` converts an nhc.conf" if "||" in str(data) else ""
        raise NodemendError(f"{path}: expected the key `checks`, with each check's name and settings below it{hint}")
    # A file of group variables serves too.
    mappings = [data.pop(key) for key in ("checks", "nodemend_checks") if key in data]
    foreign = "credential" in data or any(str(key).startswith("nodemend_") for key in data)
    try:
        places = build(Places, data, strict=not foreign)
    except NodemendError as error:
        raise NodemendError(f"{path}: {str(error).partition(';')[0]}; checks go below the key `checks`") from None
    return parse_checks(mappings[0] if mappings else {}, f"{path}: checks"), places
