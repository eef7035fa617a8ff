"""Questions to the agent on the same host: one line of JSON each way."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from typing import Any, Callable

from .errors import NodemendError, Unreachable


def at_path(action: Callable[[str], object], path: str) -> None:
    """Bind or connect to `path`, even one longer than the 107 bytes that a socket address holds."""
    directory = os.open(os.path.dirname(path) or ".", os.O_PATH)
    try:
        action(f"/proc/self/fd/{directory}/{os.path.basename(path)}")
    finally:
        os.close(directory)


def ask_agent(path: str, request: str, timeout: float | None = 30, **arguments: object) -> Any:
    """The agent's answer. The kernel tells the agent who is asking."""
    try:
        with socket.socket(socket.AF_UNIX) as channel:
            at_path(channel.connect, path)
            channel.settimeout(timeout)
            # The agent may refuse before it has read all.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                channel.sendall(json.dumps({"request": request, "arguments": arguments}).encode() + b"\n")
            with channel.makefile("rb") as answers:
                answer = json.loads(answers.readline())
    except (OSError, ValueError) as error:
        raise Unreachable(f"no answer from the agent at {path} ({error}); is nodemend-agent running?") from None
    if "error" in answer:
        raise (Unreachable if answer.get("passing") else NodemendError)(answer["error"])
    return answer["result"]
