"""How a job's commands reach the server: through a socket of their supervisor's, in the job's kit."""

from __future__ import annotations

import json
import os
import socket
from typing import Any

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.local_socket import at_path
from .kit_files import KIT

CALLS_SOCKET = "supervisor"


def call(action: str, **body: object) -> Any:
    """The server's answer. It waits for as long as the server is away."""
    try:
        with socket.socket(socket.AF_UNIX) as channel:
            at_path(channel.connect, os.path.join(KIT, CALLS_SOCKET))
            channel.sendall(f"{action}\n{json.dumps(body)}\n".encode())
            answer = json.load(channel.makefile("rb"))
    except (OSError, ValueError) as error:
        raise NodemendError(f"the job's supervisor did not answer: {error}") from None
    if "error" in answer:
        raise NodemendError(answer["error"])
    return answer["result"]
