"""The site's `prepare_node` and `close_node`, which run as the agent's user."""

from __future__ import annotations

import contextlib
import os
import signal

from ....plugins.module_utils.processes import SYSTEM_PATH
from ....plugins.module_utils.units import format_duration
from .context import Context


def run_hook(context: Context, name: str) -> str | None:
    """Run the hook if the site has one, and say how it failed. It sees nothing of the user's environment."""
    path, given = getattr(context.config, name), context.assignment
    if not path:
        return None
    variables = {
        "PATH": SYSTEM_PATH,
        "NODEMEND_JOB_ID": str(given.job),
        "NODEMEND_ATTEMPT": str(given.attempt),
        "NODEMEND_USER": given.user,
        "NODEMEND_UID": str(given.uid),
        "NODEMEND_NODE": context.config.name,
        "NODEMEND_NODES": ",".join(given.nodes),
        "NODEMEND_SCRATCH": context.scratch,
    }
    with open(os.path.join(context.directory, name), "w+b") as said:
        stdio = [(os.POSIX_SPAWN_DUP2, said.fileno(), number) for number in (1, 2)]
        try:
            pid = os.posix_spawn(path, [path], variables, file_actions=stdio, setpgroup=0, setsigdef=(signal.SIGPIPE,))
        except OSError as error:
            return f"cannot run {name} {path}: {error.strerror}"
        status: list[int] = []
        context.loop.on_exit(pid, status.append)
        if not context.loop.run_until(lambda: status, context.config.hook_timeout):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            return f"{name} did not end within {format_duration(context.config.hook_timeout)}"
        if not status[0]:
            return None
        said.seek(max(0, said.seek(0, os.SEEK_END) - 300))
        return f"{name} exited with status {status[0]}: {said.read().decode(errors='replace').strip()}".rstrip(": ")
