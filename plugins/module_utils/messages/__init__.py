"""What travels between the server, agents and clients."""

from __future__ import annotations

from typing import Any, ClassVar

NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$"


class Message:
    """Base of the API's dataclasses. The server validates them with pydantic; limits are in field metadata."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False}
