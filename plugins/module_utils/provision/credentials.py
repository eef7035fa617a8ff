"""A daemon's credential is made on its host and never leaves it. The server is told only its digest."""

from __future__ import annotations

import hashlib
import os
import secrets

from . import files


def make(path: str, owner: str | None) -> str:
    """Write a new secret, and return its digest."""
    secret = secrets.token_urlsafe(32)
    files.apply(files.Wanted(path, "0600", secret=secret + "\n", owner=owner))
    return _digest(secret.encode())


def digests(config_dir: str) -> dict[str, str]:
    """By daemon, for those that have a credential."""
    found = {name: files.read(os.path.join(config_dir, f"{name}.credential")) for name in ("agent", "runner")}
    return {name: _digest(secret) for name, secret in found.items() if secret}


def _digest(secret: bytes) -> str:
    return hashlib.sha256(secret.strip()).hexdigest()
