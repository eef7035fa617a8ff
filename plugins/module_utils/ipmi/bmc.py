"""Asks a BMC, through a worker process with a hard deadline."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Literal, Optional
from urllib.parse import urlsplit

from ..checks.commands import run_command
from ..errors import NodemendError
from ..records import build, to_json
from ..units import format_duration
from . import worker
from .readings import Readings

DEVICE = "/dev/ipmi0"
IPMI_PORT = 623
MAX_USER, MAX_PASSWORD = 16, 20


@dataclass
class Bmc:
    """An `https://` address means Redfish, any other IPMI over the LAN, and none this host's own BMC, in band.

    Calls raise NodemendError, or TimeoutError at the deadline.
    """

    address: Optional[str] = None
    port: int = IPMI_PORT
    user: str = ""
    password: str = field(default="", repr=False)
    fingerprint: Optional[str] = None
    ca_file: Optional[str] = None

    def __post_init__(self) -> None:
        if self.redfish:
            self._vet_redfish()
            return
        if self.fingerprint or self.ca_file:
            raise NodemendError("fingerprint and ca_file are for Redfish; write the address like https://n1-bmc")
        if not 0 < self.port < 65536:
            raise NodemendError(f"{self.port} is not a port")
        if len(self.user.encode(errors="replace")) > MAX_USER or len(self.password.encode()) > MAX_PASSWORD:
            raise NodemendError(f"IPMI allows {MAX_USER} bytes in a user's name and {MAX_PASSWORD} in a password")

    @property
    def redfish(self) -> bool:
        return "://" in (self.address or "")

    def _vet_redfish(self) -> None:
        try:
            url = urlsplit(self.address or "")
            sound = url.scheme == "https" and url.hostname and url.port != 0 and "@" not in url.netloc
        except ValueError:
            sound = False
        if not sound:
            raise NodemendError("write a Redfish address like https://n1-bmc, with no user or password in it")
        if self.port != IPMI_PORT:
            raise NodemendError(f"port is for IPMI; for Redfish, write the address like https://n1-bmc:{self.port}")
        if self.fingerprint and self.ca_file:
            raise NodemendError("give fingerprint or ca_file, not both")
        if self.fingerprint:
            # As OpenSSL or a browser prints it, or bare.
            self.fingerprint = re.sub(r"^sha-?256(?: fingerprint=|:)|[:\s]", "", self.fingerprint.strip().lower())
            if not re.fullmatch(r"[0-9a-f]{64}", self.fingerprint):
                raise NodemendError("fingerprint must be the SHA-256 of the BMC's certificate: 64 hexadecimal digits")
        self.fingerprint = self.fingerprint or None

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

    def power(self, timeout: float, state: Literal["on", "off"] | None = None) -> str:
        """`on` or `off`, as read back after the change to `state`, if one is given."""
        return str(self._ask(timeout, None, action="power", state=state)["power"])

    def _ask(self, timeout: float, stop: threading.Event | None, **request: object) -> dict[str, Any]:
        # The search path is handed down because Ansible ships a module's code in a zip file.
        path = [entry for entry in sys.path if os.path.isabs(entry)]
        program = f"import sys; sys.path[:] = sys.argv[1:]; from {worker.__name__} import main; main()"
        with open(os.memfd_create("request"), "w+") as file:  # Keeps the password off the command line.
            limits = {"timeout": timeout, "deadline": time.monotonic() + timeout}
            file.write(to_json({"bmc": self, "redfish": self.redfish, **limits, **request}))
            file.seek(0)
            try:
                finished = run_command([sys.executable, "-I", "-c", program, *path], timeout, stop, stdin=file)
            except TimeoutError as error:
                raise TimeoutError(f"{self} gave {error}") from None
        if finished.status:
            raise NodemendError(f"the BMC's worker {finished.ending()}: {finished.summary()}")
        answer: dict[str, Any] = json.loads(finished.output.splitlines()[-1])
        if "late" in answer:
            what = f"did not read back {request['state']}" if request.get("state") else "gave no answer"
            raise TimeoutError(f"{self} {what} in {format_duration(timeout)}")
        if "error" in answer:
            raise NodemendError(f"cannot ask {self}: {answer['error']}")
        return answer
