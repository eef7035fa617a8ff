"""A batch script stages files in /tmp, and the command of `nodemend run` has a /tmp of its own."""

from __future__ import annotations

import os
import re
from pathlib import PurePath
from typing import Any

_NAMED = re.compile(r"""(?<![\w./])(/tmp|/var/tmp|/dev/shm)/[^/\s'"`$=:,;|&<>()]+""")


def share(spec: dict[str, Any]) -> list[str]:
    """Give the command the user's directories there that its arguments name. Returns what it cannot be given."""
    wish, notes = spec["checkpoint"], {}
    for found in _NAMED.finditer(" ".join(spec["command"])):
        path, seen = PurePath(found[0]), (spec["directory"], *wish["writable"], *wish.get("shared", ()))
        if any(PurePath(each).is_relative_to(path) for each in seen):
            continue
        if spec["nodes"] == 1 and os.path.isdir(path) and os.lstat(path).st_uid == os.getuid():
            wish["shared"] = [*wish.get("shared", ()), str(path)]
        else:
            notes[found[1]] = (
                f"the command has a {found[1]} of its own, so its {path} is not the script's and does not come back;"
                " to pass files on, use a directory that the script has made"
            )
    return list(notes.values())
