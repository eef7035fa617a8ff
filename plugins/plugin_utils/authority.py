"""The cluster's certificate authority, which lives in one directory on the controller.

A key and its certificates share one file, so that an interrupted run cannot leave them mismatched.
"""

from __future__ import annotations

import ipaddress
import os
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ..module_utils.errors import NodemendError
from ..module_utils.provision import files

AUTHORITY_FILE = "authority.pem"
SERVER_FILE = "server.pem"
AUTHORITY_LIFE = timedelta(days=20 * 365)
SERVER_LIFE = timedelta(days=825)
RENEW_WITHIN = timedelta(days=365)
_CLOCK_SLACK = timedelta(days=1)
_PEM = serialization.Encoding.PEM


@dataclass
class Identity:
    """A key, its certificate, and then the certificates by which each earlier authority vouches for the next."""

    key: ec.EllipticCurvePrivateKey
    chain: list[x509.Certificate]

    @property
    def certificate(self) -> x509.Certificate:
        return self.chain[0]

    def key_text(self) -> str:
        return self.key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()


def text(*certificates: x509.Certificate) -> str:
    return "".join(certificate.public_bytes(_PEM).decode() for certificate in certificates)


def load(path: Path) -> Identity | None:
    content = files.read(str(path))
    if content is None:
        return None
    try:
        key = serialization.load_pem_private_key(content, password=None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return Identity(key, x509.load_pem_x509_certificates(content))
    except (ValueError, TypeError):
        pass
    raise NodemendError(f"{path} does not hold a key and its certificate; restore it from your backup")


def save(path: Path, identity: Identity) -> None:
    os.makedirs(path.parent, mode=0o700, exist_ok=True)
    files.apply(files.Wanted(str(path), "0600", secret=identity.key_text() + text(*identity.chain)))


def descends_from(authority: Identity, trusted: str) -> bool:
    """Whether a host that trusts this certificate accepts what the authority issues."""
    try:
        subject = x509.load_pem_x509_certificate(trusted.encode()).subject
    except ValueError:
        return False
    return any(certificate.issuer == subject for certificate in authority.chain)


def new_authority(earlier: Identity | None, now: datetime) -> Identity:
    """The earlier authority signs the new one too, so hosts keep connecting until they hear of the change."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Nodemend authority {os.urandom(8).hex()}")
    extensions = [(x509.BasicConstraints(ca=True, path_length=None), True), (_usage(authority=True), True)]
    chain = [_sign(key, name, key, name, now, AUTHORITY_LIFE, extensions)]
    if earlier:
        chain.append(_sign(key, name, earlier.key, earlier.certificate.subject, now, AUTHORITY_LIFE, extensions))
        chain += earlier.chain[1:]
    return Identity(key, chain)


def issue(authority: Identity, names: list[str], now: datetime) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    extensions = [
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (_usage(authority=False), True),
        (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
        (_alternative_names(names), False),
    ]
    issuer = authority.certificate.subject
    certificate = _sign(key, _name("Nodemend server"), authority.key, issuer, now, SERVER_LIFE, extensions)
    return Identity(key, [certificate, *authority.chain[1:]])


def still_serves(server: Identity, authority: Identity, names: list[str], now: datetime) -> bool:
    certificate = server.certificate
    named = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return (
        certificate.issuer == authority.certificate.subject
        and named == _alternative_names(names)
        and certificate.not_valid_after_utc - now > RENEW_WITHIN
    )


def now() -> datetime:
    return datetime.now(timezone.utc)


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _alternative_names(names: list[str]) -> x509.SubjectAlternativeName:
    def general(name: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            return x509.DNSName(name.encode("idna").decode())

    return x509.SubjectAlternativeName([general(str(name)) for name in sorted(set(names))])


def _usage(*, authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not authority,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _sign(
    key: ec.EllipticCurvePrivateKey,
    subject: x509.Name,
    signer: ec.EllipticCurvePrivateKey,
    issuer: x509.Name,
    now: datetime,
    life: timedelta,
    extensions: list[tuple[x509.ExtensionType, bool]],
) -> x509.Certificate:
    """Both key identifiers are set, as the strict verification of Python 3.13 demands."""
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SLACK, now + life
    )
    builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    builder = builder.add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
    for extension, critical in extensions:
        builder = builder.add_extension(extension, critical)
    return builder.sign(signer, hashes.SHA256())
