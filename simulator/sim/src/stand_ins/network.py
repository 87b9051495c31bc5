"""A stand-in pod network: a bridge on each node, and VXLAN between the nodes' internal addresses.

In place of kube-proxy it can also serve Services' cluster addresses, but no other kind.
It runs in the pods of the stand-in charts, and as a module of the stand-in for k3s and rke2.
"""

import ipaddress
import json
import os
import shutil
import socket
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

# A node's pod range and internal address.
Node = tuple[ipaddress.IPv4Network, str]
# Endpoints, by cluster address, protocol and port.
Served = dict[tuple[str, str, int], list[str]]

SETTINGS = json.loads(os.environ.get("SETTINGS", "{}"))
API = "https://{KUBERNETES_SERVICE_HOST}:{KUBERNETES_SERVICE_PORT}"
VXLAN_HEADER = 50
DEVICE = "stand-in.vxlan"
CONFIG = "/etc/cni/net.d/10-stand-in.conflist"


def items(path: str) -> Any:
    headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
    request = urllib.request.Request(API.format(**os.environ) + path, headers=headers)
    trust = ssl.create_default_context(cadata=os.environ["AUTHORITY"])
    with urllib.request.urlopen(request, context=trust, timeout=3) as answer:
        return json.load(answer)["items"]


def run(command: str, text: str | None = None, check: bool = True) -> int:
    """Without `check` it is a question, and only its status counts."""
    return subprocess.run(
        command.split(), input=text, text=True, check=check, capture_output=not check
    ).returncode


def nodes() -> dict[str, Node]:
    """Each node's pod range and internal address, once it has both."""
    found = {}
    for node in items("/api/v1/nodes"):
        pods = node["spec"].get("podCIDR")
        for address in node["status"].get("addresses", []):
            if pods and address["type"] == "InternalIP":
                found[node["metadata"]["name"]] = (
                    ipaddress.IPv4Network(pods),
                    address["address"],
                )
    return found


def services() -> Served:
    """The ready endpoints behind each cluster address, protocol and port."""
    slices = items("/apis/discovery.k8s.io/v1/endpointslices")
    found = {}
    for service in items("/api/v1/services"):
        address, metadata = (
            service["spec"].get("clusterIP", "None"),
            service["metadata"],
        )
        own = [
            part
            for part in slices
            if part["metadata"]["namespace"] == metadata["namespace"]
            and part["metadata"].get("labels", {}).get("kubernetes.io/service-name")
            == metadata["name"]
        ]
        for port in service["spec"].get("ports", []) if address != "None" else []:
            found[address, port["protocol"].lower(), port["port"]] = [
                f"{endpoint['addresses'][0]}:{target['port']}"
                for part in own
                for target in part.get("ports") or []
                if target.get("name", "") == port.get("name", "")
                for endpoint in part.get("endpoints") or []
                if endpoint.get("conditions", {}).get("ready", True)
            ]
    return found


def mac(pods: ipaddress.IPv4Network) -> str:
    """It follows from the range, so nodes have nothing to tell each other."""
    return "02:00:" + pods.network_address.packed.hex(":")


def mtu(address: str) -> int:
    """Where the values give none, the real networks go by the node's interface."""
    found = subprocess.check_output(["ip", "-json", "address", "show", "to", address])
    interface = next(link for link in json.loads(found) if "mtu" in link)
    underlay = SETTINGS.get("underlay") or interface["mtu"]
    return int(SETTINGS.get("mtu") or underlay - VXLAN_HEADER)


def tunnel(own: Node, peers: list[Node]) -> None:
    pods, address = own
    # Like flannel, it drops the address of a range that the node had before.
    known = Path("/sys/class/net", DEVICE, "address")
    if known.exists() and known.read_text().strip() != mac(pods):
        run(f"ip link delete {DEVICE}")
    if run(f"ip -o link show {DEVICE}", check=False):
        kind = f"vxlan id 1 local {address} dstport {SETTINGS['port']} nolearning"
        run(f"ip link add {DEVICE} address {mac(pods)} type {kind}")
    run(f"ip link set {DEVICE} mtu {mtu(address)} up")
    run(f"ip address replace {pods[0]}/32 dev {DEVICE}")
    for pods, address in peers:
        run(f"ip neighbour replace {pods[0]} lladdr {mac(pods)} dev {DEVICE}")
        run(f"bridge fdb replace {mac(pods)} dev {DEVICE} dst {address}")
        run(f"ip route replace {pods} via {pods[0]} dev {DEVICE} onlink")


