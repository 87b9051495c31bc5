"""Tokens, and the supervisor as its clients see it."""

import base64
import hashlib
import json
import re
import ssl
from typing import Any

from . import web
from .product import NAME, Refusal


def certificates_in(bundle: str) -> list[str]:
    return re.findall("(?s)-----BEGIN CERTIFICATE-.*?-END CERTIFICATE-----\n?", bundle)


def authority_hash(bundle: str) -> str:
    """Of the very bytes of a single certificate, but of the root alone in a chain."""
    chain = certificates_in(bundle)
    data = ssl.PEM_cert_to_DER_cert(chain[-1]) if len(chain) > 1 else bundle.encode()
    return hashlib.sha256(data).hexdigest()


def parse(token: str) -> tuple[str, str]:
    """The authority's hash, which the short form lacks, and the password."""
    pinned, credentials = "", ":" + token
    if token.startswith("K10"):
        pinned, separator, credentials = token[3:].partition("::")
        if not separator:
            pinned, credentials = "", pinned
    if len(pinned) not in (0, 64):
        raise Refusal("invalid token CA hash length")
    if re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", credentials if pinned else token):
        raise Refusal("stand-in: bootstrap tokens are not imitated")
    password = credentials.partition(":")[2]
    if not password:
        raise Refusal("invalid token format")
    return pinned, password


def secure(bundle: str, user: str, password: str) -> str:
    return f"K10{authority_hash(bundle)}::{user}:{password}"


class Supervisor:
    """The user is the caller's choice, whatever the token names."""

    def __init__(self, url: str, token: str, user: str) -> None:
        if not url.startswith("https://"):
            raise Refusal(f"only https:// URLs are supported, invalid scheme: {url}")
        pinned, password = parse(token)
        self.url = url.rstrip("/")
        self.login = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        stage = "failed to get CA certs"
        try:
            self.authority = web.fetch(self.url + "/cacerts", web.trusting_anyone())
            stage, self.context = (
                "CA cert validation failed",
                web.trusting(self.authority),
            )
            web.fetch(self.url + "/cacerts", self.context)
        except Refusal as error:
            raise Refusal(f"{stage}: {error}") from None
        actual = authority_hash(self.authority)
        if pinned and pinned != actual:
            raise Refusal(
                f"token CA hash does not match the Cluster CA certificate hash: {pinned} != {actual}"
            )

    def get(self, path: str, headers: dict[str, str] | None = None) -> Any:
        url = self.url + (path if path.startswith("/") else f"/v1-{NAME}/{path}")
        headers = {"Authorization": self.login} | (headers or {})
        return json.loads(web.fetch(url, self.context, headers=headers))
