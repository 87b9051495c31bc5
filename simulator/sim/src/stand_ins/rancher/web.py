"""Requests over HTTPS."""

import http.client
import json
import ssl
import urllib.error
import urllib.request
from pathlib import Path
from typing import IO, Any

from .product import Refusal


class Status(Refusal):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


def trusting(authority: str, client: Path | None = None) -> ssl.SSLContext:
    """`client` is a certificate, with its key beside it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    if client:
        context.load_cert_chain(client, client.with_suffix(".key"))
    return context


def trusting_anyone() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def stream(
    url: str,
    context: ssl.SSLContext,
    method: str = "GET",
    body: Any = None,
    headers: dict[str, str] | None = None,
    timeout: float = 10,
) -> IO[bytes]:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers or {}, method=method)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    try:
        answer: IO[bytes] = opener.open(request, timeout=timeout)
    except urllib.error.HTTPError as error:
        said = error.read(400).decode(errors="replace").strip()
        raise Status(error.code, f"{url}: {error.code} {error.reason} {said}") from None
    except (OSError, http.client.HTTPException) as error:
        raise Refusal(f"{url}: {getattr(error, 'reason', error)}") from None
    return answer


def fetch(url: str, context: ssl.SSLContext, **options: Any) -> str:
    with stream(url, context, **options) as answer:
        try:
            return answer.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise Refusal(f"{url}: {error}") from None
