"""k3s's flannel and rke2's Canal, as the VXLAN of the stand-in pod network."""

import ipaddress
import re
import subprocess
from pathlib import Path
from typing import Any

import network
import yaml

from . import processes
from .config import Config, address_of, interfaces
from .kube import Api, Nodes
from .product import AGENT, BIN, K3S, MINOR, PATCH, SERVER, Refusal

ENDPOINT = "flannel.alpha.coreos.com/public-ip"
CONFIG_MAPS, CANAL = "/api/v1/namespaces/kube-system/configmaps", "rke2-canal-config"


def is_built_in(shared: dict[str, Any]) -> bool:
    return bool(shared["canal"] or shared["flannel-backend"] != "none")


def folders(shared: dict[str, Any]) -> tuple[Path, Path]:
    """Where containerd looks for CNI plug-ins, and for their configuration."""
    if K3S and is_built_in(shared):
        return BIN, AGENT / "etc/cni/net.d"
    return Path("/opt/cni/bin"), Path("/etc/cni/net.d")


def canal_values() -> Any:
    for path in sorted((SERVER / "manifests").rglob("*")):
        if path.suffix in (".yaml", ".yml", ".json"):
            for document in filter(None, yaml.safe_load_all(path.read_text())):
                metadata = document.get("metadata", {})
                found = (
                    document.get("kind"),
                    metadata.get("namespace"),
                    metadata.get("name"),
                )
                if found == ("HelmChartConfig", "kube-system", "rke2-canal"):
                    return yaml.safe_load(document["spec"].get("valuesContent", ""))
    return None


def interface_pattern(flannel: Any) -> str:
    """Charts had no regexIface before August 2023."""
    for argument in flannel.get("args", []):
        if argument.startswith("--iface-regex="):
            return str(argument.partition("=")[2])
    has_value = PATCH >= {24: 17, 25: 13, 26: 8, 27: 5}.get(MINOR, 0)
    return str(flannel.get("regexIface", "")) if has_value else ""


def publish_canal_values(api: Api) -> None:
    values = canal_values() or {}
    if values or not api.call("GET", f"{CONFIG_MAPS}/{CANAL}"):
        data = {
            "canal_iface": values.get("flannel", {}).get("iface", ""),
            "canal_iface_regex": interface_pattern(values.get("flannel", {})),
            "veth_mtu": str(values.get("calico", {}).get("vethuMTU", 1450)),
        }
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CANAL}}
        api.apply(CONFIG_MAPS, body | {"data": data})


def matching(pattern: str) -> str:
    """Addresses are tried before interfaces' names."""
    pairs = [(name, address) for name, own in interfaces().items() for address in own]
    found = [address for _, address in pairs if re.search(pattern, address)]
    found += [address for name, address in pairs if re.search(pattern, name)]
    if not found:
        raise Refusal(f"could not match pattern {pattern} to any of the interfaces")
    return found[0]


class Overlay:
    def __init__(
        self, config: Config, shared: dict[str, Any], nodes: Nodes, kubelet: Api
    ) -> None:
        """Returns once this node has its network. The node's own address plays no part in it."""
        self.name, self.nodes, self.kubelet = config.name(), nodes, kubelet
        self.realized: dict[str, network.Node] = {}
        plugins, networks = folders(shared)
        network.DEVICE = "flannel.1"
        network.CONFIG = str(networks / f"10-{'flannel' if K3S else 'canal'}.conflist")
        network.SETTINGS.update(port=8472, pods=shared["cluster-cidr"])
        if K3S:
            self.address = address_of(config.text("flannel-iface"))
        else:
            self.address = processes.until(
                "Waiting for Canal's values", self.read_canal_values, 0.5
            )
            network.install_plugins(BIN, plugins)
        processes.until("Waiting for the pod network", self.sync)
        processes.repeat("Failed to update the pod network", self.sync, 0.3)

    def read_canal_values(self) -> str:
        found = self.nodes.api.call("GET", f"{CONFIG_MAPS}/{CANAL}")
        if not found:
            raise Refusal("no server has given them yet")
        data = found["data"]
        network.SETTINGS["podMtu"] = int(data["veth_mtu"])
        if data["canal_iface_regex"] and not data["canal_iface"]:
            return matching(data["canal_iface_regex"])
        return address_of(data["canal_iface"])

    def sync(self) -> None:
        found = {}
        for name, node in self.nodes.by_name.items():
            pods = node["spec"].get("podCIDR")
            address = node["metadata"].get("annotations", {}).get(ENDPOINT)
            if name == self.name and address != self.address:
                address = self.address
                self.kubelet.patch_node(
                    name, {"metadata": {"annotations": {ENDPOINT: address}}}
                )
            if pods and address:
                found[name] = ipaddress.IPv4Network(pods), address
        if self.name not in found:
            raise Refusal(f"node {self.name} has no podCIDR yet")
        if found != self.realized:
            try:
                network.realize(self.name, found, {})
            except (ValueError, subprocess.CalledProcessError) as error:
                raise Refusal(str(error)) from None
            self.realized = found
