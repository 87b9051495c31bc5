"""The supervisor, which lets servers and agents in."""

import base64
import hashlib
import json
import socketserver
import threading
from email.message import Message
from http.server import BaseHTTPRequestHandler
from string import Template
from typing import Any

from . import bootstrap, credentials, processes
from .agent import own_password
from .config import Config
from .credentials import CLIENT_CA, SERVER_CA
from .etcd import Client
from .kube import Api
from .pki import SERVING, Leaf
from .product import (
    API_PORT,
    NAME,
    RUN,
    SUPERVISOR_PORT,
    TLS,
    Refusal,
    log,
    resource,
    write,
)
from .web import Status

FOLDER = RUN / "supervisor"
SECRETS = "/api/v1/namespaces/kube-system/secrets"


def password_secret(node: str) -> str:
    return f"{node}.node-password.{NAME}"


def verify_password(api: Api, node: str, password: str) -> None:
    """The first machine to use a name keeps it until its Node is deleted."""
    data = {"hash": credentials.encoded(hashlib.sha256(password.encode()).digest())}
    known = api.call("GET", f"{SECRETS}/{password_secret(node)}")
    if known is None:
        secret = {"metadata": {"name": password_secret(node)}, "data": data}
        api.call("POST", SECRETS, secret | {"immutable": True})
    elif known["data"] != data:
        raise Status(
            403, f"unable to verify password for node {node}: hash does not match"
        )


class Routes:
    def __init__(self, config: Config, store: Client | None, api: Api) -> None:
        """`store` is absent where the datastore is not etcd."""
        self.config, self.store, self.api = config, store, api
        self.api_is_ready = threading.Event()

    def answer(self, path: str, headers: Message) -> str:
        if path == "/ping":
            return "pong"
        if path == "/cacerts":
            return SERVER_CA.read_text()
        name = path.removeprefix(f"/v1-{NAME}/")
        if name in ("server-bootstrap", "/db/info"):
            self.admit(headers, ["server"])
            return json.dumps(self.for_server(name))
        if name == path:
            raise Status(404, "page not found")
        self.admit(headers, ["server", "node"])
        return json.dumps(self.for_agent(name, headers))

    def admit(self, headers: Message, users: list[str]) -> None:
        logins = {
            "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode(): user
            for user, password in credentials.passwords().items()
        }
        user = logins.get(headers["Authorization"] or "")
        if user not in users:
            raise Status(403 if user else 401, "not authorized")

    def for_server(self, name: str) -> Any:
        if not self.store:
            raise Status(400, "etcd disabled")
        return self.store.members() if name == "/db/info" else bootstrap.on_disk()

    def for_agent(self, name: str, headers: Message) -> Any:
        if name == "config":
            return self.config.shared()
        if name == "client-ca.crt":
            return CLIENT_CA.read_text()
        if name == "client-kube-proxy.crt":
            return Leaf(CLIENT_CA, "system:kube-proxy").issue()
        if name == f"client-{NAME}-controller.crt":
            return Leaf(CLIENT_CA, f"system:{NAME}-controller").issue()
        if name == "client-kubelet.crt":
            return Leaf(
                CLIENT_CA, f"system:node:{self.node(headers)}", "system:nodes"
            ).issue()
        if name == "serving-kubelet.crt":
            node, addresses = (
                self.node(headers),
                headers[f"{NAME}-Node-IP"] or "127.0.0.1",
            )
            hosts = [node, "localhost", "127.0.0.1", *addresses.split(",")]
            return Leaf(SERVER_CA, node, "", [SERVING], hosts).issue()
        if name == "readyz":
            self.need_api()
            return "ok"
        raise Status(404, "page not found")

    def need_api(self) -> None:
        if not self.api_is_ready.is_set():
            raise Status(503, "runtime core not ready")

    def node(self, headers: Message) -> str:
        node, password = headers[f"{NAME}-Node-Name"], headers[f"{NAME}-Node-Password"]
        if not node or not password:
            raise Status(400, "node name or password not set")
        # This server's own kubelet must start before there is an API to ask.
        if node != self.config.name() or password != own_password():
            self.need_api()
            verify_password(self.api, node, password)
        return str(node)


def serve(routes: Routes) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            try:
                code, text = 200, routes.answer(self.path, self.headers)
            except Refusal as error:
                code, text = getattr(error, "code", 500), str(error)
                if code == 403:
                    log(text, "error")
            self.send_response(code)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    for name, leaf in (
        ("serving", "serving-kube-apiserver"),
        ("proxy", "client-auth-proxy"),
    ):
        parts = [(TLS / f"{leaf}.{end}").read_text() for end in ("key", "crt")]
        write(FOLDER / f"{name}.pem", "".join(parts))
    (FOLDER / "socket").unlink(missing_ok=True)
    socketserver.ThreadingUnixStreamServer.request_queue_size = 128
    listener = socketserver.ThreadingUnixStreamServer(str(FOLDER / "socket"), Handler)
    processes.background(listener.serve_forever)
    settings = {
        "NAME": NAME,
        "PORT": SUPERVISOR_PORT,
        "API_HOST": credentials.API_HOST,
        "API_PORT": API_PORT,
        "FOLDER": FOLDER,
        "TLS": TLS,
    }
    text = Template(resource("front.cfg")).substitute(settings)
    processes.keep(
        ["haproxy", "-q", "-db", "-f", str(write(FOLDER / "front.cfg", text))]
    )
