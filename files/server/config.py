"""The server's config file."""

import ssl
from dataclasses import dataclass, field
from typing import Any

from ...plugins.module_utils.client import https_address
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.ranges import expand
from ...plugins.module_utils.records import build
from ...plugins.module_utils.units import Duration, Size
from ...plugins.module_utils.yaml_file import read_yaml
from ..common.ladders import Policy
from .checkpoints.settings import CheckpointSettings
from .notify.settings import Notify
from .store.settings import Storage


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
    priority: int = 0
    """Its jobs pass those of a lower priority, and suspend the checkpointed ones."""
    users: list[str] = field(default_factory=list)
    """If any are named, only they and operators may use it."""


@dataclass
class Transfers:
    """Limits on the files of remote nodes."""

    max_size: Size = 100 << 30
    max_per_user: Size = 500 << 30
    keep_free: Size = 1 << 30
    keep: Duration = 86400


class _RecordReader(ssl.SSLObject):
    """Reads no more than a record can hold. uvloop asks for 256 KiB each time, which costs a mapping of its own."""

    def read(self, len: int = 1024, buffer: Any = None) -> bytes:
        return super().read(min(len, 16 << 10), buffer)


@dataclass(kw_only=True)
class Config(Storage):
    """The whole file."""

    certificate: str
    private_key: str
    address: str = "127.0.0.1"
    port: int = 7411
    url: str = ""
    """Where a standby sends browsers while this server leads."""
    heartbeat: Heartbeat = field(default_factory=Heartbeat)
    queues: dict[str, Queue] = field(default_factory=dict)
    max_user_priority: int = 100
    max_stored_per_user: Size | None = None
    """Of the database, for jobs and their output. The default is a tenth of its disk."""
    keep_jobs: Duration = 365 * 86400
    keep_events: Duration = 365 * 86400
    checkpoints: CheckpointSettings = field(default_factory=CheckpointSettings)
    notify: Notify = field(default_factory=Notify)
    repairs: Policy = field(default_factory=Policy)
    transfers: Transfers = field(default_factory=Transfers)

    def __post_init__(self) -> None:
        if self.database:
            https_address(self.url)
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
        context.sslobject_class = _RecordReader
        return context


def read_config(path: str) -> Config:
    """The whole file, vetted. A key with no value has its default."""
    data = read_yaml(path)
    try:
        return build(Config, {key: value for key, value in build(dict[str, Any], data).items() if value is not None})
    except NodemendError as error:
        raise NodemendError(f"{path}: {error}") from None


def read_storage(path: str) -> Storage:
    """Only where the database is, for commands that also work with another release's config."""
    data = read_yaml(path)
    given = {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else {}
    return build(Storage, given, path, strict=False)
