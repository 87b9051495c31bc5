"""The operator's way to the APIs, which does not pass the gate."""

from typing import Any

import requests

from . import CLOUD, internal_url
from .processes import PATIENCE, Failure


class Client:
    def __init__(self, account: dict[str, str]) -> None:
        self.session = requests.Session()
        domain = {"id": "default"}
        user = {"name": account["name"], "password": account["password"]}
        auth = {
            "identity": {
                "methods": ["password"],
                "password": {"user": {**user, "domain": domain}},
            },
            "scope": {"project": {"name": account["project"], "domain": domain}},
        }
        reply = self.send("POST", "identity/v3/auth/tokens", json={"auth": auth})
        self.session.headers["X-Auth-Token"] = reply.headers["X-Subject-Token"]
        self.project: str = reply.json()["token"]["project"]["id"]

    def send(self, method: str, path: str, **content: Any) -> Any:
        api, rest = path.split("/", 1)
        url = f"{internal_url(api)}/{rest}"
        reply = self.session.request(method, url, timeout=PATIENCE, **content)
        if not reply.ok:
            raise Failure(f"{method} {url} answered {reply.status_code}: {reply.text}")
        return reply

    def get(self, path: str) -> Any:
        return self.send("GET", path).json()

    def create(self, path: str, kind: str, **fields: Any) -> str:
        """Makes a resource, and returns its ID."""
        return str(self.send("POST", path, json={kind: fields}).json()[kind]["id"])

    def add_endpoint(self, service: str, interface: str, url: str) -> None:
        self.create(
            "identity/v3/endpoints",
            "endpoint",
            service_id=service,
            interface=interface,
            url=url,
            region_id=CLOUD["region"],
        )
