"""Plays one playbook against one node through ansible-runner."""

import os
import re
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ansible_runner
import yaml

from ...plugins.module_utils import processes
from ...plugins.module_utils.recovery.kill import end_processes
from ...plugins.module_utils.text import printable
from ...plugins.module_utils.units import format_duration
from ..common.messages.repairs import CUT, MAX_OUTPUT, RepairOrder, RepairResult
from .config import Config

MARK = "NODEMEND_REPAIR"
_ROOM = MAX_OUTPUT - 100
_LIBRARY_WARNING = re.compile(r"^\S+\.py:\d+: \w*DeprecationWarning: .*\n.*\n", re.MULTILINE)
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def play(config: Config, order: RepairOrder, directory: Path, stopping: threading.Event, began: float) -> RepairResult:
    """Play the order's playbook until it ends, its time from `began` is up or the runner stops."""
    rung, inventory = config.admit(order)
    variables = directory / "variables.yml"
    variables.write_text(_variables(order, rung.vars), encoding="utf-8")
    if time.monotonic() >= (deadline := began + rung.timeout):
        return RepairResult(order.id, "interrupted", "its time was up before it began")
    watcher = _Watcher()

    def cancel() -> bool:
        if not stopping.is_set() and time.monotonic() < deadline:
            return False
        end_playbook(directory)
        return True

    run = ansible_runner.run(
        private_data_dir=str(directory),
        playbook=str(config.playbook(rung.playbook)),
        inventory=str(inventory),
        cmdline=shlex.join(["--extra-vars", f"@{variables}"]),
        envvars={
            MARK: str(directory),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]),
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "0",
        },
        settings={"pexpect_timeout": 0.2, "suppress_output_file": True},
        suppress_env_files=True,
        quiet=True,
        event_handler=watcher.hear,
        cancel_callback=cancel,
    )
    output = watcher.output()
    if run.canceled and stopping.is_set():
        return RepairResult(order.id, "interrupted", "the runner was stopped", output)
    if run.canceled:
        return RepairResult(order.id, "timeout", f"it did not end within {format_duration(rung.timeout)}", output)
    if run.rc != 0:
        return RepairResult(order.id, "failed", (watcher.failure or f"Ansible exited with {run.rc}")[:1000], output)
    if not watcher.tasks:
        return RepairResult(order.id, "failed", f"no task ran on {order.node}; is it in the play's hosts?", output)
    return RepairResult(order.id, "ok", "", output)


def end_playbook(directory: Path) -> None:
    """End a run's processes. Ansible's workers leave its process group, so a variable identifies them."""

    def find() -> Iterator[processes.Process]:
        for process in processes.scan():
            if processes.variable(processes.environment(process.pid), MARK) == str(directory):
                yield process

    end_processes(find, grace=1)


class _Watcher:
    """Keeps the end of the output, and the last failure."""

    def __init__(self) -> None:
        self._text, self._lines_cut = "", 0
        self.failure = ""
        self.tasks = 0

    def hear(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data", {})
        if line := _COLOURS.sub("", event.get("stdout", "")).replace("\r\n", "\n"):
            text = f"{self._text}{line}\n"
            if len(text) > _ROOM:
                start = text.find("\n", -_ROOM, -_ROOM // 2) + 1 or len(text) - _ROOM
                self._lines_cut += text.count("\n", 0, start - 1) + 1
                text = text[start:]
            self._text = text
        self.tasks += kind == "runner_on_ok"
        if kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            self.failure = printable(f"{data.get('task')}: {_complaint(data.get('res', {}))}")
        # Nothing is kept on disk: events hold modules' arguments.
        return False

    def output(self) -> str:
        mark = f"{CUT}, up to its line {self._lines_cut:,}\n" if self._lines_cut else ""
        return mark + _LIBRARY_WARNING.sub("", self._text).strip().encode(errors="replace").decode()


def _complaint(result: dict[str, Any]) -> str:
    """Why a task failed. A command's last words say more than Ansible's "non-zero return code"."""
    said = str(result.get("stderr") or result.get("stdout") or "").strip()
    return said.splitlines()[-1] if said else str(result.get("msg", "failed"))


def _variables(order: RepairOrder, site: dict[str, Any]) -> str:
    """The playbook's variables as YAML. What the node said is `!unsafe`, so it is never taken for a template."""
    ours = {name: value for name, value in site.items() if name != "nodemend_fault"}
    fault = yaml.safe_dump(vars(order.fault), default_flow_style=True, default_style='"', width=sys.maxsize)
    return f"{yaml.safe_dump(ours) if ours else ''}nodemend_fault: !unsafe {fault}"
