# mypy: disable-error-code="import-not-found"
"""Swift: its proxy, and its account, container and object servers, in one process.

Each object has three replicas. No replicator and no updater runs, so a replica or a listing that
has missed a write stays behind.
"""

import logging
import os
import socket
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import eventlet
import eventlet.wsgi
from paste.deploy import loadapp
from swift.common import utils, wsgi
from swift.common.http_protocol import SwiftHttpProtocol
from swift.common.ring import RingBuilder

from . import parts, serving

CONFIGURATION = os.path.abspath("etc/swift.conf")
DISKS = "first", "second", "third"


def log_to_stderr(*arguments: Any) -> None:
    """Swift calls this for each of its loggers, which is the last argument but one."""
    logger = arguments[-2]
    if not any(type(it) is logging.StreamHandler for it in logger.handlers):
        logger.addHandler(logging.StreamHandler())


def listen(port: int = 0) -> Any:
    listener = eventlet.listen(("127.0.0.1", port), backlog=serving.BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_ring(name: str, port: int, disks: Iterable[str]) -> None:
    """One replica on each disk."""
    devices = [{"device": disk, "ip": "127.0.0.1", "port": port} for disk in disks]
    builder = RingBuilder(part_power=2, replicas=len(devices), min_part_hours=0)
    for zone, device in enumerate(devices):
        builder.add_dev({**device, "region": 1, "zone": zone, "weight": 1})
    builder.rebalance(seed=1)
    builder.get_ring().save(f"etc/{name}.ring.gz")


def failing(
    app: WSGIApplication, setting: str, hits: Callable[[list[str]], bool]
) -> WSGIApplication:
    """While the setting is on, a storage server fails the requests whose paths it hits."""

    def call(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if hits(environ["PATH_INFO"].split("/")[1:]) and serving.setting(setting):
            start("503 Service Unavailable", [("Content-Length", "0")])
            return []
        return app(environ, start)

    return call


def serve(listener: Any, app: WSGIApplication) -> None:
    eventlet.wsgi.server(listener, app, protocol=SwiftHttpProtocol, log_output=False)


def storage_server(name: str, disks: Iterable[str]) -> tuple[Any, WSGIApplication]:
    listener = listen()
    make_ring(name, listener.getsockname()[1], disks)
    return listener, loadapp(f"config:{CONFIGURATION}#{name}")


utils.monkey_patch()
utils.set_swift_dir("etc")
for disk in DISKS:
    Path("disks", disk).mkdir(parents=True)
eventlet.spawn(serve, *storage_server("account", DISKS[:1]))
# A path is a disk, a partition, an account, a container, and then an object's name.
port, containers = storage_server("container", DISKS[:1])
eventlet.spawn(serve, port, failing(containers, "listings_lag", lambda it: len(it) > 4))
port, objects = storage_server("object", DISKS)
eventlet.spawn(serve, port, failing(objects, "disk_down", lambda it: it[0] == DISKS[0]))
public, proxy = listen(int(os.environ["SWIFT_PORT"])), wsgi.loadapp(CONFIGURATION)
parts.announce("object-store")
serve(public, proxy)
