"""The end of the server's certificate. Past it no agent can connect."""

import time
from pathlib import Path

from cryptography import x509

WARN_WITHIN = 60 * 86400


def expiry(path: str) -> float:
    return x509.load_pem_x509_certificates(Path(path).read_bytes())[0].not_valid_after_utc.timestamp()


def warning(expires: float, now: float) -> str | None:
    if expires - now > WARN_WITHIN:
        return None
    date = time.strftime("%Y-%m-%d", time.gmtime(expires))
    return f"the server's certificate {'ends' if expires > now else 'ended'} on {date}; run site.yml to renew it"
