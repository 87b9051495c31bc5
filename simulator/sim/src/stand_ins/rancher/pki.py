"""Making keys and certificates."""

import ipaddress
import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .product import MINOR, write
from .tokens import certificates_in

CLIENT, SERVING = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
RENEWAL = timedelta(days=120 if MINOR >= 33 else 90)

# Old versions of the library lack what new ones prefer.
warnings.filterwarnings("ignore", "Properties that return a naïve datetime")


def key_text(key: Any) -> str:
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    return str(pem.decode())


def read_key(path: Path) -> Any:
    """The first in the file, as SEC 1, PKCS #1 or PKCS #8."""
    return serialization.load_pem_private_key(path.read_bytes(), None)


def read_certificate(path: Path) -> Any:
    return x509.load_pem_x509_certificate(certificates_in(path.read_text())[0].encode())


def new_service_key() -> str:
    return key_text(rsa.generate_private_key(65537, 2048))


def alternative(name: str) -> Any:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def draft(subject: Any, key: Any, days: int) -> Any:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=days))
    )


def sign(builder: Any, issuer: Any, key: Any) -> str:
    signed = builder.issuer_name(issuer).sign(key, hashes.SHA256())
    return str(signed.public_bytes(serialization.Encoding.PEM).decode())


def ensure_authority(path: Path, prefix: str) -> None:
    """One that is there with its key is used as it is."""
    if path.exists() and path.with_suffix(".key").exists():
        return
    key = ec.generate_private_key(ec.SECP256R1())
    name = f"{prefix}-ca@{int(time.time())}"
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    builder = (
        draft(subject, key, 3650)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .add_extension(
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False
        )
    )
    write(path.with_suffix(".key"), key_text(key))
    write(path, sign(builder, subject, key), 0o644)


@dataclass(frozen=True)
class Leaf:
    authority: Path
    name: str
    group: str = ""
    usages: Sequence[Any] = (CLIENT,)
    hosts: Sequence[str] = ()

    def issue(self) -> tuple[str, str]:
        """The certificate with its chain, and the key."""
        issuer, signer = read_certificate(self.authority), self.signer()
        key = ec.generate_private_key(ec.SECP256R1())
        parts = (
            (NameOID.ORGANIZATION_NAME, self.group),
            (NameOID.COMMON_NAME, self.name),
        )
        # Go does not hold a common name to 64 characters, and a node's can have more.
        subject = x509.Name(
            [x509.NameAttribute(*part, _validate=False) for part in parts if part[1]]
        )
        days = int(os.environ.get("CATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS", "365"))
        builder = draft(subject, key, days)
        builder = builder.add_extension(x509.ExtendedKeyUsage(self.usages), False)
        # Go names the issuer's key, and Python's clients insist on it.
        issuer_key = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(
            issuer.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        )
        builder = builder.add_extension(issuer_key, False)
        if self.hosts:
            names = [alternative(host) for host in dict.fromkeys(self.hosts)]
            builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
        chain = sign(builder, issuer.subject, signer) + self.authority.read_text()
        return chain, key_text(key)

    def signer(self) -> Any:
        return read_key(self.authority.with_suffix(".key"))

    def is_met_by(self, path: Path) -> bool:
        if not (path.exists() and path.with_suffix(".key").exists()):
            return False
        old = read_certificate(path)
        left = old.not_valid_after.replace(tzinfo=UTC) - datetime.now(UTC)
        names = [
            name
            for extension in old.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for name in extension.value
        ]
        return bool(
            left > RENEWAL
            and path.read_text().endswith(self.authority.read_text())
            and all(alternative(host) in names for host in self.hosts)
        )

    def ensure(self, path: Path) -> None:
        if not self.is_met_by(path):
            store(path, *self.issue())


def store(path: Path, certificate: str, key: str) -> None:
    write(path.with_suffix(".key"), key)
    write(path, certificate, 0o644)
