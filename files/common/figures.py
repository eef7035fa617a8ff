"""Counts and shares as people read them, in the command's report and on the pages."""

from __future__ import annotations

import math


def format_figure(value: float) -> str:
    """`0.034`, `7.5`, `12,345`: two digits that count, and all whole ones."""
    if abs(value) >= 10 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.{min(1 - math.floor(math.log10(abs(value))), 4)}f}".rstrip("0").rstrip(".")


def format_share(share: float) -> str:
    """`99.97%`. It rounds down, so that only a clean record reads 100%."""
    return f"{math.floor(round(share * 10_000, 6)) / 100:g}%"