def translate(pods: ipaddress.IPv4Network, ranges: list[str], served: Served) -> None:
    # An answer must come back through the node that translated the request.
    rules = (
        ["-A STAND-IN-OUT -m conntrack --ctstate DNAT -j MASQUERADE"] if served else []
    )
    rules += [f"-A STAND-IN-OUT -d {address} -j RETURN" for address in ranges]
    rules += [f"-A STAND-IN-OUT -s {pods} -j MASQUERADE"]
    for (address, protocol, port), endpoints in served.items():
        for index, endpoint in enumerate(endpoints):
            share = f"-m statistic --mode random --probability {1 / (len(endpoints) - index)}"
            rules += [
                f"-A STAND-IN-SERVICES -d {address} -p {protocol} --dport {port} {share} -j DNAT --to {endpoint}"
            ]
    chains = [":STAND-IN-OUT - [0:0]", ":STAND-IN-SERVICES - [0:0]"]
    run(
        "iptables-restore -w --noflush",
        "\n".join(["*nat", *chains, *rules, "COMMIT", ""]),
    )
    for hook, chain in (
        ("POSTROUTING", "OUT"),
        ("PREROUTING", "SERVICES"),
        ("OUTPUT", "SERVICES"),
    ):
        if run(f"iptables -w -t nat -C {hook} -j STAND-IN-{chain}", check=False):
            run(f"iptables -w -t nat -A {hook} -j STAND-IN-{chain}")


def offer(pods: ipaddress.IPv4Network, address: str) -> None:
    """The kubelet calls its node Ready once this file is there."""
    ipam = {"type": "host-local", "dataDir": "/run/cni-ipam", "subnet": str(pods)}
    bridge = {
        "type": "bridge",
        "mtu": SETTINGS.get("podMtu") or mtu(address),
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": ipam,
    }
    ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    # Beside kube-proxy, Cilium serves no hostPort unless portmap is chained to it.
    plugins = [bridge, ports] if SETTINGS.get("hostPorts", True) else [bridge]
    os.makedirs(os.path.dirname(CONFIG), exist_ok=True)
    with open(CONFIG + ".new", "w") as file:
        json.dump({"cniVersion": "1.0.0", "name": "stand-in", "plugins": plugins}, file)
    os.replace(CONFIG + ".new", CONFIG)


def install_plugins(source: Path, folder: Path) -> None:
    """Calico and Cilium bring their own plug-ins, so those in their place must be brought too."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in "bridge", "host-local", "loopback", "portmap":
        if not (folder / name).exists():
            shutil.copy(source / name, folder)


def realize(name: str, found: dict[str, Node], served: Served) -> None:
    own = found[name]
    # Cilium's values name no range: it goes by the nodes' own.
    ranges = (
        [SETTINGS["pods"]]
        if "pods" in SETTINGS
        else [str(pods) for pods, _ in found.values()]
    )
    if not any(own[0].subnet_of(ipaddress.IPv4Network(whole)) for whole in ranges):
        raise ValueError(
            f"this node's pods are in {own[0]}, but the values say {ranges}"
        )
    tunnel(own, [peer for peer in found.values() if peer != own])
    translate(own[0], ranges, served)
    offer(*own)


def main() -> None:
    health = socket.socket()
    if SETTINGS.get("health"):
        # flannel listens on every address, and ends if the port is taken on any.
        health.bind(("", int(SETTINGS["health"])))
        health.listen()
    if SETTINGS.get("plugins"):
        for bridge in Path("/var/lib/rancher").glob("*/data/*/bin/bridge"):
            install_plugins(bridge.parent, Path("/opt/cni/bin"))
    realized = None
    while True:
        try:
            wanted = nodes(), services() if SETTINGS.get("services") else {}
            if wanted != realized and os.environ["NODE"] in wanted[0]:
                realize(os.environ["NODE"], *wanted)
                realized = wanted
        except (OSError, subprocess.CalledProcessError) as error:
            print(error)
        time.sleep(1)


if __name__ == "__main__":
    main()
