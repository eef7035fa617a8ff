"""Services outside a checkpointed job's network, as `--connect` and the site's `licence_servers` name them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...plugins.module_utils.errors import NodemendError

HOST = r"[a-z0-9_][a-z0-9_.-]{0,252}"
_PORTS = re.compile(rf"(?P<host>{HOST}):(?P<first>[0-9]{{1,5}})(-(?P<last>[0-9]{{1,5}}))?")
_FLEXLM = re.compile(rf"(?P<first>[0-9]{{1,5}})?@(?P<host>{HOST})")
_UNPRIVILEGED = range(1024, 65536)
"""FlexLM sends each client on to a vendor daemon, which by default listens on a port that the kernel picked."""


@dataclass(frozen=True)
class Service:
    """A range of TCP ports on one host."""

    host: str
    ports: range

    def covers(self, other: Service) -> bool:
        return self.host == other.host and other.ports[0] in self.ports and other.ports[-1] in self.ports


def parse_services(texts: Iterable[str]) -> list[Service]:
    """Each is `HOST:PORT`, `HOST:FIRST-LAST`, or FlexLM's `PORT@HOST`, which includes every unprivileged port."""
    return [service for text in texts for service in _parse(text)]


def _parse(text: str) -> list[Service]:
    found = _PORTS.fullmatch(text.lower()) or _FLEXLM.fullmatch(text.lower())
    if not found:
        raise NodemendError(
            f"{text[:80]!r} is not HOST:PORT, HOST:FIRST-LAST or FlexLM's PORT@HOST, with a name or an IPv4 address"
        )
    host, first = found["host"].rstrip("."), int(found["first"] or _UNPRIVILEGED[0])
    last = int(found.groupdict().get("last") or first)
    if not 1 <= first <= last <= 65535:
        raise NodemendError(f"{text!r}: ports go from 1 to 65535, and a range from low to high")
    if re.fullmatch(r"localhost|0\.0\.0\.0|127\.[0-9.]+", host):
        raise NodemendError(f"{text!r}: a checkpointed job has a {host} of its own; give the host's name")
    return [Service(host, ports) for ports in (range(first, last + 1), *[_UNPRIVILEGED] * ("@" in text))]
