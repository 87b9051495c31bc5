"""Serves an API under its own path, as a deployment's web server does."""

import json
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from oslo_config import cfg

from . import CLOUD, parts

SETTINGS = Path("settings.json")
BACKLOG = 256
# Only the gate sends this.
SCHEME = "HTTP_X_FORWARDED_PROTO"


def setting(name: str) -> int | None:
    """One of the settings that the command may change at any time."""
    try:
        value = json.loads(SETTINGS.read_text()).get(name)
    except (FileNotFoundError, json.JSONDecodeError):
        return None
    return None if value is None else int(value)


def override(option: str, group: str | None, value: Any) -> None:
    """Sets a service's option, or with None puts it back."""
    if value is None:
        cfg.CONF.clear_override(option, group)
    else:
        cfg.CONF.set_override(option, value, group)


def paged(app: WSGIApplication, option: str, group: str | None) -> WSGIApplication:
    """Keeps the service's option for its largest page at the setting."""
    in_force = None

    def call(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        nonlocal in_force
        size = setting("page_size")
        if size != in_force:
            override(option, group, size)
            in_force = size
        return app(environ, start)

    return call


def mounted(app: WSGIApplication) -> WSGIApplication:
    """Tells the service the URL that its client used, from which it makes its links."""

    def call(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        _, api, *rest = environ["PATH_INFO"].split("/")
        environ["SCRIPT_NAME"] = f"/{api}"
        environ["PATH_INFO"] = "/" + "/".join(rest)
        environ["wsgi.url_scheme"] = environ.get(SCHEME, "http")
        return app(environ, start)

    return call


def address(api: str) -> tuple[str, int]:
    return "127.0.0.1", CLOUD["apis"][api]["port"]


def with_eventlet(api: str, app: WSGIApplication) -> None:
    import eventlet.wsgi

    listener = eventlet.listen(address(api), backlog=BACKLOG)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    parts.announce(api)
    eventlet.wsgi.server(listener, mounted(app), debug=False)


def with_threads(api: str, app: WSGIApplication) -> None:
    import cheroot.wsgi

    # Closing an idle connection could cross with another service's next request on it.
    server = cheroot.wsgi.Server(
        address(api), mounted(app), request_queue_size=BACKLOG, timeout=86400
    )
    server.keep_alive_conn_limit = None
    server.prepare()
    parts.announce(api)
    server.serve()
