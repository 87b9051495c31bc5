"""Adds one server to a pool, with the requests that the autoscaler's Hetzner provider makes.

All that it knows of a pool comes from the autoscaler's Deployment and the Secrets that this names.
The one argument is how the pool's name begins. It prints the server's name.
"""

import base64
import json
import os
import posixpath
import random
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

POOL = "hcloud/node-group"
# The first minor version of the autoscaler that reads each of a pool's settings.
SINCE = {"imagesForArch": 34, "serverLabels": 36}


def kubectl(*arguments: str) -> Any:
    command = ["kubectl", "--namespace=kube-system", "--output=json", *arguments]
    return json.loads(subprocess.check_output(command))


def secret(name: str, key: str) -> str:
    return base64.b64decode(kubectl("get", "secret", name)["data"][key]).decode()


class Autoscaler:
    def __init__(self) -> None:
        deployments = kubectl("get", "deployments")["items"]
        for deployment in deployments:
            self.pod = deployment["spec"]["template"]["spec"]
            self.container = self.pod["containers"][0]
            if "--cloud-provider=hetzner" in self.container.get("command", []):
                self.version = deployment["metadata"]["annotations"][
                    "kedger/stands-for"
                ]
                return
        raise SystemExit("the cluster has no autoscaler")

    def variable(self, name: str) -> str:
        for entry in self.container["env"]:
            if entry["name"] == name and "valueFrom" in entry:
                return secret(**entry["valueFrom"]["secretKeyRef"])
            if entry["name"] == name:
                return str(entry["value"])
        return ""

    def file(self, path: str) -> str:
        folder, key = posixpath.split(path)
        mounts = self.container["volumeMounts"]
        mount = next(one for one in mounts if one["mountPath"] == folder)
        volume = next(
            one for one in self.pod["volumes"] if one["name"] == mount["name"]
        )
        return secret(volume["secret"]["secretName"], key)

    def pool(self, start: str) -> list[str]:
        """Its least and most servers, their type and location, and its name."""
        flags = [word.partition("=") for word in self.container["command"]]
        pools = [value.split(":", 4) for flag, _, value in flags if flag == "--nodes"]
        for pool in pools:
            if pool[4].startswith(start):
                return list(pool)
        raise SystemExit(f"no pool's name begins with {start!r}")

    def settings(self, pool: str) -> Any:
        """Those that this version of the autoscaler reads."""
        config = json.loads(self.file(self.variable("HCLOUD_CLUSTER_CONFIG_FILE")))
        minor = int(self.version.split(".")[1])
        own = config["nodeConfigs"][pool].items()
        read = {key: value for key, value in own if SINCE.get(key, 0) <= minor}
        return {"imagesForArch": config["imagesForArch"], **read}


class Cloud:
    def __init__(self, token: str) -> None:
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
        }
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url = os.environ["HCLOUD_ENDPOINT"] + path
        try:
            with self.opener.open(
                urllib.request.Request(url, data, self.headers)
            ) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise SystemExit(f"{path}: {error.read().decode()}") from error

    def all(self, kind: str, **query: str) -> Any:
        return self.ask(f"/{kind}?{urllib.parse.urlencode(query)}")[kind]

    def get(self, kind: str, id_or_name: str, **query: str) -> Any:
        """The real one would go on without a network, a firewall or a key that it cannot find."""
        if id_or_name.isdigit():
            return self.ask(f"/{kind}/{id_or_name}")[kind[:-1]]
        for found in self.all(kind, name=id_or_name, **query):
            return found
        raise SystemExit(f"the project's {kind} lack {id_or_name!r}")

    def wait_for(self, action: Any) -> None:
        while action["status"] == "running":
            time.sleep(0.1)
            action = self.ask(f"/actions/{action['id']}")["action"]
        if action["status"] != "success":
            raise SystemExit(f"{action['command']} failed: {action['error']}")


def order(autoscaler: Autoscaler, cloud: Cloud, start: str) -> Any:
    _, most, kind, location, pool = autoscaler.pool(start)
    if len(cloud.all("servers", label_selector=f"{POOL}={pool}")) >= int(most):
        raise SystemExit(f"{pool} is full")
    settings, server_type = autoscaler.settings(pool), cloud.get("server_types", kind)
    architecture = server_type["architecture"]
    image = settings["imagesForArch"]["arm64" if architecture == "arm" else "amd64"]
    body = {
        "name": f"{pool}-{random.getrandbits(63):x}",
        "server_type": server_type["name"],
        "image": str(cloud.get("images", image, architecture=architecture)["id"]),
        "location": location,
        "user_data": settings["cloudInit"],
        "start_after_create": True,
        "labels": {**settings.get("serverLabels", {}), POOL: pool},
        "public_net": {
            "enable_ipv4": autoscaler.variable("HCLOUD_PUBLIC_IPV4") != "false",
            "enable_ipv6": autoscaler.variable("HCLOUD_PUBLIC_IPV6") != "false",
        },
        "networks": [
            cloud.get("networks", autoscaler.variable("HCLOUD_NETWORK"))["id"]
        ],
    }
    if key := autoscaler.variable("HCLOUD_SSH_KEY"):
        body["ssh_keys"] = [cloud.get("ssh_keys", key)["name"]]
    if firewall := autoscaler.variable("HCLOUD_FIREWALL"):
        body["firewalls"] = [{"firewall": cloud.get("firewalls", firewall)["id"]}]
    return body


def main() -> None:
    autoscaler = Autoscaler()
    cloud = Cloud(autoscaler.variable("HCLOUD_TOKEN"))
    made = cloud.ask("/servers", order(autoscaler, cloud, sys.argv[1]))
    for action in [made["action"], *made["next_actions"]]:
        cloud.wait_for(action)
    print(made["server"]["name"])


main()
