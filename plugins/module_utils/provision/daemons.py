"""Starts and stops the daemons: through systemd, or on the local cluster as plain processes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass

from .. import processes, state_file
from ..errors import NodemendError
from ..recovery.kill import end_processes
from . import files, releases

NAMES = ("agent", "runner", "server")
UNITS = "/etc/systemd/system"
_START_SECONDS = 90
_STOP_SECONDS = 15


@dataclass
class Started:
    """What a daemon was last started with. Unlike a handler's notice, it outlives an interrupted playbook."""

    fingerprint: str
    pid: int = 0
    """With `start`, the process of a daemon that has no unit."""
    start: int = 0


def last_start(state_dir: str, name: str) -> Started | None:
    return state_file.load(Started, os.path.join(state_dir, f"{name}.started"))


def started_releases(state_dir: str) -> dict[str, str]:
    """The link NAME.release leads to what each daemon runs, which after a failed upgrade is not the newest."""
    links = {name: os.path.join(state_dir, f"{name}.release") for name in NAMES}
    return {name: os.readlink(link) for name, link in links.items() if os.path.exists(link)}


def fingerprint(release: str, paths: list[str]) -> str:
    return hashlib.sha256(repr([release, *((path, files.read(path)) for path in paths)]).encode()).hexdigest()


def validate(release: str, name: str, config: files.Wanted) -> None:
    """Have the daemon itself vet a config that is not yet live."""
    with tempfile.NamedTemporaryFile(suffix=".yml") as draft:
        draft.write(config.data or b"")
        draft.flush()
        command = [os.path.join(release, "bin", f"nodemend-{name}"), "validate", "--config", draft.name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise NodemendError(_last_line(done.stderr or done.stdout).replace(draft.name, config.path))


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def systemctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["systemctl", *arguments], capture_output=True, text=True, check=False)


class Daemon:
    def __init__(self, name: str, state_dir: str) -> None:
        self.name = name
        self.state_dir = state_dir
        self.unit = f"nodemend-{name}.service"
        self._record = os.path.join(state_dir, f"{name}.started")

    def runs_with(self, fingerprint: str) -> bool:
        started = last_start(self.state_dir, self.name)
        return started is not None and started.fingerprint == fingerprint and self.is_running()

    def restart(self, release: str, config: str, fingerprint: str) -> None:
        """Returns once the daemon has said that it is ready."""
        identity = self._restart(release, config)
        releases.point(os.path.join(self.state_dir, f"{self.name}.release"), release)
        state_file.save(self._record, Started(fingerprint, *identity))

    def is_running(self) -> bool:
        raise NotImplementedError

    def is_installed(self) -> bool:
        raise NotImplementedError

    def remove(self) -> None:
        raise NotImplementedError

    def _restart(self, release: str, config: str) -> tuple[int, ...]:
        raise NotImplementedError


class SystemdDaemon(Daemon):
    def is_running(self) -> bool:
        """An agent that waits for its machine to enrol counts too."""
        shown = systemctl("show", "--property=ActiveState,UnitFileState,ConditionResult", self.unit).stdout.split()
        waits = "ConditionResult=no" in shown and "\nCondition" in systemctl("cat", self.unit).stdout
        return "UnitFileState=enabled" in shown and ("ActiveState=active" in shown or waits)

    def is_installed(self) -> bool:
        return os.path.exists(os.path.join(UNITS, self.unit))

    def remove(self) -> None:
        """The second stop is for the jobs' unit, which refuses one for as long as it has a file."""
        systemctl("disable", "--now", self.unit)
        os.unlink(os.path.join(UNITS, self.unit))
        systemctl("daemon-reload")
        systemctl("stop", self.unit)
        systemctl("reset-failed", self.unit)

    def _restart(self, release: str, config: str) -> tuple[int, ...]:
        systemctl("enable", "--no-reload", self.unit)
        systemctl("daemon-reload")
        systemctl("reset-failed", self.unit)
        since = f"@{int(time.time())}"
        if (done := systemctl("restart", self.unit)).returncode:
            command = ["journalctl", f"_SYSTEMD_UNIT={self.unit}", "--since", since, "--output=cat", "--quiet"]
            log = subprocess.run(command, capture_output=True, text=True, check=False).stdout
            raise NodemendError(f"{self.unit} did not start: {_last_line(log or done.stderr)}")
        return ()


class PlainDaemon(Daemon):
    """A process in a session of its own, which logs to NAME.log in the state directory."""

    def _processes(self) -> list[processes.Process]:
        started = last_start(self.state_dir, self.name)
        process = processes.read(started.pid) if started else None
        return [process] if started and process and process.start == started.start and not process.dead else []

    def is_running(self) -> bool:
        return bool(self._processes())

    def is_installed(self) -> bool:
        return os.path.exists(self._record)

    def remove(self) -> None:
        end_processes(self._processes, _STOP_SECONDS)
        os.unlink(self._record)

    def _restart(self, release: str, config: str) -> tuple[int, ...]:
        end_processes(self._processes, _STOP_SECONDS)
        log = os.path.join(self.state_dir, f"{self.name}.log")
        programs = os.path.join(release, "bin")
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, open(log, "ab") as output:
            notices.bind("")
            notices.settimeout(0.1)
            environment = {key: os.environ[key] for key in ("HOME", "USER", "LOGNAME", "TMPDIR") if key in os.environ}
            environment["PATH"] = f"{programs}:{os.environ.get('PATH', os.defpath)}"
            environment["LANG"] = "C.UTF-8"
            environment["NOTIFY_SOCKET"] = "@" + notices.getsockname()[1:].decode()
            child = subprocess.Popen(
                [os.path.join(programs, f"nodemend-{self.name}"), "run", "--config", config],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
            deadline = time.monotonic() + _START_SECONDS
            while child.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(socket.timeout):
                    if b"READY=1" in notices.recv(4096) and (process := processes.read(child.pid)):
                        return process.identity
        child.kill()
        reason = _last_line((files.read(log) or b"").decode(errors="replace"))
        raise NodemendError(f"nodemend-{self.name} did not start: {reason} (see {log})")
