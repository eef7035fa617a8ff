"""Says, once a day, that the server's certificate is near its end. Past it no agent can connect."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509

from ..cluster import Cluster

DAY = 86400
WARN_WITHIN = 60 * DAY


@dataclass
class Served:
    """The certificate that this run of the server presents."""

    expires: float


def warning(expires: float, now: float) -> str | None:
    if expires - now > WARN_WITHIN:
        return None
    date = time.strftime("%Y-%m-%d", time.gmtime(expires))
    return f"the server's certificate {'ends' if expires > now else 'ended'} on {date}; run site.yml to renew it"


def setup(cluster: Cluster) -> None:
    certificate = x509.load_pem_x509_certificates(Path(cluster.config.certificate).read_bytes())[0]
    served = Served(certificate.not_valid_after_utc.timestamp())
    cluster.attach(served)
    cluster.spawn(_watch(cluster, served.expires))


async def _watch(cluster: Cluster, expires: float) -> None:
    while True:
        if message := warning(expires, time.time()):
            cluster.events.add("alert", message)
        await asyncio.sleep(DAY)
