"""A client of etcd's JSON gateway."""

import base64
import json
from typing import Any

from . import web
from .product import TLS


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Client:
    def __init__(self, url: str) -> None:
        self.url = url
        self.context = web.trusting_anyone()
        if url.startswith("https:"):
            authority = (TLS / "etcd/server-ca.crt").read_text()
            self.context = web.trusting(authority, TLS / "etcd/client.crt")

    def call(self, path: str, **body: Any) -> Any:
        url = f"{self.url}/v3/{path}"
        return json.loads(
            web.fetch(url, self.context, method="POST", body=body, timeout=5)
        )

    def status(self) -> Any:
        return self.call("maintenance/status")

    def members(self) -> list[Any]:
        return list(self.call("cluster/member/list")["members"])

    def below(self, prefix: str) -> dict[str, bytes]:
        start = prefix.encode()
        found = self.call(
            "kv/range", key=encoded(start), range_end=encoded(start + b"\xff")
        )
        return {
            base64.b64decode(pair["key"]).decode(): base64.b64decode(pair["value"])
            for pair in found.get("kvs", [])
        }

    def put(self, key: str, value: bytes) -> None:
        self.call("kv/put", key=encoded(key.encode()), value=encoded(value))
