"""The server's config file."""

from __future__ import annotations

import ssl
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.ranges import expand
from ...plugins.module_utils.records import build
from ...plugins.module_utils.units import Duration
from ...plugins.module_utils.yaml_file import read_yaml
from ..common.discovery import read_sectioned


@dataclass
class Heartbeat:
    """A node is down when its poll is `grace` late. Nodes with checkpointed jobs keep the `close_` pace."""

    interval: Duration = 10
    grace: Duration = 20
    close_interval: Duration = 2
    close_grace: Duration = 5

    def __post_init__(self) -> None:
        if min(vars(self).values()) < 0.1:
            raise NodemendError("each time must be at least 0.1s")


@dataclass
class Queue:
    """A part of the cluster: the nodes that are named, if any are, and that carry all the labels."""

    nodes: str = ""
    labels: list[str] = field(default_factory=list)
    max_time: Duration | None = None
    default: bool = False


@dataclass
class Config:
    """The core's settings; `sections` holds those of the features."""

    certificate: str
    private_key: str
    state_dir: str
    address: str = "127.0.0.1"
    port: int = 7411
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    queues: dict[str, Queue] = field(default_factory=dict)
    max_user_priority: int = 100
    keep_jobs: Duration = 365 * 86400
    keep_events: Duration = 365 * 86400
    sections: dict[str, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not 0 < self.port < 65536:
            raise NodemendError(f"port: {self.port} is not between 1 and 65535")
        if sum(queue.default for queue in self.queues.values()) > 1:
            raise NodemendError("queues: only one can be the default")
        for queue in self.queues.values():
            expand(queue.nodes)

    def tls(self) -> ssl.SSLContext:
        """The server's side of TLS."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.private_key)
        except OSError as error:
            raise NodemendError(f"cannot load {self.certificate} with {self.private_key}: {error.strerror}") from None
        # No client resumes a session.
        context.num_tickets = 0
        return context


def read_config(path: str, features: list[ModuleType]) -> Config:
    """The whole file, vetted."""
    config, sections = read_sectioned(Config, path, features)
    config.sections = sections
    return config


def read_state_dir(path: str) -> str:
    """Only where the database is, for commands that need not pay for loading the features."""
    data = read_yaml(path)
    return build(str, data.get("state_dir") if isinstance(data, dict) else None, f"{path}: state_dir")
