"""The SLURM_ variables that describe what a job asked for. Its nodes add those that describe what it got."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from typing import Any

_ECHOED = {
    "account": "JOB_ACCOUNT",
    "dependency": "JOB_DEPENDENCY",
    "hint": "HINT",
    "ntasks-per-core": "NTASKS_PER_CORE",
    "ntasks-per-socket": "NTASKS_PER_SOCKET",
    "qos": "JOB_QOS",
    "reservation": "JOB_RESERVATION",
}


def of_request(options: argparse.Namespace, spec: Mapping[str, Any], directory: str) -> dict[str, str]:
    """As in Slurm, most are set only if an option gives them. `directory` is where the job was submitted."""
    echoed = getattr(options, "echoed", {})
    distribution, _, plane = echoed.get("distribution", "").partition("=")
    binding = echoed.get("tres-bind") or echoed.get("gpu-bind")
    binding = binding or (options.gpus_per_task and f"per_task:{options.gpus_per_task[1]}")
    cpus, gpus = options.cores_per_task, options.gpus_per_task
    per_task = [cpus and f"cpu={cpus}", gpus and f"{':'.join(filter(None, ('gres/gpu', gpus[0])))}={gpus[1]}"]
    counted = options.tasks_per_node or options.tasks_per_gpu
    variables = {
        **{name: echoed.get(option) for option, name in _ECHOED.items()},
        **dict.fromkeys(("NTASKS", "NPROCS"), spec["tasks"] or (counted and spec["nodes"] * spec["tasks_per_node"])),
        **_array(spec.get("array") or []),
        "THREADS_PER_CORE": echoed.get("threads-per-core") or int(echoed.get("hint") == "nomultithread"),
        "SUBMIT_DIR": directory,
        "PRIO_PROCESS": os.getpriority(os.PRIO_PROCESS, 0),
        "SUBMIT_HOST": os.uname().nodename,
        "NTASKS_PER_NODE": options.tasks_per_node,
        "NTASKS_PER_GPU": options.tasks_per_gpu,
        "CPUS_PER_TASK": cpus,
        "CPUS_PER_GPU": options.cores_per_gpu,
        "TRES_PER_TASK": ",".join(filter(None, per_task)),
        "TRES_BIND": binding and f"gres/gpu:{binding.removeprefix('gres/gpu:')}",
        "GPUS": _gpus(options.total_gpus),
        "GPUS_PER_NODE": None if "gres" in echoed else _gpus(options.gpus),
        "MEM_PER_NODE": _mebibytes(options.memory),
        "MEM_PER_CPU": _mebibytes(options.memory_per_core),
        "MEM_PER_GPU": _mebibytes(options.memory_per_gpu),
        "DISTRIBUTION": distribution,
        "DIST_PLANESIZE": plane,
        "OVERCOMMIT": options.overcommit and 1,
        "OPEN_MODE": options.open_mode and options.open_mode[0],
        "EXPORT_ENV": spec.get("for_slurm") and options.export,
    }
    return {f"SLURM_{name}": str(value) for name, value in variables.items() if value}


def _array(indexes: list[int]) -> dict[str, str]:
    steps = {later - earlier for earlier, later in zip(indexes, indexes[1:])}
    numbers = {"MIN": indexes[0], "MAX": indexes[-1], "STEP": min(steps) if len(steps) == 1 else 1} if indexes else {}
    return {f"ARRAY_TASK_{name}": str(number) for name, number in numbers.items()}


def _gpus(asked: tuple[str | None, int] | None) -> str:
    return ":".join(map(str, filter(None, asked or ())))


def _mebibytes(size: int | None) -> int:
    return -(-(size or 0) >> 20)
