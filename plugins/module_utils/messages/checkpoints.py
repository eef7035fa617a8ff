"""What the parts say to each other about checkpoints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from . import Message


@dataclass
class CheckpointSpec(Message):
    """How a job wants to be checkpointed."""

    every: Optional[float] = None
    at_limit: bool = False
