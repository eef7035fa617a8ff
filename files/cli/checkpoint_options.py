"""The options that make a job a checkpointed one."""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING, Any

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.units import parse_duration
from ..common.arguments import checked
from ..common.outside_services import parse_services
from . import spellings

if TYPE_CHECKING:
    from ...plugins.module_utils.client import Client


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options. Each is None unless given."""
    add = parser.add_argument_group(
        "checkpoints", "What the job writes is private to it, and comes back at its end."
    ).add_argument
    add(
        "--checkpoint-every",
        type=checked(_interval),
        metavar="TIME",
        help="like 30m, or auto; the job survives a dead node",
    )
    add("--checkpoint-at-limit", action="store_true", default=None, help="save the job when it reaches its time limit")
    add("--continue-at-limit", action="store_true", default=None, help="save it then, and queue it again until it ends")
    add("--checkpointable", action="store_true", default=None, help="save it only on demand, or to move or suspend it")
    add("--from-checkpoint", type=checked(spellings.count), metavar="ID", help="go on from that job's last checkpoint")
    add("--input", metavar="DIR", help="copy this in place of the current directory; without checkpoints, upload it")
    add("--shared", action="append", metavar="DIR", help="copy this too, for a job on several nodes that writes there")
    add("--writable", action="append", metavar="DIR", help="write straight through to this; it is not rolled back")
    add(
        "--connect",
        action="append",
        type=checked(_service),
        metavar="HOST:PORT",
        help="let it reach this outside service; also HOST:FIRST-LAST, and PORT@HOST for both ports of FlexLM",
    )
    add("--engine", choices=("criu", "app", "blcr"), help="app is for programs that write their own restart files")
    add("--restart", metavar="COMMAND", help="app: the shell command that resumes the job (default: its own command)")
    add(
        "--checkpoint-signal",
        type=checked(_signal),
        metavar="SIG@SECONDS",
        help="app: what makes the program write restart files, and how long that takes, like USR1@10",
    )


def spec_from(args: argparse.Namespace) -> dict[str, Any] | None:
    """The fields of a CheckpointSpec, or None for a job without checkpoints."""
    spec = {
        **(args.checkpoint_every or {}),
        "at_limit": args.checkpoint_at_limit,
        "continue_at_limit": args.continue_at_limit,
        "from_job": args.from_checkpoint,
        "engine": args.engine,
        "restart": args.restart,
        **(args.checkpoint_signal or {}),
    }
    spec = {name: value for name, value in spec.items() if value is not None}
    if not spec and not args.checkpointable:
        if args.writable or args.shared:
            option = "--writable" if args.writable else "--shared"
            raise NodemendError(f"{option} is for checkpointed jobs; others may write wherever you can")
        if args.connect:
            raise NodemendError("--connect is for checkpointed jobs; others may reach whatever you can")
        return None
    if args.connect:
        spec["connect"] = args.connect
    spec["writable"] = [_directory(path, "--writable") for path in args.writable or ()]
    spec.update({"shared": [_directory(path, "--shared") for path in args.shared]} if args.shared else {})
    return {**spec, "input": _directory(args.input, "--input")} if args.input else spec


def check_size(client: Client, spec: dict[str, Any]) -> None:
    """Refuse now a named directory that a node would refuse to copy."""
    wish = spec["checkpoint"]
    for source in filter(None, (wish.get("input"), *wish.get("shared", ()))):
        from ..common import job_inputs

        try:
            if (storage := client.get("/v1/storage"))["root"]:
                job_inputs.measure(source, storage["max_copy"])
        except OSError as error:
            raise NodemendError(f"cannot copy {error.filename} for the job: {error.strerror}") from None


def _interval(text: str) -> dict[str, object]:
    if text == "auto":
        return {"auto_interval": True}
    seconds = parse_duration(text)
    if not 1 <= seconds <= 10**9:
        raise NodemendError(f"{text!r} is not between 1s and 30 years")
    return {"every": seconds}


def _service(text: str) -> str:
    parse_services([text])
    return text


def _signal(text: str) -> dict[str, object]:
    parsed = spellings.warning(text)
    return {"signal": parsed["warning_signal"], **({"signal_wait": parsed["warning_time"]} if "@" in text else {})}


def _directory(path: str, option: str) -> str:
    if not os.path.isdir(path):
        raise NodemendError(f"{option}: {path} is not a directory")
    return os.path.abspath(path)
