"""The config file of the command, and of the modules and plugins that call the server."""

from __future__ import annotations

import os

from .errors import NodemendError
from .yaml_file import read_yaml

DEFAULT_PATH = "/etc/nodemend/client.yml"
_KEYS = ("server", "ca", "socket", "token_file", "proxy")


def read_client_config(path: str | None = None) -> dict[str, str]:
    """The settings for `user_client`. A relative path in the file counts from the file's directory."""
    path = path or os.environ.get("NODEMEND_CONFIG")
    if not path and not os.path.exists(DEFAULT_PATH):
        raise NodemendError(f"there is no {DEFAULT_PATH}; give this host the client role, or set NODEMEND_CONFIG")
    path = path or DEFAULT_PATH
    settings = read_yaml(path)
    if not isinstance(settings, dict):
        raise NodemendError(f"{path}: expected keys and values, such as server: https://head:7411")
    for key, value in settings.items():
        if key not in _KEYS:
            # Imported late: dataclasses would cost every command 10 ms.
            from .records import suggest

            raise NodemendError(f"{path}: unknown key {key!r}; {suggest(key, _KEYS)}")
        if not isinstance(value, str) or not value.isprintable():
            raise NodemendError(f"{path}: {key}: expected text, got {value!r}")
        if key in ("ca", "socket", "token_file"):
            settings[key] = os.path.join(os.path.dirname(os.path.abspath(path)), os.path.expanduser(value))
    for key in ("server", "ca"):
        if key not in settings:
            raise NodemendError(f"{path}: {key} is missing")
    return settings
