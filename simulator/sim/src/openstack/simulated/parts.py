"""The processes of one service, and how they wait for those of the others."""

import gc
import os
import posix
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

READY = Path("ready")
POLL = 0.05


def announce(name: str) -> None:
    READY.mkdir(exist_ok=True)
    (READY / name).touch()


def wait_for(*names: str) -> None:
    while not all((READY / name).exists() for name in names):
        time.sleep(POLL)


def stay(name: str) -> None:
    """Announces a part whose work is done by other threads."""
    announce(name)
    threading.Event().wait()


def fork(*parts: Callable[[], None]) -> None:
    """Gives each part a process, and fails when any ends.

    Most of a start is spent on imports, which the parts share this way.
    """
    # The collector would touch, and so copy, all that is shared.
    gc.freeze()
    for part in parts:
        if os.fork() == 0:
            if "eventlet.hubs" in sys.modules:
                # Or the processes would share one epoll descriptor.
                sys.modules["eventlet.hubs"].use_hub()
            part()
            sys.exit(1)
    # eventlet replaces os.wait with one that polls.
    posix.wait()
    sys.exit(1)
