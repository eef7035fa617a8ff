"""The directories that no cleanup may be aimed at."""

from __future__ import annotations

import functools
import itertools
import os
import pwd
import re
import stat
from pathlib import Path

from ..errors import NodemendError

_SYSTEM = {"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "libx32", "proc", "sbin", "snap", "sys"}
_SYSTEM_BUT_FOR_SCRATCH = {"opt", "run", "srv", "usr", "var"}
_SCRATCH = re.compile(r".*scratch.*|te?mp|tmpdir", re.IGNORECASE)
_FIRST_UID, _NOBODY = 1000, 65534
_SYSTEMD_DYNAMIC = range(61184, 65520)
_SAMPLE = 200


def is_person(uid: int) -> bool:
    """Not a system account."""
    return uid >= _FIRST_UID and uid != _NOBODY and uid not in _SYSTEMD_DYNAMIC


def is_home(status: os.stat_result, name: str) -> bool:
    """Whether this directory is its owner's home. Works for users whom a directory service does not list."""
    home = _home_of(status.st_uid)
    # The name comes first, since looking at a home may mount it.
    if home is None or os.path.basename(home) != name:
        return False
    try:
        return os.path.samestat(os.stat(home), status)
    except OSError:
        return False


def vetted(path: str) -> str:
    """The real path of a directory that may be cleaned. Below a home or /var, only one named for scratch may."""
    if not os.path.isabs(path):
        raise NodemendError(f"{path!r} is not an absolute path")
    try:
        real = _resolve(Path(path))
        if not real.is_dir():
            raise NodemendError(f"{path} is not a directory")
        what = _protected(real)
    except OSError as error:
        raise NodemendError(f"cannot clean {path}: {error.strerror}") from None
    if what:
        raise NodemendError(f"refusing to clean {real}: it {what}")
    return str(real)


def _resolve(path: Path, hops: int = 0) -> Path:
    """Follow only links that root or we made: a user's link could lead anywhere."""
    real = Path("/")
    for part in path.parts[1:]:
        real = real.parent if part == ".." else real / part
        status = real.lstat()
        if stat.S_ISLNK(status.st_mode):
            if status.st_uid not in (0, os.geteuid()) or hops > 16:
                raise NodemendError(f"refusing to clean {path}: {real} is a link that another user made, or a loop")
            real = _resolve(real.parent / os.readlink(real), hops + 1)
    return real


def _protected(path: Path) -> str:
    parts = path.parts[1:]
    if parts[:2] == ("dev", "shm"):
        return ""
    if not parts or parts[0] in _SYSTEM or (parts[0] in _SYSTEM_BUT_FOR_SCRATCH and not _for_scratch(parts[1:])):
        return "is a system directory"
    if (path / "etc/passwd").is_file() and (path / "usr/bin").is_dir():
        return "is the root of a system"
    homes = [above for above in (path, *path.parents) if _looks_like_home(above)]
    if homes and not _for_scratch(path.relative_to(homes[0]).parts):
        return "is a home directory" if homes[0] == path else f"is in the home directory {homes[0]}"
    if _for_scratch(parts[-1:]):
        return ""
    with os.scandir(path) as entries:
        sample = [entry for entry in itertools.islice(entries, _SAMPLE) if entry.is_dir(follow_symlinks=False)]
    if parts[-1] in ("home", "homes") or any(is_home(entry.stat(), entry.name) for entry in sample):
        return "holds home directories"
    return ""


def _looks_like_home(path: Path) -> bool:
    return path.parent == Path("/home") or is_home(path.stat(), path.name)


def _for_scratch(parts: tuple[str, ...]) -> bool:
    return any(map(_SCRATCH.fullmatch, parts))


@functools.cache
def _home_of(uid: int) -> str | None:
    try:
        home = os.path.normpath(pwd.getpwuid(uid).pw_dir)
    except KeyError:
        return None
    return home if home != "/" and (uid == 0 or is_person(uid)) else None
