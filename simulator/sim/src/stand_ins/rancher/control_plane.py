"""The API server, the controller manager and the scheduler."""

from typing import Any

from . import processes, programs, static_pods
from .config import Config
from .credentials import API_HOST, CLIENT_CA, ENCRYPTION, SERVER_CA
from .kube import Api
from .product import API_PORT, BIN, CRED, K3S, NAME, TLS

RBAC = "rbac.authorization.k8s.io"
SERVICE_KEY = TLS / "service.key"


def start(config: Config, name: str, flags: dict[str, Any]) -> str:
    """Returns the mark of rke2's pod."""
    command = [
        str(BIN / name),
        *config.arguments(f"{name}-arg", flags | {"profiling": False}),
    ]
    if not K3S:
        return static_pods.start(command)
    processes.keep(command)
    return ""


def start_api(config: Config, etcd_url: str) -> str:
    critical = config.critical()
    issuer = f"https://kubernetes.default.svc.{critical['cluster-domain']}"
    flags = programs.version_flag() | {
        "advertise-address": config.advertised(),
        "bind-address": API_HOST if K3S else "0.0.0.0",
        "secure-port": API_PORT,
        "permit-port-sharing": K3S,
        "permit-address-sharing": K3S,
        "allow-privileged": True,
        "anonymous-auth": False,
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "service-cluster-ip-range": critical["service-cidr"],
        "service-node-port-range": config.text(
            "service-node-port-range", "30000-32767"
        ),
        "service-account-issuer": issuer,
        "api-audiences": f"{issuer},{NAME}",
        "service-account-key-file": SERVICE_KEY,
        "service-account-signing-key-file": SERVICE_KEY,
        "client-ca-file": CLIENT_CA,
        "tls-cert-file": TLS / "serving-kube-apiserver.crt",
        "tls-private-key-file": TLS / "serving-kube-apiserver.key",
        "kubelet-certificate-authority": SERVER_CA,
        "kubelet-client-certificate": TLS / "client-kube-apiserver.crt",
        "kubelet-client-key": TLS / "client-kube-apiserver.key",
        "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
        "requestheader-client-ca-file": TLS / "request-header-ca.crt",
        "requestheader-allowed-names": "system:auth-proxy",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "requestheader-extra-headers-prefix": "X-Remote-Extra-",
        "proxy-client-cert-file": TLS / "client-auth-proxy.crt",
        "proxy-client-key-file": TLS / "client-auth-proxy.key",
        "etcd-servers": etcd_url,
    }
    if etcd_url.startswith("https:"):
        flags["etcd-cafile"] = TLS / "etcd/server-ca.crt"
        flags["etcd-certfile"] = TLS / "etcd/client.crt"
        flags["etcd-keyfile"] = TLS / "etcd/client.key"
    if critical["secrets-encryption"]:
        flags["encryption-provider-config"] = ENCRYPTION
    return start(config, "kube-apiserver", flags)


def client_flags(name: str) -> dict[str, Any]:
    kinds = "kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig"
    return dict.fromkeys(kinds, CRED / f"{name}.kubeconfig") | {
        "bind-address": "127.0.0.1"
    }


def start_controllers(config: Config) -> None:
    flags = client_flags("controller") | {
        "allocate-node-cidrs": True,
        "cluster-cidr": config.critical()["cluster-cidr"],
        "service-cluster-ip-range": config.critical()["service-cidr"],
        "root-ca-file": SERVER_CA,
        "service-account-private-key-file": SERVICE_KEY,
        "use-service-account-credentials": True,
        "flex-volume-plugin-dir": "/tmp/flex",
        "kube-api-qps": 200,
        "kube-api-burst": 300,
    }
    for signer, authority in (
        ("kube-apiserver-client", CLIENT_CA),
        ("kubelet-client", CLIENT_CA),
        ("kubelet-serving", SERVER_CA),
        ("legacy-unknown", SERVER_CA),
    ):
        flags[f"cluster-signing-{signer}-cert-file"] = authority.with_suffix(
            ".nochain.crt"
        )
        flags[f"cluster-signing-{signer}-key-file"] = authority.with_suffix(".key")
    start(config, "kube-controller-manager", flags)
    start(config, "kube-scheduler", client_flags("scheduler"))


def grant(api: Api) -> None:
    """What agents' own controllers may do."""
    name = f"system:{NAME}-controller"
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    rule = {
        "apiGroups": ["", "discovery.k8s.io"],
        "resources": ["nodes", "endpointslices", "configmaps"],
        "verbs": ["get", "list", "watch"],
    }
    api.apply(
        f"/apis/{RBAC}/v1/clusterroles",
        common | {"kind": "ClusterRole", "rules": [rule]},
    )
    binding = {
        "kind": "ClusterRoleBinding",
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": name}],
    }
    api.apply(f"/apis/{RBAC}/v1/clusterrolebindings", common | binding)
