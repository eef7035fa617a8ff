"""Asks the server for a checkpoint, and follows it to its end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .client import Client
from .errors import NodemendError
from .units import format_duration, format_size

_STEPS = {"prepare": "preparing", "freeze": "freezing", "dump": "saving"}


def take_checkpoint(
    client: Client, job: object, on_progress: Callable[[str], object] = lambda _: None
) -> dict[str, Any]:
    """Returns the checkpoint once it is durable."""
    since = client.post(f"/v1/jobs/{job}/checkpoint", {})["since"]
    while True:
        answer = client.get(f"/v1/jobs/{job}/checkpoint", since=since, wait=1)
        if answer["error"]:
            raise NodemendError(f"job {job} was not checkpointed: {answer['error']}")
        if answer["checkpoint"]:
            checkpoint: dict[str, Any] = answer["checkpoint"]
            return checkpoint
        on_progress(describe_progress(answer["progress"]))


def describe_progress(progress: dict[str, Any] | None) -> str:
    if not progress:
        return "waiting for the job to run"
    # The files that the job has open are read too.
    copied, size = format_size(progress["copied"]), format_size(max(progress["size"], progress["copied"]))
    return _STEPS.get(progress["step"]) or f"storing: {copied} of {size}"


def describe_interval(job: dict[str, Any]) -> str | None:
    """How often a job is checkpointed, and for `auto` why."""
    interval, auto = job.get("checkpoint_interval"), job.get("auto_interval")
    if not auto:
        return "auto, chosen once it runs" if auto is not None else interval and format_duration(interval)
    if auto["cost"] is None:
        return f"{format_duration(auto['interval'])} (auto: until a checkpoint shows what one costs)"
    source = f"from {auto['failures']} seen in the cluster" if auto["failures"] else "assumed, with none seen yet"
    return (
        f"{format_duration(auto['interval'])} (auto: one costs {format_duration(auto['cost'])}, "
        f"and a failure is expected every {format_duration(auto['mean_time_to_failure'])}, {source})"
    )


def describe_checkpoint(checkpoint: dict[str, Any]) -> str:
    sizes = (
        f"{format_size(checkpoint['size'])} ({format_size(checkpoint['stored'])} stored), "
        if checkpoint["size"]
        else ""
    )
    return f"checkpoint {checkpoint['number']}: {sizes}paused for {format_duration(checkpoint['pause'])}"
