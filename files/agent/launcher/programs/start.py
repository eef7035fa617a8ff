"""start SETTINGS COMMAND...: becomes the job's command, with what only a process of the job itself can give it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import NamedTuple

from .....plugins.module_utils.errors import explain
from ....common.slurm import values
from . import system

LOGIN_PATIENCE = 120
_MARK = "the variables follow"


class Settings(NamedTuple):
    """With `login`, the job's variables are laid over a login's. Its PATH is too, if it has its `own_path`."""

    stdin: str | None
    limits: dict[str, int]
    lower_limits: bool
    login: bool
    own_path: bool


def _login_variables(environment: dict[str, str]) -> dict[str, str]:
    """What the user's login shell sets. Whatever it prints is dropped, as under Slurm."""
    shell, script = environment.get("SHELL") or "/bin/sh", f"/usr/bin/printf '\\0{_MARK}\\0'; /usr/bin/env -0"
    done = subprocess.run(
        [f"-{os.path.basename(shell)}", "-c", script],
        executable=shell,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=LOGIN_PATIENCE,
        check=False,
    )
    if not (listing := os.fsdecode(done.stdout).partition(f"\0{_MARK}\0")[2]):
        raise subprocess.SubprocessError(f"the login shell {shell} did not tell its variables")
    return dict(entry.partition("=")[::2] for entry in listing.split("\0") if entry)


def main() -> None:
    settings, command = Settings(*json.loads(sys.argv[1])), sys.argv[2:]
    environment = system.given_environment()
    try:
        if settings.stdin:
            os.dup2(os.open(settings.stdin, os.O_RDONLY), 0)
        if settings.login:
            login = _login_variables(environment)
            path = f"{environment['NODEMEND_BIN']}:{login.get('PATH', os.defpath)}"
            environment = {**login, **environment, **({} if settings.own_path else {"PATH": path})}
        for name, now in values.limits("ALL").items():
            if settings.lower_limits or settings.limits.get(name, now) % 2**64 > now % 2**64:
                system.set_limits({name: settings.limits.get(name, now)})
        system.reset_signals()
        environment.update(dict.fromkeys(("SLURM_TASK_PID", "NODEMEND_SCRIPT_PID"), str(os.getpid())))
        os.execvpe(command[0], command, environment)
    except (OSError, subprocess.SubprocessError) as error:
        print(f"nodemend: cannot start {command[0]}: {explain(error)}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
