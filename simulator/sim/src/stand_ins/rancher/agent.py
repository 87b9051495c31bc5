"""`agent`, and the same part of a server: containerd, the kubelet, kube-proxy and the network."""

import json
import secrets
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from . import kube, overlay, pki, processes, programs, runtime, static_pods
from .balancer import Balancer
from .config import Config
from .credentials import kubeconfig
from .kube import Api, Nodes
from .kubelet import settings as kubelet_settings
from .processes import until
from .product import (
    AGENT,
    API_PORT,
    BIN,
    K3S,
    NAME,
    SUPERVISOR_PORT,
    Refusal,
    log,
    write,
)
from .tokens import Supervisor
from .web import Status

PASSWORD = Path("/etc/rancher/node/password")
AUTHORITY = AGENT / "server-ca.crt"
CLIENTS = ["kubelet", "kube-proxy", f"{NAME}-controller"]


def run(config: Config) -> None:
    url, token = urlsplit(config.text("server")), config.secret("token")
    if not token:
        raise Refusal("--token is required")
    if url.scheme != "https" or not url.hostname:
        raise Refusal("--server is required, and only https:// URLs are supported")
    programs.install(programs.NODE)
    balancer = Balancer(url.hostname)
    supervisor = api = balancer.listen(6444, SUPERVISOR_PORT, url.port or 443)
    if not K3S:
        api = balancer.listen(6443, API_PORT, API_PORT)
    Node(config, supervisor, token, api, balancer).start(threading.Event())
    log(f"{NAME} agent is up and running")
    processes.notify_ready()
    threading.Event().wait()


def own_password() -> str:
    if not PASSWORD.exists():
        write(PASSWORD, secrets.token_hex(16) + "\n")
    return PASSWORD.read_text().strip()


def resolvers() -> str:
    """Pods cannot reach a stub on the machine's loopback."""
    resolved = Path("/run/systemd/resolve/resolv.conf")
    return str(resolved) if resolved.exists() else "/etc/resolv.conf"


