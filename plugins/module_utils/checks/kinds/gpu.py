"""The health of NVIDIA GPUs, from nvidia-smi. Its XML has every field on every driver, which its queries do not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Optional

from ...errors import NodemendError
from ...messages.health import Status
from ...units import Duration, format_size
from ..base import Check, Outcome
from ..commands import run_command
from ..host import Host, entries

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_FLAGS: tuple[tuple[Status, str, str], ...] = (
    ("fail", "remapped_row_failure", "could not remap a bad row of memory"),
    ("fail", "unrepairable_memory", "has memory that cannot be repaired"),
    ("fail", "sram_threshold_exceeded", "has had too many SRAM errors"),
    ("fail", "remapped_row_pending", "needs a reset to remap a bad row of memory"),
    ("fail", "pending_retirement", "needs a reset to retire a bad page of memory"),
    ("fail", "channel_repair_pending", "needs a reset to repair a memory channel"),
    ("fail", "tpc_repair_pending", "needs a reset to repair a processor"),
    ("fail", "reset_required", "needs a reset"),
    *(("fail", f"clocks_{name}_reason_hw_thermal_slowdown", "is slowed by heat") for name in ("event", "throttle")),
    *(("warn", f"clocks_{name}_reason_hw_power_brake_slowdown", "is short of power") for name in ("event", "throttle")),
)
_FIGURES = {
    "celsius": ("temperature/gpu_temp",),
    "watts": ("gpu_power_readings/average_power_draw", "gpu_power_readings/power_draw", "power_readings/power_draw"),
    "memory_used_mebibytes": ("fb_memory_usage/used",),
    "busy_percent": ("utilization/gpu_util",),
}
LEAKED = 1 << 30


def _number(text: str | None) -> float | None:
    """From `40 C` or `16x`; None for `N/A`."""
    match = re.match(r"-?\d+(?:\.\d+)?", text or "")
    return float(match[0]) if match else None


def _findings(gpu: Element, busy: bool) -> Iterator[tuple[Status, str]]:
    for status, tag, words in _FLAGS:
        if gpu.findtext(f".//{tag}") in ("Yes", "Active"):
            yield status, words
    if (action := gpu.findtext("gpu_recovery_action", "None")) not in ("None", "N/A"):
        yield "fail", f"asks for recovery: {action}"
    if gpu.findtext("temperature/gpu_temp", "").startswith(("GPU is lost", "GPU requires reset", "Unknown Error")):
        yield "fail", f"does not answer: {gpu.findtext('temperature/gpu_temp')}"
    counters = [counter for counter in gpu.iterfind("ecc_errors/volatile/*") if "uncorrectable" in counter.tag]
    counters += gpu.iterfind("ecc_errors/volatile/double_bit/total")
    if errors := sum(_number(counter.text) or 0 for counter in counters):
        yield "fail", f"has had {errors:g} uncorrected memory errors"
    width, most = (_number(gpu.findtext(f".//{tag}_link_width")) for tag in ("current", "max"))
    if width and most and width < most:
        yield "warn", f"has {width:g} of its {most:g} PCIe lanes"
    used = (_number(gpu.findtext("fb_memory_usage/used")) or 0) * 2**20
    if used > LEAKED and not busy:
        yield "warn", f"has {format_size(used)} of memory in use with no job running"


@dataclass(eq=False, repr=False)
class Gpu(Check):
    """Runs where the NVIDIA driver is loaded, or `count` is given. The kernel log reports Xid errors sooner."""

    KIND = "gpu"

    interval: Optional[Duration] = 120.0
    timeout: Duration = 60.0
    on_timeout: Literal["fail", "unknown"] = "fail"
    count: Optional[int] = None
    program: str = "nvidia-smi"

    def run(self, host: Host) -> Outcome:
        expected = len(entries(f"{host.root}/proc/driver/nvidia/gpus")) if self.count is None else self.count
        if not expected:
            return Outcome("pass", "no NVIDIA GPU")
        from xml.etree.ElementTree import ParseError, fromstring

        finished = run_command([self.program, "--query", "--xml-format"], self.timeout, host.stopping)
        if finished.status < 0:
            return Outcome("unknown", f"{self.program} {finished.ending()}")
        if "<nvidia_smi_log>" not in finished.output:
            return Outcome("fail", f"{os.path.basename(self.program)} {finished.ending()}: {finished.summary()}")
        # Users choose the names of their processes.
        report = re.sub(r"<process_name>.*", "", finished.output[finished.output.index("<nvidia_smi_log>") :])
        try:
            gpus, busy = fromstring(report).findall("gpu"), host.busy(10)
        except ParseError as error:
            raise NodemendError(f"{self.program} {finished.ending()}, and its XML is broken: {error}") from None
        measured, findings = {}, []
        for index, gpu in enumerate(gpus):
            for name, paths in _FIGURES.items():
                values = [value for path in paths if (value := _number(gpu.findtext(path))) is not None]
                if values:
                    measured[f"gpu{index}_{name}"] = values[0]
            findings += [(status, f"GPU {index} ({gpu.get('id')}) {words}") for status, words in _findings(gpu, busy)]
        if len(gpus) < expected:
            findings.append(("fail", f"{len(gpus)} GPUs answer, expected {expected}"))
        worst: Status
        for worst in ("fail", "warn"):
            if messages := [message for status, message in findings if status == worst]:
                return Outcome(worst, "; ".join(messages), measured)
        return Outcome("pass", f"{len(gpus)} x {gpus[0].findtext('product_name')}", measured)
