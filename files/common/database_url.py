"""The rule for PostgreSQL's URL, which the preflight and the server both apply."""

from __future__ import annotations

from urllib.parse import unquote

from ...plugins.module_utils.errors import NodemendError


def vet_database_url(url: str) -> None:
    """The messages never show the URL, which may hold a password."""
    scheme, _, rest = url.partition("://")
    if scheme not in ("postgresql", "postgres") or not rest:
        raise NodemendError("the database's URL must be like postgresql://nodemend@db.example.org/nodemend")
    if ":" in rest.rpartition("@")[0] or "password=" in unquote(rest):
        raise NodemendError("the database's URL must not hold a password; give it as nodemend_database_password")
