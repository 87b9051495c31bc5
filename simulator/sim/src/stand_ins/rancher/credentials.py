"""What a server makes at each start unless it has it: certificates, keys and passwords."""

import base64
import json
import secrets
import shutil
import time
from pathlib import Path

from . import pki, tokens
from .config import Config, nth_address
from .pki import CLIENT, SERVING, Leaf
from .product import (
    AGENT,
    API_PORT,
    CRED,
    DATA,
    ETC,
    K3S,
    NAME,
    SERVER,
    TLS,
    log,
    write,
)

AUTHORITIES = {
    "server-ca": f"{NAME}-server",
    "client-ca": f"{NAME}-client",
    "request-header-ca": f"{NAME}-request-header",
    "etcd/server-ca": "etcd-server",
    "etcd/peer-ca": "etcd-peer",
}
SERVER_CA, CLIENT_CA = TLS / "server-ca.crt", TLS / "client-ca.crt"
PASSWORDS, ENCRYPTION = CRED / "passwd", CRED / "encryption-config.json"
# k3s has its supervisor in front of the API server, on the same port.
API_HOST = "127.0.0.6" if K3S else "127.0.0.1"
LOCAL_API = f"https://{API_HOST}:{API_PORT}"


def leaves(config: Config) -> dict[str, Leaf]:
    critical, masters = config.critical(), "system:masters"
    hosts = [
        *config.split("tls-san"),
        *config.split("node-external-ip"),
        *("127.0.0.1", "::1", "localhost", API_HOST),
        *(config.name(), config.address(), config.advertised()),
        nth_address(critical["service-cidr"], 1),
    ]
    service = "kubernetes.default.svc"
    names = ["kubernetes", "kubernetes.default", service]
    names.append(f"{service}.{critical['cluster-domain']}")
    etcd, peers = TLS / "etcd/server-ca.crt", TLS / "etcd/peer-ca.crt"
    return {
        "client-admin": Leaf(CLIENT_CA, "system:admin", masters),
        "client-kube-apiserver": Leaf(CLIENT_CA, "system:apiserver", masters),
        "client-controller": Leaf(CLIENT_CA, "system:kube-controller-manager"),
        "client-scheduler": Leaf(CLIENT_CA, "system:kube-scheduler"),
        "client-auth-proxy": Leaf(TLS / "request-header-ca.crt", "system:auth-proxy"),
        "serving-kube-apiserver": Leaf(
            SERVER_CA, "kube-apiserver", "", [SERVING], names + hosts
        ),
        "etcd/client": Leaf(etcd, "etcd-client"),
        "etcd/server-client": Leaf(etcd, "etcd-server", "", [SERVING, CLIENT], hosts),
        "etcd/peer-server-client": Leaf(
            peers, "etcd-peer", "", [SERVING, CLIENT], hosts
        ),
    }


def ensure(config: Config) -> None:
    for name, prefix in AUTHORITIES.items():
        pki.ensure_authority(TLS / f"{name}.crt", prefix)
    for authority in SERVER_CA, CLIENT_CA:
        first = tokens.certificates_in(authority.read_text())[0]
        write(authority.with_suffix(".nochain.crt"), first, 0o644)
    for name, leaf in leaves(config).items():
        leaf.ensure(TLS / f"{name}.crt")
    if not (TLS / "service.key").exists():
        write(TLS / "service.key", pki.new_service_key())
    if config.critical()["secrets-encryption"] and not ENCRYPTION.exists():
        write(ENCRYPTION, encryption())
    ensure_passwords(config)
    for name in "admin", "controller", "scheduler":
        text = kubeconfig(LOCAL_API, SERVER_CA, TLS / f"client-{name}.crt")
        write(CRED / f"{name}.kubeconfig", text)


def publish(config: Config) -> None:
    """The files that the operator takes from a server."""
    for name, user in (
        ("token", "server"),
        ("node-token", "server"),
        ("agent-token", "node"),
    ):
        token = tokens.secure(SERVER_CA.read_text(), user, passwords()[user])
        write(SERVER / name, token + "\n")
    url, mode = (
        f"https://127.0.0.1:{API_PORT}",
        config.text("write-kubeconfig-mode", "600"),
    )
    text = kubeconfig(url, SERVER_CA, TLS / "client-admin.crt")
    write(ETC / f"{NAME}.yaml", text).chmod(int(mode, 8) & 0o777)


def encryption() -> str:
    key = {"name": "aescbckey", "secret": encoded(secrets.token_bytes(32))}
    providers = [{"aescbc": {"keys": [key]}}, {"identity": {}}]
    return json.dumps(
        {
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": [{"resources": ["secrets"], "providers": providers}],
        }
    )


def passwords() -> dict[str, str]:
    lines = PASSWORDS.read_text().splitlines() if PASSWORDS.exists() else []
    return {
        user: password for password, user, *_ in (line.rsplit(",", 3) for line in lines)
    }


def ensure_passwords(config: Config) -> None:
    token, agent_token = config.secret("token"), config.secret("agent-token")
    server = tokens.parse(token)[1] if token else passwords().get("server")
    server = server or secrets.token_hex(16)
    node = tokens.parse(agent_token)[1] if agent_token else server
    write(
        PASSWORDS,
        f"{node},node,node,{NAME}:agent\n{server},server,server,{NAME}:server\n",
    )


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def kubeconfig(url: str, authority: Path, client: Path) -> str:
    cluster = {
        "server": url,
        "certificate-authority-data": encoded(authority.read_bytes()),
    }
    user = {
        "client-certificate-data": encoded(client.read_bytes()),
        "client-key-data": encoded(client.with_suffix(".key").read_bytes()),
    }
    context = {"cluster": "default", "user": "default"}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "default", "cluster": cluster}],
            "users": [{"name": "default", "user": user}],
            "contexts": [{"name": "default", "context": context}],
            "current-context": "default",
        },
        indent=2,
    )


def back_up() -> None:
    shutil.copytree(TLS, SERVER / f"tls-{int(time.time())}", dirs_exist_ok=True)


def rotate() -> None:
    """Removes the certificates, so that the next start makes new ones."""
    if TLS.exists():
        back_up()
    for path in [*TLS.rglob("*.crt"), *AGENT.glob("*.crt")]:
        if "-ca." not in path.name:
            path.unlink()
            path.with_suffix(".key").unlink(missing_ok=True)
    if not K3S:
        write(DATA / "force-restart", "")
    log(
        f"Successfully backed up certificates, please restart {NAME} to rotate certificates"
    )
