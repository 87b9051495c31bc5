"""What the programs for a bucket and for a container share: connections, and the command line.

SETTINGS list [NAME...]     the names are checked one by one where listings lag
SETTINGS put FILE NAME
SETTINGS delete NAME...
"""

import contextlib
import hashlib
import http.client
import ipaddress
import json
import ssl
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import BinaryIO
from urllib.parse import SplitResult, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]
from xml.etree import ElementTree

SECONDS_OF_SILENCE = 20

Answer = tuple[http.client.HTTPResponse, bytes]


class Refused(Exception):
    """An answer other than success, without its text, which can quote credentials."""


class RemoteStore(ABC):
    def __init__(self, settings: dict[str, str]) -> None:
        self.settings = settings
        self.prefix = settings["prefix"] + "/"
        self.proxy_in_use = ""

    @abstractmethod
    def service(self) -> str:
        """The address of the service that was asked last, for messages."""

    @abstractmethod
    def names(self, expected: list[str]) -> Iterable[str]: ...

    @abstractmethod
    def put(self, name: str, body: BinaryIO) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    def send(
        self, method: str, url: SplitResult, headers: dict[str, str], body: BinaryIO
    ) -> Answer:
        """One request, through the cluster's egress proxy unless that excludes the host."""
        is_direct = is_excluded(url, self.settings["noProxy"].split(","))
        proxy = "" if is_direct else urlsplit(self.settings["proxy"]).netloc
        self.proxy_in_use = proxy
        target = f"{url.path}?{url.query}".rstrip("?")
        if url.scheme == "http" and proxy:
            target = f"http://{url.netloc}{target}"
        headers = {**headers, "content-length": str(body.seek(0, 2))}
        body.seek(0)
        with contextlib.closing(self.connect(url, proxy)) as connection:
            connection.connect()
            # A store may refuse, and hang up, before it has read all that is sent.
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                connection.request(method, target, body, headers)
            response = connection.getresponse()
            return response, response.read()

    def connect(self, url: SplitResult, proxy: str) -> http.client.HTTPConnection:
        peer = proxy or url.netloc
        if url.scheme == "http":
            return http.client.HTTPConnection(peer, timeout=SECONDS_OF_SILENCE)
        connection = http.client.HTTPSConnection(
            peer, timeout=SECONDS_OF_SILENCE, context=self.tls_context()
        )
        if proxy:
            connection.set_tunnel(url.netloc)
        return connection

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if authorities := self.settings["authorities"]:
            context.load_verify_locations(
                cadata=authorities.encode("ascii", "ignore").decode()
            )
        return context


def is_excluded(url: SplitResult, excludes: list[str]) -> bool:
    """Whether NO_PROXY lists a host. Python's own reading lacks ranges and wildcards."""
    for exclude in excludes:
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(url.hostname or "")
            if address in ipaddress.ip_network(exclude, strict=False):
                return True
    names = ",".join(exclude.removeprefix("*") for exclude in excludes)
    return "*" in excludes or bool(proxy_bypass_environment(url.netloc, {"no": names}))


def checksum(algorithm: str, body: BinaryIO) -> bytes:
    """A store checks what arrives against this sum."""
    digest = hashlib.new(algorithm, usedforsecurity=False)
    body.seek(0)
    while piece := body.read(1 << 16):
        digest.update(piece)
    return digest.digest()


def run(store: RemoteStore, command: str, words: list[str]) -> None:
    if command == "list":
        sys.stdout.writelines(f"{name}\n" for name in store.names(words))
    elif command == "put":
        with open(words[0], "rb") as body:
            store.put(words[1], body)
    elif command == "delete":
        for name in words:
            store.delete(name)
    else:
        sys.exit(2)


def main(kind: type[RemoteStore]) -> None:
    path, command, *words = sys.argv[1:]
    with open(path, encoding="utf-8") as settings:
        store = kind(json.load(settings))
    try:
        run(store, command, words)
    except Refused as refusal:
        sys.exit(f"{store.service()} refuses to {command}: {refusal}")
    except (
        OSError,
        http.client.HTTPException,
        ElementTree.ParseError,
        json.JSONDecodeError,
    ) as error:
        way = f" through the proxy {store.proxy_in_use}" if store.proxy_in_use else ""
        sys.exit(f"no usable answer from {store.service()}{way}: {error}")
