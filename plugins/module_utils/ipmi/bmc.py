"""Asks a BMC, through a worker process with a hard deadline."""

from __future__ import annotations

import json
import os
import sys
import threading
from dataclasses import dataclass, field
from typing import Any, Literal, Optional

from ..checks.commands import run_command
from ..errors import NodemendError
from ..records import build, to_json
from . import worker
from .readings import Readings

DEVICE = "/dev/ipmi0"
MAX_USER, MAX_PASSWORD = 16, 20


@dataclass
class Bmc:
    """Without an address, this host's own BMC, in band. Calls raise NodemendError, or TimeoutError at the deadline."""

    address: Optional[str] = None
    port: int = 623
    user: str = ""
    password: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.port < 65536:
            raise NodemendError(f"{self.port} is not a port")
        if len(self.user.encode(errors="replace")) > MAX_USER or len(self.password.encode()) > MAX_PASSWORD:
            raise NodemendError(f"IPMI allows {MAX_USER} bytes in a user's name and {MAX_PASSWORD} in a password")

    def __str__(self) -> str:
        return f"the BMC at {self.address}" if self.address else "the BMC"

    def present(self) -> bool:
        """Whether there is anything to ask."""
        return bool(self.address) or os.path.exists(DEVICE)

    def read(
        self,
        timeout: float,
        stop: threading.Event | None = None,
        *,
        log_stamp: str = "",
        cache_dir: str | None = None,
    ) -> Readings:
        """Sensors, power and the event log, which is skipped if it has not changed since `log_stamp`."""
        return build(Readings, self._ask(timeout, stop, action="read", log_stamp=log_stamp, cache_dir=cache_dir))

    def power(self, timeout: float, state: Literal["on", "off", "reset", "softoff"] | None = None) -> str:
        """`on` or `off`, as read back after the change to `state`, if one is given."""
        return str(self._ask(timeout, None, action="power", state=state)["power"])

    def _ask(self, timeout: float, stop: threading.Event | None, **request: object) -> dict[str, Any]:
        # The search path is handed down because Ansible ships a module's code in a zip file.
        path = [entry for entry in sys.path if os.path.isabs(entry)]
        program = f"import sys; sys.path[:] = sys.argv[1:]; from {worker.__name__} import main; main()"
        with open(os.memfd_create("request"), "w+") as file:  # Keeps the password off the command line.
            file.write(to_json({"bmc": self, **request}))
            file.seek(0)
            try:
                finished = run_command([sys.executable, "-I", "-c", program, *path], timeout, stop, stdin=file)
            except TimeoutError as error:
                raise TimeoutError(f"{self} gave {error}") from None
        if finished.status:
            raise NodemendError(f"the IPMI worker {finished.ending()}: {finished.summary()}")
        answer: dict[str, Any] = json.loads(finished.output.splitlines()[-1])
        if "error" in answer:
            raise NodemendError(f"cannot ask {self}: {answer['error']}")
        return answer
