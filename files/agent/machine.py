"""What this machine is, as far as jobs care."""

from __future__ import annotations

import glob
import os
import shutil

from ...plugins.module_utils.checks.host import read_text
from ..common.messages.agent import Capacity
from .config import Config


def cpus() -> list[int]:
    """The CPUs in the order of their slots: the threads of a core side by side."""

    def place(cpu: int) -> tuple[int, int]:
        try:
            with open(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", encoding="ascii") as file:
                return int(file.read().replace("-", ",").split(",")[0]), cpu
        except FileNotFoundError:
            return cpu, cpu

    return sorted(os.sched_getaffinity(0), key=place)


def processes_per_slot(config: Config) -> int:
    """What the config says, or else up to 4096, so that all jobs together leave half of the kernel's tasks free."""
    tasks = min(int(read_text(f"/proc/sys/kernel/{name}")) for name in ("pid_max", "threads-max"))
    return config.processes_per_slot or max(min(tasks // 2 // max(capacity(config).slots, 1), 4096), 64)


def capacity(config: Config) -> Capacity:
    """What the config says, or else what the machine has."""
    if "compute" not in config.duties:
        return Capacity(address=config.address or config.name)
    return Capacity(
        slots=len(os.sched_getaffinity(0)) if config.slots is None else config.slots,
        memory=config.memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        gpus=len(glob.glob(config.gpu_devices)) if config.gpus is None else config.gpus,
        labels=config.labels,
        scheduler=config.scheduler,
        shared_storage=config.shared_storage,
        address=config.address or config.name,
        scratch=shutil.disk_usage(config.scratch_dir).total if os.path.isdir(config.scratch_dir) else 0,
    )
