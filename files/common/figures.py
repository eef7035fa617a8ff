"""Counts and shares as people read them, in the command's report and on the pages."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ...plugins.module_utils.units import format_duration, format_size


def format_figure(value: float) -> str:
    """`0.034`, `7.5`, `12,345`: two digits that count, and all whole ones."""
    if abs(value) >= 10 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.{min(1 - math.floor(math.log10(abs(value))), 4)}f}".rstrip("0").rstrip(".")


def format_use(job: Mapping[str, Any], now: float) -> tuple[str, str]:
    """A job's processor time and its peak memory, each against what it asked for. Empty is not measured."""
    cpu, peak = job.get("cpu_seconds"), job.get("peak_memory")
    if not (cpu or peak):
        return "", ""
    seconds = sum(max((each["ended"] or now) - each["started"], 0) for each in job["history"])
    cores = job["slots"]
    busy = f", {cpu / (cores * seconds):.0%} of its {cores:,} core{'s' * (cores > 1)}" if cores * seconds >= 1 else ""
    asked = (
        f", {peak / job['memory']:.0%} of the {format_size(job['memory'])} asked for" if peak and job["memory"] else ""
    )
    return (
        f"{format_duration(cpu or 0)}{busy}",
        f"{format_size(peak)}{asked or ', with none asked for'}" if peak else "",
    )


def format_share(share: float) -> str:
    """`99.97%`. It rounds down, so that only a clean record reads 100%."""
    return f"{math.floor(round(share * 10_000, 6)) / 100:g}%"