class Node:
    def __init__(
        self,
        config: Config,
        url: str,
        token: str,
        api: str,
        balancer: Balancer | None = None,
    ) -> None:
        self.config, self.url, self.token = config, url, token
        self.api_url, self.balancer, self.name = api, balancer, config.name()

    def start(self, has_runtime: threading.Event) -> None:
        shared = until(
            "Waiting to retrieve agent configuration; server is not ready",
            self.enrol,
            0.5,
        )
        runtime.start(self.config, *overlay.folders(shared))
        has_runtime.set()
        api, kubelet = self.client(f"{NAME}-controller"), self.client("kubelet")
        if not K3S:
            self.start_kubelet(shared)
        until(
            "Waiting for the API server",
            lambda: api.call("GET", "/api/v1/nodes?limit=1"),
            0.5,
        )
        if K3S:
            self.start_kubelet(shared)
        if balancer := self.balancer:
            processes.repeat(
                "Failed to list the servers", lambda: balancer.update(api.servers()), 2
            )
        nodes = Nodes(api)
        until("Waiting for the Node", lambda: self.label(nodes, kubelet))
        if not shared["disable-kube-proxy"]:
            self.start_proxy(shared)
        self.start_network(shared, nodes, kubelet)

    def client(self, name: str) -> Api:
        return Api(self.api_url, AUTHORITY, AGENT / f"client-{name}.crt")

    def enrol(self) -> dict[str, Any]:
        """Every start gets new certificates."""
        supervisor = Supervisor(self.url, self.token, "node")
        shared = dict(supervisor.get("config"))
        write(AUTHORITY, supervisor.authority)
        write(AGENT / "client-ca.crt", supervisor.get("client-ca.crt"))
        addresses = [self.config.address(), *self.config.split("node-external-ip")]
        headers = {
            f"{NAME}-Node-Name": self.name,
            f"{NAME}-Node-Password": own_password(),
            f"{NAME}-Node-IP": ",".join(addresses),
        }
        try:
            for name in ["serving-kubelet", *(f"client-{it}" for it in CLIENTS)]:
                pki.store(
                    AGENT / f"{name}.crt", *supervisor.get(f"{name}.crt", headers)
                )
        except Status as error:
            if error.code != 403:
                raise
            raise Refusal(
                f"Node password rejected, duplicate hostname or contents of '{PASSWORD}' may not match"
            ) from None
        for name in CLIENTS:
            text = kubeconfig(self.api_url, AUTHORITY, AGENT / f"client-{name}.crt")
            write(AGENT / f"{name.replace('-', '')}.kubeconfig", text)
        return shared

    def start_kubelet(self, shared: dict[str, Any]) -> None:
        config = self.config
        static_pods.MANIFESTS.mkdir(exist_ok=True)
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": str(AGENT / "client-ca.crt")}},
            "cgroupDriver": "systemd",
            "clusterDNS": [shared["cluster-dns"]],
            "clusterDomain": shared["cluster-domain"],
            "containerRuntimeEndpoint": f"unix://{runtime.SOCKET}",
            "failSwapOn": False,
            "resolvConf": config.text("resolv-conf", resolvers()),
            "staticPodPath": str(static_pods.MANIFESTS),
            "tlsCertFile": str(AGENT / "serving-kubelet.crt"),
            "tlsPrivateKeyFile": str(AGENT / "serving-kubelet.key"),
            # The disk is the host's, and the host may have the old kind of control groups.
            "evictionHard": {"memory.available": "100Mi"},
            "imageGCHighThresholdPercent": 100,
        } | ({"failCgroupV1": False} if programs.BUILT_MINOR >= 35 else {})
        text = json.dumps(kubelet_settings(config, settings))
        flags: dict[str, Any] = programs.version_flag() | {
            "kubeconfig": AGENT / "kubelet.kubeconfig",
            "hostname-override": self.name,
            "node-ip": config.address(),
            "node-labels": ",".join(config.each("node-label")),
        }
        if taints := config.each("node-taint"):
            flags["register-with-taints"] = ",".join(taints)
        if config.text("cloud-provider-name") or not shared["disable-cloud-controller"]:
            flags["cloud-provider"] = config.text("cloud-provider-name", "external")
        arguments = config.arguments("kubelet-arg", flags)
        command = [
            str(BIN / "kubelet"),
            f"--config={write(AGENT / 'etc/kubelet.json', text)}",
            *(it for it in arguments if not it.startswith("--config=")),
        ]
        processes.keep(command, None if K3S else AGENT / "logs/kubelet.log")

    def label(self, nodes: Nodes, kubelet: Api) -> None:
        """Labels are set again at every start, and taints are not."""
        if self.name not in nodes.by_name:
            raise Refusal(f"{self.name} has not registered")
        labels = dict(
            label.partition("=")[::2] for label in self.config.each("node-label")
        )
        kubelet.patch_node(self.name, {"metadata": {"labels": labels}})

    def start_proxy(self, shared: dict[str, Any]) -> None:
        flags = {
            "kubeconfig": AGENT / "kubeproxy.kubeconfig",
            "hostname-override": self.name,
            "cluster-cidr": shared["cluster-cidr"],
            "proxy-mode": "iptables",
            "healthz-bind-address": "127.0.0.1",
            "conntrack-max-per-core": 0,
            "conntrack-tcp-timeout-established": "0s",
            "conntrack-tcp-timeout-close-wait": "0s",
        }
        processes.keep(
            [str(BIN / "kube-proxy"), *self.config.arguments("kube-proxy-arg", flags)]
        )

    def start_network(self, shared: dict[str, Any], nodes: Nodes, kubelet: Api) -> None:
        """k3s is not ready before its flannel and its network policies are. rke2 does not wait."""

        def check_initialized() -> None:
            node = nodes.by_name.get(self.name)
            if not node or kube.is_uninitialized(node):
                raise Refusal(f"the taint {kube.UNINITIALIZED} is still there")

        if shared["canal"]:
            processes.background(overlay.Overlay, self.config, shared, nodes, kubelet)
        elif overlay.is_built_in(shared):
            overlay.Overlay(self.config, shared, nodes, kubelet)
        if not shared["disable-network-policy"]:
            until("Network policy controller waiting", check_initialized)
