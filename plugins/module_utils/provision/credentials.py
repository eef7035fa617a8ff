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


def digest_of(path: str) -> str | None:
    secret = files.read(path)
    return _digest(secret) if secret else None


def digests(config_dir: str) -> dict[str, str]:
    """By daemon, for those that have a credential."""
    found = {name: digest_of(os.path.join(config_dir, f"{name}.credential")) for name in ("agent", "runner")}
    return {name: digest for name, digest in found.items() if digest}


def _digest(secret: bytes) -> str:
    return hashlib.sha256(secret.strip()).hexdigest()
