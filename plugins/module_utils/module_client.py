"""The way to the server for modules and plugins, which may run under a Python that has no PyYAML."""

from __future__ import annotations

import importlib.util
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .client import Client, user_client
from .errors import NodemendError

T = TypeVar("T")
HOST_PYTHON = "/opt/nodemend/current/bin/python"
ARGUMENTS = {"config": {"type": "path"}, "token": {"type": "str", "no_log": True}}
"""As the `client` documentation fragment describes them."""


def needs_host_python() -> bool:
    """Whether the module should start again under HOST_PYTHON, which the roles install with all that it needs."""
    return importlib.util.find_spec("yaml") is None and os.path.exists(HOST_PYTHON)


def connect(params: Mapping[str, Any]) -> Client:
    """A client that signs in as the user whom the module runs as, or with the token."""
    if importlib.util.find_spec("yaml") is None:
        raise NodemendError("this Python has no PyYAML; run the module on a host with the client role")
    from .client_config import read_client_config

    return user_client({**read_client_config(params["config"]), "token": params["token"]})


def wait_until(look: Callable[[], T], obstacle: Callable[[T], str], seconds: float) -> T:
    """Look until there is no obstacle, or fail naming the last one."""
    deadline, pause = time.monotonic() + seconds, 0.1
    while reason := obstacle(seen := look()):
        if time.monotonic() >= deadline:
            raise NodemendError(f"wait_timeout has passed, and {reason}")
        time.sleep(pause)
        pause = min(pause * 1.5, 5)
    return seen
