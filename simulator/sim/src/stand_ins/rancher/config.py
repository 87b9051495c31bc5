"""Settings: the environment, under config.yaml and its drop-ins, under the command line."""

import ipaddress
import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any

import yaml

from . import keys
from .product import ETC, K3S, MINOR, NAME, Refusal, log

Values = dict[str, list[str]]

VARIABLES = {
    "URL": "server",
    "TOKEN": "token",
    "TOKEN_FILE": "token-file",
    "AGENT_TOKEN": "agent-token",
    "AGENT_TOKEN_FILE": "agent-token-file",
    "NODE_NAME": "node-name",
}


def text_of(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def read_files(main: Path) -> Values:
    """The last file to give a key wins, unless it writes `key+`."""
    drop_ins = sorted(main.with_name(main.name + ".d").glob("*"))
    values: Values = {}
    for path in [main, *drop_ins]:
        if not path.is_file() or path.suffix.lower() not in (".yaml", ".yml"):
            continue
        try:
            entries = (yaml.safe_load(path.read_text()) or {}).items()
        except (yaml.YAMLError, AttributeError):
            raise Refusal(f"yaml: {path} does not hold a mapping") from None
        for key, value in entries:
            name = str(key).removesuffix("+")
            kept = values.get(name, []) if name != key else []
            given = value if isinstance(value, list) else [value]
            values[name] = kept + [text_of(item) for item in given]
    return values


def read_flags(arguments: list[str]) -> Values:
    values: Values = {}
    rest = list(arguments)
    while rest:
        key, equals, value = rest.pop(0).lstrip("-").partition("=")
        if not equals:
            value = rest.pop(0) if rest and not rest[0].startswith("-") else "true"
        values.setdefault(key, []).append(value)
    return values


def interfaces() -> dict[str, list[str]]:
    """IPv4 addresses, by interface."""
    links = json.loads(subprocess.check_output(["ip", "-json", "-4", "address"]))
    return {
        link["ifname"]: [entry["local"] for entry in link["addr_info"]]
        for link in links
    }


def address_of(interface: str) -> str:
    """Without a name, that of the default route's interface."""
    if not interface:
        command = ["ip", "-json", "route", "show", "default"]
        routes = json.loads(subprocess.check_output(command))
        if not routes:
            raise Refusal("no default routes found")
        interface = routes[0]["dev"]
    addresses = interfaces().get(interface)
    if not addresses:
        raise Refusal(f"unable to find interface {interface}, or its address")
    return addresses[0]


class Config:
    def __init__(self, command: str, arguments: list[str]) -> None:
        prefix, flags = NAME.upper() + "_", read_flags(arguments)
        named = flags.pop("config", [str(ETC / "config.yaml")])[-1]
        self.values: Values = {
            key: [os.environ[prefix + variable]]
            for variable, key in VARIABLES.items()
            if prefix + variable in os.environ
        }
        main = Path(os.environ.get(prefix + "CONFIG_FILE", named))
        for key, value in read_files(main).items():
            if keys.is_known(key, command):
                self.values[key] = value
            else:
                log(f"Unknown flag --{key} found in config.yaml, skipping", "warning")
        for key, value in flags.items():
            if not keys.is_known(key, command):
                raise Refusal(f"flag provided but not defined: -{key}")
            self.values[key] = value
        for key in self.values:
            if not keys.is_imitated(key, command):
                log(f"stand-in: {key} has no effect here")
        if self.text("cloud-provider-name") and self.text("node-external-ip"):
            raise Refusal("can't set node-external-ip while using cloud provider")

    def each(self, key: str) -> list[str]:
        return [value for value in self.values.get(key, []) if value]

    def split(self, key: str) -> list[str]:
        return [part.strip() for value in self.each(key) for part in value.split(",")]

    def text(self, key: str, default: str = "") -> str:
        return (self.values.get(key) or [""])[-1] or default

    def flag(self, key: str) -> bool:
        return self.text(key).lower() in ("true", "t", "1")

    def secret(self, key: str) -> str:
        """`key-file` wins over `key`."""
        path = self.text(key + "-file")
        return Path(path).read_text().strip() if path else self.text(key)

    def name(self) -> str:
        return self.text("node-name", socket.gethostname()).lower()

    def address(self) -> str:
        given = self.split("node-ip")
        return given[0] if given else address_of(self.text("flannel-iface"))

    def advertised(self) -> str:
        given = self.split("advertise-address") + self.split("node-external-ip")
        return given[0] if given else self.address()

    def critical(self) -> dict[str, Any]:
        """What all servers must agree on."""
        services = self.text("service-cidr", "10.43.0.0/16")
        named_cloud = MINOR == 24 and bool(self.text("cloud-provider-name"))
        return {
            "cluster-cidr": self.text("cluster-cidr", "10.42.0.0/16"),
            "service-cidr": services,
            "cluster-dns": self.text("cluster-dns", nth_address(services, 10)),
            "cluster-domain": self.text("cluster-domain", "cluster.local"),
            "disable-cloud-controller": self.flag("disable-cloud-controller")
            or named_cloud,
            "disable-helm-controller": self.flag("disable-helm-controller"),
            "disable-network-policy": self.flag("disable-network-policy") or not K3S,
            "disable-servicelb": "servicelb" in self.split("disable")
            if K3S
            else not self.flag("enable-servicelb"),
            "flannel-backend": self.text("flannel-backend", "vxlan" if K3S else "none"),
            "egress-selector-mode": self.text("egress-selector-mode", "agent"),
            "embedded-registry": self.flag("embedded-registry"),
            "secrets-encryption": self.flag("secrets-encryption") or not K3S,
        }

    def shared(self) -> dict[str, Any]:
        """What agents learn from a server."""
        canal = not K3S and (self.split("cni") or ["canal"])[-1] == "canal"
        return self.critical() | {
            "disable-kube-proxy": self.flag("disable-kube-proxy"),
            "canal": canal and "rke2-canal" not in self.split("disable"),
        }

    def arguments(self, key: str, defaults: dict[str, Any]) -> list[str]:
        """A component's flags, with those of `key` laid over them."""
        flags = {name: [text_of(value)] for name, value in defaults.items()}
        given: Values = {}
        for argument in self.each(key):
            name, equals, value = argument.lstrip("-").partition("=")
            bare = name.rstrip("+-")
            kept = given.setdefault(bare, flags.get(bare, []) if bare != name else [])
            position = 0 if name.endswith("-") else len(kept)
            kept.insert(position, value if equals else "true")
        return [
            f"--{name}={value}"
            for name, values in sorted((flags | given).items())
            for value in values
        ]


def nth_address(cidr: str, index: int) -> str:
    try:
        return str(ipaddress.ip_network(cidr, strict=False)[index])
    except (ValueError, IndexError):
        raise Refusal(f"invalid service-cidr {cidr}") from None
