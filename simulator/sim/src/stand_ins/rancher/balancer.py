"""An agent's own balancer: to the servers themselves once it knows them, else to `server`."""

import contextlib
import json
import random
import socket

from . import processes
from .product import AGENT, NAME, log, write

KNOWN = AGENT / f"etc/{NAME}-agent-load-balancer.json"


class Balancer:
    def __init__(self, fallback: str) -> None:
        self.fallback = fallback
        self.servers: list[str] = (
            json.loads(KNOWN.read_text()) if KNOWN.exists() else []
        )
        self.open: dict[socket.socket, str] = {}

    def listen(self, own_port: int, port: int, fallback_port: int) -> str:
        listener = socket.create_server(("127.0.0.1", own_port))

        def accept() -> None:
            while True:
                processes.background(
                    self.relay, listener.accept()[0], port, fallback_port
                )

        processes.background(accept)
        return f"https://127.0.0.1:{own_port}"

    def update(self, servers: list[str]) -> None:
        if not servers or servers == self.servers:
            return
        log(f"Updated load balancer server addresses -> {servers}")
        gone, self.servers = set(self.servers) - set(servers), servers
        write(KNOWN, json.dumps(servers))
        for connection, host in self.open.copy().items():
            if host in gone:
                hang_up(connection)

    def relay(self, client: socket.socket, port: int, fallback_port: int) -> None:
        targets = [
            (host, port) for host in random.sample(self.servers, len(self.servers))
        ]
        with client:
            for target in [*targets, (self.fallback, fallback_port)]:
                with (
                    contextlib.suppress(OSError),
                    socket.create_connection(target, 2) as server,
                ):
                    server.settimeout(None)
                    self.open[server] = target[0]
                    processes.background(pour, client, server)
                    pour(server, client)
                    del self.open[server]
                    return


def pour(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    hang_up(sink)


def hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
