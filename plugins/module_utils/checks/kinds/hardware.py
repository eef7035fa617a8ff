"""CPUs, memory and GPUs, counted against the settings or the node's baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional

from ...units import Size, format_size
from ..base import Check, Outcome
from ..host import Host
from ..inventory import Inventory, count_cores, count_gpus, count_threads, load_baseline, record_first_baseline

MEMORY_SLACK = 0.02
"""A new kernel or firmware reserves a little more or less. One DIMM in 32 is 3%."""


@dataclass(eq=False, repr=False)
class Hardware(Check):
    """A count in the settings must be met exactly; against the baseline, only less is a fault."""

    KIND = "hardware"
    SWEEPS = 20

    sockets: Optional[int] = None
    cores: Optional[int] = None
    threads: Optional[int] = None
    gpus: Optional[int] = None
    min_memory: Optional[Size] = None
    max_memory: Optional[Size] = None
    min_swap: Optional[Size] = None
    max_swap: Optional[Size] = None
    min_memory_with_swap: Optional[Size] = None
    max_memory_with_swap: Optional[Size] = None

    def run(self, host: Host) -> Outcome:
        record_first_baseline(host)
        baseline = load_baseline(host) if self.name == self.KIND else Inventory()
        memory, swap = host.memory("MemTotal", "SwapTotal")
        counts = {"threads": count_threads(host)}
        if self.sockets is not None or self.cores is not None:
            counts["sockets"], counts["cores"] = count_cores(host)
        if self.gpus is not None or baseline.gpus:
            counts["gpus"] = count_gpus(host)
        problems = []
        for key, count in counts.items():
            wanted, recorded = getattr(self, key), getattr(baseline, key)
            if wanted is not None and count != wanted:
                problems.append(f"{count} {key}, expected {wanted}")
            elif wanted is None and count < recorded:
                problems.append(f"{count} {key}, the baseline has {recorded}")
        if self.min_memory is None and memory < baseline.memory * (1 - MEMORY_SLACK):
            problems.append(f"{format_size(memory)} of memory, the baseline has {format_size(baseline.memory)}")
        for key, size in (("memory", memory), ("swap", swap), ("memory_with_swap", memory + swap)):
            least, most, what = getattr(self, f"min_{key}"), getattr(self, f"max_{key}"), key.replace("_", " ")
            if least is not None and size < least:
                problems.append(f"{format_size(size)} of {what}, expected at least {format_size(least)}")
            if most is not None and size > most:
                problems.append(f"{format_size(size)} of {what}, expected at most {format_size(most)}")
        if problems:
            return Outcome("fail", "the node has " + "; ".join(problems))
        listed = ", ".join(f"{count} {key}" for key, count in counts.items())
        return Outcome("pass", f"{listed}, {format_size(memory)} of memory")
