"""How the templates word and colour what they show."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_duration, format_size
from ...common.figures import format_figure, format_share
from .stories import outcome

_TONES = {
    word: tone
    for tone, words in {
        "good": "ready pass completed repaired resume storm_over repairs_resumed job_restored cleaned clear passed",
        "busy": "running verifying repair_started checkpoint",
        "warn": "gated warn timeout ineffective job_timeout job_requeued lost pause certificate checkpoint_failed"
        " unknown unconfirmed cannot_checkpoint fault not_cleaned close_failed output_lost undelivered"
        " connection_refused",
        "held": "drained drain suspended job_suspended fenced",
        "bad": "down fail failed job_failed repair_failed held storm alert repairs_paused refused checkpoint_unusable"
        " results_lost",
    }.items()
    for word in words.split()
}
_ESCAPE = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")


def tone(word: str) -> str:
    """The colour of a state, an outcome or a kind of event."""
    return _TONES.get(word, "plain")


def worded(word: str) -> str:
    """A state or a kind of event, as people read it."""
    return "not heard from yet" if word == "unheard" else word.replace("_", " ")


def job_address(job: Mapping[str, Any]) -> str:
    """A task goes by its index, since the first one's id also names its array."""
    return f"/jobs/{job['array_job']}_{job['array_index']}" if job["array_job"] else f"/jobs/{job['id']}"


def age(since: float) -> str:
    """Coarser than a duration, so that a page does not flicker with every second."""
    seconds = max(time.time() - since, 0)
    return format_duration(seconds // 60 * 60 if seconds >= 60 else int(seconds))


def counted(count: int, noun: str) -> str:
    """`1 node`, `2,000 nodes`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sentence(text: str) -> str:
    """A message, standing by itself."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def as_on_a_terminal(output: str) -> str:
    """Without colours, and with only the last state of a line that a progress bar rewrote."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPE.sub("", output).split("\n"))


FILTERS: dict[str, Callable[..., Any]] = {
    "age": age,
    "counted": counted,
    "duration": format_duration,
    "figure": format_figure,
    "job_address": job_address,
    "outcome": outcome,
    "printable": printable,
    "share": format_share,
    "size": format_size,
    "sentence": sentence,
    "terminal": as_on_a_terminal,
    "tone": tone,
    "utc": lambda seconds: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds)),
    "worded": worded,
}
