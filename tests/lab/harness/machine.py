"""What tests do alike on the lab's hosts and in the virtual machine: run commands and playbooks."""

import json
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from . import repository
from .platforms import USUAL, Platform
from .system import CHECKOUT, run

Done = subprocess.CompletedProcess[str]
LOGIN_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Machine(ABC):
    inventory: Path

    @property
    def platforms(self) -> set[Platform]:
        return {USUAL}

    @abstractmethod
    def _as_root(self, host: str, command: list[str]) -> list[str]:
        """The command line that runs a command on a host, as root."""

    def command(self, host: str, *command: object, user: str = "root", cwd: str | None = None) -> list[str]:
        """The command line, for Popen, that runs a command on a host with a login's environment and directory."""
        home = "/root" if user == "root" else f"/home/{user}"
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        login = [f"HOME={home}", f"USER={user}", f"LOGNAME={user}", f"PATH={LOGIN_PATH}", "SHELL=/bin/bash"]
        environment = ["env", "-i", f"--chdir={cwd or home}", *login, "LANG=C.UTF-8"]
        return self._as_root(host, [*become, *environment, *map(str, command)])

    def on(self, host: str, *command: object, user: str = "root", cwd: str | None = None, **options: Any) -> Done:
        """Run a command on a host. It must succeed unless `check=False`; `input` and `timeout` are subprocess's."""
        return run(*self.command(host, *command, user=user, cwd=cwd), **options)

    def sh(self, host: str, script: str, **options: Any) -> str:
        """Run a bash script on a host, stopping at its first error, and return its output stripped."""
        return self.on(host, "bash", "-ec", script, **options).stdout.strip()

    def ok(self, host: str, script: str, **options: Any) -> bool:
        return self.on(host, "bash", "-ec", script, check=False, **options).returncode == 0

    def write(self, host: str, path: str, text: str, mode: str = "644", user: str = "root") -> None:
        """Make a file appear on a host whole, with its directories."""
        script = 'mkdir -p "${0%/*}"; draft=${0%/*}/.${0##*/}; cat > "$draft"; chmod "$1" "$draft"; mv "$draft" "$0"'
        self.on(host, "bash", "-ec", script, path if "/" in path else f"./{path}", mode, input=text, user=user)

    def fetch(self, *packages: str) -> None:
        """Offer more packages in the apt repository. Hosts see them after `apt-get update`."""
        for platform in self.platforms:
            repository.fetch(packages, platform)

    def install(self, host: str, *packages: str) -> None:
        self.fetch(*packages)
        self.sh(host, "apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install --yes " + " ".join(packages))

    def playbook(self, playbook: object, *arguments: object, variables: object = None, **options: Any) -> Done:
        extra = ["--extra-vars", json.dumps(variables)] if variables else []
        return self.controller("ansible-playbook", "-i", self.inventory, playbook, *arguments, *extra, **options)

    def controller(self, *command: object, check: bool = True, env: dict[str, str] | None = None) -> Done:
        """Run one of the development environment's tools in the checkout."""
        path = os.pathsep.join([str(CHECKOUT / ".venv/bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        return run(*command, check=check, cwd=CHECKOUT, env={**os.environ, "PATH": path, **(env or {})})
