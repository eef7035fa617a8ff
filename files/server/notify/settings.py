"""`nodemend_notify`: who is told, of what, and how."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.records import build

_ADDRESS = re.compile(r"[\w.+'-]{1,64}(@[A-Za-z0-9][A-Za-z0-9.-]{0,188})?", re.ASCII)


def is_address(text: str) -> bool:
    """One plain mail address, or a local user's name."""
    return bool(_ADDRESS.fullmatch(text))


def _addresses(data: object) -> list[str]:
    given = [part.strip() for part in data.split(",")] if isinstance(data, str) else build(list[str], data)
    for text in given:
        if not is_address(text):
            raise NodemendError(f"{text!r} is not a mail address; write it like ops@example.org")
    return given


@dataclass
class Smtp:
    """The mail server. With a login, the connection is encrypted unless `security` says otherwise."""

    host: str = "localhost"
    port: int | None = None
    security: Literal["none", "starttls", "tls"] | None = None
    user: str = ""
    password: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        self.security = self.security or ("tls" if self.port == 465 else "starttls" if self.user else "none")
        if self.port is None:
            self.port = {"none": 25, "starttls": 587, "tls": 465}[self.security]
        if not 0 < self.port < 65536:
            raise NodemendError(f"port: {self.port} is not between 1 and 65535")


@dataclass
class Notify:
    """`events` are kinds in the event log. `mail_domain` completes the user name of a job's owner."""

    webhook: str | None = field(default=None, repr=False)
    mail_to: Annotated[list[str], _addresses] = field(default_factory=list)
    mail_from: str | None = None
    mail_domain: str | None = None
    smtp: Smtp | None = None
    events: list[str] = field(default_factory=lambda: ["held", "repairs_paused", "alert"])

    def __post_init__(self) -> None:
        if self.webhook is not None and not re.fullmatch(r"https?://[^\s/]+\S*", self.webhook):
            raise NodemendError("webhook is not a URL; write it like https://hooks.slack.com/services/...")
        if self.mail_from is not None and not is_address(self.mail_from):
            raise NodemendError(f"mail_from: {self.mail_from!r} is not a mail address")
        if self.mail_domain is not None and not is_address(f"user@{self.mail_domain}"):
            raise NodemendError(f"mail_domain: {self.mail_domain!r} is not a domain; write it like example.org")
        if self.mail_to and self.smtp is None:
            self.smtp = Smtp()
