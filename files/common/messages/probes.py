"""Test jobs: real work with a known result, which each node runs when it sees fit."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from ....plugins.module_utils.messages import Message

MAX_SCRIPT = 30_000
SHIPPED_REVISION = 1
"""That of the default test job, until an operator changes it."""
MAX_TAIL = 4096
TEST_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_DAYS_30 = 30 * 86400


@dataclass
class TestJob(Message):
    """A test job. It passes if `script` exits with 0 in time, and so does `validator`, which reads the output."""

    name: str = field(metadata={"pattern": TEST_NAME})
    script: str = field(metadata={"pattern": r"^[^\x00]+$", "max_length": MAX_SCRIPT})
    validator: str = field(default="", metadata={"pattern": r"^[^\x00]*$", "max_length": MAX_SCRIPT})
    timeout: float = field(default=300, metadata={"gt": 0, "le": _DAYS_30})
    every: float = field(default=3600, metadata={"ge": 1, "le": _DAYS_30})
    after_failures: int = field(default=3, metadata={"ge": 1, "le": 10**6})
    """It also runs when this many jobs in a row have failed on the node."""
    max_slowdown: float = field(default=3, metadata={"ge": 1, "le": 10**6})
    slack: float = field(default=10, metadata={"ge": 0, "le": _DAYS_30})
    """It is too slow if it takes `max_slowdown` times the node's usual time, and this many seconds on top."""
    labels: list[str] = field(default_factory=list, metadata={"max_length": 64})
    """Only nodes with all of these run it."""


@dataclass
class Offer(Message):
    """A test job in a node's queue. A failure gates the node only while the test job itself is `trusted`."""

    test: TestJob
    revision: int
    trusted: bool


@dataclass
class TestResult(Message):
    """One run. The server keeps each `key` once."""

    key: str = field(metadata={"max_length": 64})
    test: str = field(metadata={"pattern": TEST_NAME})
    revision: int = field(metadata={"ge": 0, "lt": 2**53})
    time: float
    occasion: Literal["routine", "mended", "failures", "retest"]
    status: Literal["pass", "fail", "unknown"]
    message: str = field(metadata={"max_length": 1000})
    seconds: Optional[float] = None
    output: str = field(default="", metadata={"max_length": MAX_TAIL})


@dataclass
class TestResults(Message):
    """The results that the server has not acknowledged, oldest first."""

    results: list[TestResult] = field(metadata={"max_length": 100})
