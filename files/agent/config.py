"""The agent's config file."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from types import ModuleType
from typing import Any, Literal, Optional

from ...plugins.module_utils.checks.catalog import parse_checks
from ...plugins.module_utils.client import Client, read_secret, server_urls
from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.records import build, check_limits, suggest
from ...plugins.module_utils.units import Duration, Size
from ...plugins.module_utils.yaml_file import read_yaml
from ..common.messages.agent import Duty
from .launcher.programs import ports


@dataclass
class Config:
    """The agent's settings. `sections` holds those of its services."""

    name: str
    server: str
    ca: str
    credential: str
    state_dir: str
    duties: list[Duty] = field(default_factory=lambda: ["compute"])
    proxy: Optional[str] = None
    socket: Optional[str] = None
    operators: str = "nodemend"
    single_user: bool = False
    observe: bool = False
    stateless: bool = False

    checks: dict[str, Any] = field(default_factory=dict)
    checks_dir: Optional[str] = None
    sweep_interval: Duration = field(default=3, metadata={"ge": 0.1, "le": 86400})

    scheduler: Literal["builtin", "slurm"] = "builtin"
    slots: Optional[int] = field(default=None, metadata={"ge": 0, "le": 100_000})
    memory: Optional[Size] = None
    gpus: Optional[int] = field(default=None, metadata={"ge": 0, "le": 1024})
    gpu_devices: str = "/dev/nvidia[0-9]*"
    labels: list[str] = field(default_factory=list)
    address: str = ""
    job_ports: str = ports.DEFAULT
    shared_storage: bool = True

    scratch_dir: str = "/var/tmp/nodemend"
    cgroup: Optional[str] = None
    pam_service: Optional[str] = None
    private_ipc: bool = True
    private_tmp: bool = True
    processes_per_slot: Optional[int] = field(default=None, metadata={"ge": 1, "le": 2**22})
    min_uid: int = field(default=1000, metadata={"ge": 1, "le": 2**31})
    prepare_node: Optional[str] = None
    close_node: Optional[str] = None
    hook_timeout: Duration = 300
    kill_grace: Duration = 10

    sections: dict[str, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        server_urls(self.server)
        for name in ("ca", "credential", "state_dir", "scratch_dir", "prepare_node", "close_node"):
            if not os.path.isabs(getattr(self, name) or "/"):
                raise NodemendError(f"{name}: {getattr(self, name)!r} is not an absolute path")
        parse_checks(self.checks)
        ports.parse_ports(self.job_ports)

    def client(self, patience: float = 0) -> Client:
        """A new connection to the server, as this host."""
        return Client(self.server, self.ca, lambda: read_secret(self.credential), patience=patience, proxy=self.proxy)


def read_config(path: str, services: list[ModuleType]) -> Config:
    """Read and validate the whole file."""
    data = read_yaml(path)
    declared = {key: kind for service in services for key, kind in getattr(service, "SECTIONS", {}).items()}
    try:
        data = build(dict[str, Any], data)
        known = [*(each.name for each in fields(Config) if each.init), *declared]
        for key in data.keys() - known:
            raise NodemendError(f"unknown key {key!r}; {suggest(key, known)}")
        sections = {key: build(kind, data.pop(key, None) or {}, key) for key, kind in declared.items()}
        check_limits(config := build(Config, data))
        for key, section in sections.items():
            check_limits(section, key)
    except NodemendError as error:
        raise NodemendError(f"{path}: {error}") from None
    config.sections = sections
    return config
