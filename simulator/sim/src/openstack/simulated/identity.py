"""Keystone."""

import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from keystone.wsgi.api import application

from . import serving

ONE_AT_A_TIME = threading.Lock()


def with_token_lifetime(
    environ: WSGIEnvironment, start: StartResponse
) -> Iterable[bytes]:
    """Gives the setting's lifetime to tokens that leave through the gate.

    The services' own keep Keystone's default: with under two minutes they would sign in again
    for every call.
    """
    is_public = serving.SCHEME in environ
    with ONE_AT_A_TIME:
        lifetime = serving.setting("token_lifetime") if is_public else None
        serving.override("expiration", "token", lifetime)
        return list(application(environ, start))


serving.with_threads("identity", with_token_lifetime)
