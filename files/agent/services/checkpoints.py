"""Proves that this node can checkpoint, and tells the server what a job that moves here would find."""

from __future__ import annotations

import contextlib
import glob
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Literal

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.checkpoints import DEFAULT_PORT, UNTESTED, Abilities
from ....plugins.module_utils.units import Size
from .. import checkpoints
from ..agent import Agent
from ..attempts import Attempt

_LOOK_EVERY = 5
_RETRY_AFTER = 600
# A running program has chosen its code by these. The other flags describe the kernel, microcode or hypervisor.
_INSTRUCTIONS = (
    *("sse", "ssse", "pni", "avx", "amx", "fma", "f16c", "bmi", "abm", "adx", "aes", "vaes", "sha", "gfni", "xop"),
    *("pclmul", "vpclmul", "popcnt", "movbe", "rdrand", "rdseed", "rtm", "xsave", "cx16", "fsgsbase", "apx"),
    *("asimd", "sve", "sme", "atomics", "bf16", "i8mm", "crc32", "pmull", "fp16", "fphp", "lrcpc", "paca"),
)


@dataclass
class Settings:
    """The `checkpoints` section: the engine for unmodified programs, the UDP port between nodes, and jobs' files."""

    engine: Literal["criu", "blcr", "none"] = "criu"
    port: int = field(default=DEFAULT_PORT, metadata={"ge": 1, "le": 65535})
    max_small: Size = 1 << 30
    """A submit directory that holds more is not copied for a job on one node."""
    max_private: Size = field(default=10 << 30, metadata={"ge": 1 << 20, "le": 1 << 43})
    caches: list[str] = field(default_factory=lambda: ["~/.cache", "__pycache__"])
    """Directories, or names that stand for every directory so called."""
    shared: list[str] = field(default_factory=list)
    """Directories that every job on several nodes gets as if it had named them with --shared."""

    def __post_init__(self) -> None:
        for key, patterns in (("caches", self.caches), ("shared", self.shared)):
            for pattern in patterns:
                bare = key == "caches" and "/" not in pattern and pattern not in ("", "~")
                if not (bare or (pattern.startswith(("/", "~/")) and pattern.strip("~/"))) or "\0" in pattern:
                    raise NodemendError(f"{key}: {pattern!r} is not a directory such as /scratch/%u or ~/.cache")


SECTIONS = {"checkpoints": Settings}


def start(agent: Agent) -> None:
    config = agent.config
    if "compute" not in config.duties or config.single_user or not config.sections["storage"].root:
        return
    engines = dict.fromkeys(sorted({config.sections["checkpoints"].engine, "app"} - {"none"}, reverse=True), UNTESTED)
    cpu = _instruction_sets()

    def publish() -> None:
        rdma = bool(glob.glob("/sys/class/infiniband/*"))
        abilities = Abilities(dict(engines), os.uname().machine, cpu, _libraries(), rdma, layers=True, indexed=True)
        agent.set_extra("checkpoints", abilities)

    def keep_proving() -> None:
        proved_with, proved_at = None, 0.0
        while True:
            changed = proved_with != _libraries()
            if changed or time.monotonic() > proved_at + _RETRY_AFTER:
                proved_with, proved_at = _libraries(), time.monotonic()
                for engine, before in engines.items():
                    engines[engine] = _prove(engine, agent.places.cgroup) if changed or before else ""
                    if engines[engine] and engines[engine] != before:
                        agent.event("cannot_checkpoint", f"the engine {engine} does not work: {engines[engine]}")
                    publish()
            time.sleep(_LOOK_EVERY)

    publish()
    agent.run(keep_proving)
    _sweep_rules(agent)


def _sweep_rules(agent: Agent) -> None:
    """Remove the network rules of attempts whose supervisor died."""
    due = threading.Event()

    def note(attempt: Attempt) -> None:
        if attempt.supervised and attempt.ended and attempt.state and not attempt.state.pid:
            due.set()

    def sweep_for_ever() -> None:
        while due.wait():
            due.clear()
            from ..checkpoints.network import remove_leftovers

            with contextlib.suppress(NodemendError, OSError):
                remove_leftovers(agent.attempts.live)

    agent.on_attempt.append(note)
    for attempt in agent.attempts.all():
        note(attempt)
    agent.run(sweep_for_ever)


def _prove(engine: str, cgroup: str | None) -> str:
    command = [sys.executable, "-I", "-m", f"{checkpoints.__name__}.proof", engine, "/var/tmp"]
    try:
        done = subprocess.run(
            [*command, *([f"{cgroup}/proof"] if cgroup else [])], capture_output=True, errors="replace", check=False
        )
    except OSError as error:
        return f"its self-test could not start: {error.strerror}"
    return (done.stderr.splitlines() or ["its self-test hung"])[-1][:500] if done.returncode else ""


def _libraries() -> str:
    """A stamp that changes when a shared library is installed, which rewrites the loader's cache."""
    with contextlib.suppress(OSError):
        return str(os.stat("/etc/ld.so.cache").st_mtime_ns)
    return ""


def _instruction_sets() -> list[str]:
    with open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
        line = next((line for line in file if line.startswith(("flags", "Features"))), ":")
    return sorted(flag for flag in line.partition(":")[2].split() if flag.startswith(_INSTRUCTIONS))
