"""A stand-in cloud controller: what Hetzner's and OpenStack's do to Nodes, and no load balancers.

It initializes a Node that has the cloud's taint, gives every Node its server's addresses, and
deletes a Node that is not Ready once its server is gone.
"""

import configparser
import json
import os
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass
from typing import Any

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
NODES = "https://{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT}/api/v1/nodes"
# In seconds, as the real ones have it.
LIFECYCLE_PERIOD = 5


@dataclass
class Server:
    provider_id: str
    external: list[str]
    internal: list[str]


def send(
    request: str, headers: dict[str, str], ca: str = "", body: Any = None
) -> tuple[Any, Any]:
    """The document and the headers of the reply. What does not exist is None."""
    method, url = request.split()
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    data = None if body is None else json.dumps(body).encode()
    asked = urllib.request.Request(
        url, data, {"Content-Type": kind, **headers}, method=method
    )
    trust = ssl.create_default_context(cadata=ca) if ca else None
    try:
        with urllib.request.urlopen(asked, context=trust, timeout=10) as reply:
            return json.load(reply), reply.headers
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return None, error.headers
        raise


def nodes(method: str, path: str = "", body: Any = None) -> Any:
    headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
    request = f"{method} {NODES.format(**os.environ)}{path}"
    return send(request, headers, os.environ["AUTHORITY"], body)[0]


class Hetzner:
    def __init__(self) -> None:
        name = os.environ["HCLOUD_NETWORK"]
        found = self.find("network", name if name.isdigit() else "", name)
        if not found:
            raise SystemExit(f"Network {name} not found")
        self.network = found["id"]

    def find(self, kind: str, number: str, name: str) -> Any:
        headers = {"Authorization": "Bearer " + os.environ["HCLOUD_TOKEN"]}
        listing = f"GET {os.environ['HCLOUD_ENDPOINT']}/{kind}s"
        if number:
            return (send(f"{listing}/{number}", headers)[0] or {}).get(kind)
        found = send(f"{listing}?name={urllib.parse.quote(name)}", headers)[0]
        return next(iter(found[kind + "s"]), None)

    def server(self, provider_id: str, name: str) -> Server | None:
        found = self.find("server", provider_id.removeprefix("hcloud://"), name)
        if not found:
            return None
        public = found["public_net"]["ipv4"]
        return Server(
            f"hcloud://{found['id']}",
            [public["ip"]] if public else [],
            [it["ip"] for it in found["private_net"] if it["network"] == self.network],
        )


class OpenStack:
    """It logs in only with the application credential that kedger makes for a cluster."""

    def __init__(self) -> None:
        config = configparser.ConfigParser(strict=False, interpolation=None)
        config.read_string(os.environ["CLOUD_CONF"])
        given = {key: value.strip('"') for key, value in config["Global"].items()}
        login = {
            "name": given["application-credential-name"],
            "secret": given["application-credential-secret"],
            "user": {"id": given["user-id"]},
        }
        method = "application_credential"
        body = {"auth": {"identity": {"methods": [method], method: login}}}
        request = f"POST {given['auth-url'].rstrip('/')}/auth/tokens"
        reply, headers = send(request, {}, os.environ["CLOUD_CA"], body)
        self.headers = {"X-Auth-Token": headers["X-Subject-Token"]}
        self.compute = next(
            endpoint["url"].rstrip("/")
            for service in reply["token"]["catalog"]
            for endpoint in service["endpoints"]
            if (service["type"], endpoint["interface"])
            == ("compute", given["os-endpoint-type"])
        )

    def get(self, path: str) -> Any:
        request = f"GET {self.compute}/servers/{path}"
        return send(request, self.headers, os.environ["CLOUD_CA"])[0] or {}

    def server(self, provider_id: str, name: str) -> Server | None:
        if provider_id:
            found = self.get(provider_id.rpartition("/")[2]).get("server")
        else:
            named = self.get("detail?name=" + urllib.parse.quote(f"^{name}$"))
            found = next(iter(named["servers"]), None)
        if not found:
            return None
        every = [one for network in found["addresses"].values() for one in network]
        external, internal = (
            [one["addr"] for one in every if one["OS-EXT-IPS:type"] == kind]
            for kind in ("floating", "fixed")
        )
        return Server(f"openstack:///{found['id']}", external, internal)


def initialize(node: Any, server: Server) -> None:
    name = node["metadata"]["name"]
    addresses = [
        *({"type": "InternalIP", "address": one} for one in server.internal),
        *({"type": "ExternalIP", "address": one} for one in server.external),
        {"type": "Hostname", "address": name},
    ]
    taints = node["spec"].get("taints", [])
    others = [taint for taint in taints if taint["key"] != UNINITIALIZED]
    if others != taints:
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
        spec = {"providerID": server.provider_id, "taints": others}
        nodes("PATCH", f"/{name}", {"metadata": metadata, "spec": spec})
    nodes("PATCH", f"/{name}/status", {"status": {"addresses": addresses}})


def reconcile(cloud: Hetzner | OpenStack, node: Any, known: set[str]) -> None:
    name, uid = node["metadata"]["name"], node["metadata"]["uid"]
    conditions = node["status"].get("conditions", [])
    ready = any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)
    if ready and uid in known:
        return
    server = cloud.server(node["spec"].get("providerID", ""), name)
    if server is None and not ready:
        print(f"deleting {name}, whose server is gone")
        nodes("DELETE", f"/{name}")
    elif server and uid not in known:
        initialize(node, server)
        known.add(uid)


def main() -> None:
    known: set[str] = set()
    cloud: Hetzner | OpenStack | None = None
    while True:
        try:
            cloud = cloud or (OpenStack() if "CLOUD_CONF" in os.environ else Hetzner())
            for node in nodes("GET")["items"]:
                reconcile(cloud, node, known)
        except (OSError, KeyError, ValueError) as error:
            print(repr(error))
            # A token may have expired.
            cloud = None if isinstance(cloud, OpenStack) else cloud
        time.sleep(LIFECYCLE_PERIOD)


main()
