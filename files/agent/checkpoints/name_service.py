"""Names as a job on a private network sees them: it asks by DNS, and gets what the node's own name services say."""

from __future__ import annotations

import ipaddress
import re
import socket
import struct
import zlib
from collections.abc import Callable

from ...common.outside_services import HOST

_STAND_INS = ipaddress.IPv4Network("198.18.0.0/15")
"""Reserved for benchmarks, so no site's service is there."""
_A, _PTR = 1, 12
_NO_ERROR, _TRY_AGAIN, _NO_SUCH_NAME = 0, 2, 3
_HEADER = 12
_MAX_ADDRESSES, _MAX_NAMES = 14, 65536
"""So many addresses fit in an answer of 512 bytes."""


class NameService:
    """`is_own` says whether an address means something else inside the job."""

    def __init__(self, is_own: Callable[[str], bool]) -> None:
        self._is_own = is_own
        self._told: dict[str, tuple[str, str]] = {}
        """By the address that the job was told: the name that it asked for, and the real address."""

    def look_up(self, name: str) -> list[str]:
        """The host's IPv4 addresses. One that has none which the job can use gets a stand-in, the same on any node."""
        real = list(dict.fromkeys(str(each[4][0]) for each in socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM)))
        seen = {address: address for address in real if ":" not in address and not self._is_own(address)}
        if not seen:
            stand_in = _STAND_INS[zlib.crc32(name.encode()) % _STAND_INS.num_addresses]
            seen = {str(stand_in): min(real, key=lambda address: ":" in address)}
        if len(self._told) > _MAX_NAMES:
            self._told.clear()
        for address, behind in seen.items():
            if address != name:
                self._told[address] = name, behind
        return list(seen)

    def behind(self, address: str) -> tuple[str, str]:
        """The name by which the job knows an address, or else that address, and where it really leads."""
        return self._told.get(address, (address, address))

    def answer(self, query: bytes) -> bytes:
        """The reply to a DNS query. Raises IndexError or struct.error for what is none."""
        labels, end = [], _HEADER
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode("latin-1").lower())
            end += 1 + length
        (kind,) = struct.unpack_from("!H2x", query, end + 1)
        try:
            code, records = _NO_ERROR, self._records(labels, kind)
        except (OSError, UnicodeError) as error:
            code, records = _TRY_AGAIN if error.args[0] == socket.EAI_AGAIN else _NO_SUCH_NAME, []
        header = query[:2] + struct.pack("!5H", 0x8180 | code, 1, len(records), 0, 0)
        # Each record points back at the question's name, and is good for a minute.
        answers = (struct.pack("!3HIH", 0xC000 | _HEADER, kind, 1, 60, len(data)) + data for data in records)
        return header + query[_HEADER : end + 5] + b"".join(answers)

    def _records(self, labels: list[str], kind: int) -> list[bytes]:
        name = ".".join(labels)
        if not re.fullmatch(HOST, name):
            raise socket.gaierror(socket.EAI_NONAME, name)
        if kind == _PTR and labels[4:] == ["in-addr", "arpa"]:
            address = socket.inet_ntoa(socket.inet_aton(".".join(reversed(labels[:4]))))
            parts = socket.gethostbyaddr(self.behind(address)[1])[0].encode().split(b".")
            return [b"".join(bytes([len(part)]) + part for part in (*parts, b""))]
        return list(map(socket.inet_aton, self.look_up(name)[:_MAX_ADDRESSES])) if kind == _A else []
