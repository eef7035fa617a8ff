"""The names that a delivery gives to files of its own."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator

from .versions import join, split

PREFIX = ".nodemend-"
LOCK = f"{PREFIX}lock"
STAGING = f"{PREFIX}fetch-"
"""Starts the name of a download that is under way."""
TEMPORARY = re.compile(r"\.nodemend-(?P<mark>\w+)-[0-9a-f]{16}\.(?P<kind>part|next|old|join(?P<offset>\d+))")
"""part: a draft. next: waits for its name. old: had the name a moment ago. join: lines that are being added."""
_NAME_MAX = 255


def temporary(mark: str, name: str, kind: str) -> str:
    """A hidden name in the same directory. It is the same at each try."""
    directory, last = split(name)
    return join(directory, f"{PREFIX}{mark}-{hashlib.sha256(os.fsencode(last)).hexdigest()[:16]}.{kind}")


def beside(name: str, label: str) -> Iterator[str]:
    """`NAME.LABEL`, then the same with more and more `+`. A long name is cut to fit."""
    directory, last = split(name)
    for count in itertools.count():
        suffix = f".{label}{'+' * count}"
        while len(os.fsencode(last + suffix)) > _NAME_MAX:
            last = last[:-1]
        yield join(directory, last + suffix)


def in_cache(path: str, caches: Iterable[str]) -> bool:
    """A cache is a directory's path, or a name that stands for every directory so called."""
    return any(f"{path}/".startswith(f"{each}/") if "/" in each else f"/{each}/" in f"{path}/" for each in caches)


def is_nfs_placeholder(path: str) -> bool:
    """The name that an NFS client gives a file that is deleted while open."""
    return bool(re.fullmatch(r"\.nfs[0-9a-f]{24}", os.path.basename(path)))


def is_passing(last: str) -> bool:
    """Whether it is neither input nor result, but belongs to a delivery or to NFS."""
    return last.startswith(".n") and bool(
        last == LOCK or last.startswith(STAGING) or TEMPORARY.fullmatch(last) or is_nfs_placeholder(last)
    )
