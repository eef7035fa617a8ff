"""Serves the API's description."""

from __future__ import annotations

import asyncio
import functools
from pathlib import Path
from typing import Any

from ....plugins.module_utils.yaml_file import read_yaml
from ..api import ROUTES, Call, route


@route("GET", "/v1/openapi.json", "user")
async def openapi(call: Call) -> dict[str, Any]:
    """Get this description."""
    return await asyncio.to_thread(_document)


@functools.cache
def _document() -> dict[str, Any]:
    from ..openapi import describe

    return describe(ROUTES, read_yaml(str(Path(__file__).parents[3] / "galaxy.yml"))["version"])
