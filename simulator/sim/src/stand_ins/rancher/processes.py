"""Threads, and children that end with this program."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .product import BIN, Conflict, Refusal, fatal, log

T = TypeVar("T")

NOTIFY_SOCKET = os.environ.pop("NOTIFY_SOCKET", "")
CHILDREN: list["subprocess.Popen[bytes]"] = []
STOPPING = threading.Event()


def background(work: Callable[..., object], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def end_with(error: BaseException | None) -> None:
    if not isinstance(error, Refusal | Conflict | OSError):
        traceback.print_exception(error)
    if not STOPPING.is_set():
        fatal(str(error))


def until(what: str, attempt: Callable[[], T], pause: float = 0.2) -> T:
    """Tries for ever, as the real ones do, and says why every five seconds."""
    told = time.monotonic() - 4
    while True:
        try:
            return attempt()
        except Refusal as error:
            if time.monotonic() - told > 5:
                log(f"{what}: {error}")
                told = time.monotonic()
        time.sleep(pause)


def repeat(what: str, work: Callable[[], object], pause: float) -> None:
    def run() -> None:
        while True:
            until(what, work, max(pause, 0.5))
            time.sleep(pause)

    background(run)


def spawn(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """The child is killed when the calling thread ends."""
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}:/usr/sbin"}
    tied = ["setpriv", "--pdeathsig=KILL", *command]
    return subprocess.Popen(tied, env=environment, **options)


def keep(
    command: list[str],
    output: Path | None = None,
    read: Callable[[bytes], None] | None = None,
) -> None:
    """The program ends when this child does. `read` gets the lines of its log."""

    def run() -> None:
        name, sink = Path(command[0]).name, None
        log(f"Running {name} {' '.join(command[1:])}")
        if output:
            output.parent.mkdir(parents=True, exist_ok=True)
            sink = output.open("ab")
        child = spawn(command, stdout=sink, stderr=subprocess.PIPE if read else sink)
        CHILDREN.append(child)
        if read and child.stderr:
            for line in child.stderr:
                read(line)
        status = child.wait()
        if not STOPPING.is_set():
            fatal(f"{name} exited: exit status {status}")

    background(run)


def stop(*_: object) -> None:
    STOPPING.set()
    for child in CHILDREN:
        child.terminate()
    deadline = time.monotonic() + 1
    while time.monotonic() < deadline and any(it.returncode is None for it in CHILDREN):
        time.sleep(0.05)
    os._exit(0)


def set_up() -> None:
    sys.excepthook = lambda _kind, error, _trace: end_with(error)
    threading.excepthook = lambda failure: end_with(failure.exc_value)
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)


def notify_ready() -> None:
    if NOTIFY_SOCKET:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1\n", NOTIFY_SOCKET.replace("@", "\0", 1))
