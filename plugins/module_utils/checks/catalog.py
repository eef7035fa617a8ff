"""The kinds of check, those that run unasked, and the settings that choose among them."""

from __future__ import annotations

import re

from ..errors import NodemendError
from ..records import build, suggest
from .base import Check
from .kinds.clock import Clock
from .kinds.command import Command
from .kinds.cpu import Cpu
from .kinds.disk import Disk
from .kinds.disk_latency import DiskLatency
from .kinds.dmi import Dmi
from .kinds.ecc import Ecc
from .kinds.file import File
from .kinds.gpu import Gpu
from .kinds.hardware import Hardware
from .kinds.hwmon import Hwmon
from .kinds.infiniband import InfiniBand
from .kinds.ipmi import Ipmi
from .kinds.leftovers import Leftovers
from .kinds.logs import Journal, KernelLog
from .kinds.memory import Memory
from .kinds.mount import MountCheck
from .kinds.network import Network
from .kinds.process import ProcessRule
from .kinds.script import Script
from .kinds.service import Service
from .kinds.shm import SharedMemory
from .kinds.sockets import Socket
from .kinds.stuck import Stuck

BUILT_IN: tuple[type[Check], ...] = (
    Memory,
    Cpu,
    Disk,
    DiskLatency,
    MountCheck,
    Leftovers,
    Stuck,
    SharedMemory,
    Service,
    KernelLog,
    Journal,
    Network,
    InfiniBand,
    Hardware,
    Ecc,
    Gpu,
    Clock,
    Ipmi,
    Hwmon,
    Script,
)
ON_REQUEST: tuple[type[Check], ...] = (File, Command, Socket, ProcessRule, Dmi)
KINDS = {kind.KIND: kind for kind in (*BUILT_IN, *ON_REQUEST)}
MAX_CHECKS = 1000
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/@-]{0,127}")


def parse_checks(mapping: object, where: str = "checks") -> dict[str, Check]:
    """The built-in checks, changed, dropped and added to by `NAME: settings`. Raises NodemendError, by name."""
    if mapping is None:
        mapping = {}
    if not isinstance(mapping, dict):
        raise NodemendError(f"{where}: expected each check's name with its settings, got {mapping!r}")
    if len(mapping) > MAX_CHECKS:
        raise NodemendError(f"{where}: {len(mapping)} checks, and the limit is {MAX_CHECKS}")
    checks = {kind.KIND: kind() for kind in BUILT_IN}
    for name, settings in mapping.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise NodemendError(f"{where}: {name!r} cannot name a check; use letters, digits and _ . : / @ -")
        if settings is False:
            if name not in checks and (hint := suggest(name, checks)).startswith("did you mean"):
                raise NodemendError(f"{where}.{name}: there is no such check to switch off; {hint}")
            checks.pop(name, None)
        else:
            checks[str(name)] = parse_check(name, {} if settings in (None, True) else settings, f"{where}.{name}")
    return checks


def parse_check(name: str, settings: object, where: str) -> Check:
    """One check. `where` starts the message of a refusal."""
    if not isinstance(settings, dict):
        raise NodemendError(f"{where}: expected settings, or false to switch it off, got {settings!r}")
    kind = settings.get("kind", name)
    if not isinstance(kind, str) or kind not in KINDS:
        problem = (
            f"there is no kind {kind!r}" if "kind" in settings else "this is no built-in check, so it needs a kind"
        )
        raise NodemendError(f"{where}: {problem}; {suggest(kind, KINDS)}")
    return build(KINDS[kind], {key: value for key, value in settings.items() if key != "kind"}, where)


def select(checks: dict[str, Check], names: list[str] | None) -> dict[str, Check]:
    """Those with these names; all of them for None."""
    for name in names or ():
        if name not in checks:
            raise NodemendError(f"there is no check {name!r}; {suggest(name, checks)}")
    return checks if names is None else {name: checks[name] for name in names}
