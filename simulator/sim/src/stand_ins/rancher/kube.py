"""A client of the Kubernetes API, and an up-to-date copy of its Nodes."""

import http.client
import json
from pathlib import Path
from typing import Any

from . import processes, web
from .product import Refusal

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"


class Api:
    def __init__(self, url: str, authority: Path, client: Path) -> None:
        self.url, self.context = url, web.trusting(authority.read_text(), client)

    def check(self) -> None:
        web.fetch(self.url + "/readyz", self.context)

    def call(self, method: str, path: str, body: Any = None, kind: str = "json") -> Any:
        """`None` if there is no such object."""
        headers = {"Content-Type": "application/" + kind}
        try:
            options = {"method": method, "body": body, "headers": headers}
            return json.loads(web.fetch(self.url + path, self.context, **options))
        except web.Status as error:
            if error.code == 404:
                return None
            raise

    def apply(self, collection: str, body: Any) -> None:
        path = f"{collection}/{body['metadata']['name']}?fieldManager=deploy&force=true"
        if self.call("PATCH", path, body, "apply-patch+yaml") is None:
            raise Refusal(f"there is no {collection} yet")

    def patch_node(self, name: str, patch: Any, part: str = "") -> Any:
        path = f"/api/v1/nodes/{name}{part}"
        return self.call("PATCH", path, patch, "strategic-merge-patch+json")

    def servers(self) -> list[str]:
        found = self.call(
            "GET",
            "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes",
        )
        return sorted(it["addresses"][0] for it in (found or {}).get("endpoints") or [])


class Nodes:
    """`by_name` is replaced and never changed, so that other threads can go through it."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.by_name: dict[str, Any] = {}
        processes.repeat("Failed to watch nodes", self.watch, 0.2)

    def watch(self) -> None:
        listed = self.api.call("GET", "/api/v1/nodes")
        self.by_name = {node["metadata"]["name"]: node for node in listed["items"]}
        query = f"watch=1&timeoutSeconds=20&resourceVersion={listed['metadata']['resourceVersion']}"
        url = f"{self.api.url}/api/v1/nodes?{query}"
        try:
            with web.stream(url, self.api.context, timeout=30) as events:
                for line in events:
                    self.note(json.loads(line))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Refusal(str(error)) from None

    def note(self, event: Any) -> None:
        if event["type"] == "ERROR":
            raise Refusal(event["object"]["message"])
        name = event["object"]["metadata"]["name"]
        nodes = self.by_name | {name: event["object"]}
        if event["type"] == "DELETED":
            del nodes[name]
        self.by_name = nodes


def is_uninitialized(node: Any) -> bool:
    return any(
        taint["key"] == UNINITIALIZED for taint in node["spec"].get("taints", [])
    )
