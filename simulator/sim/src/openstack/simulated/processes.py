"""The supervisor's children. Each writes to a log of its name."""

import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from . import parts

LOGS = Path("log")
PATIENCE = 600
LAST_LINES = 25


class Failure(Exception):
    """Why the cloud did not start."""


def failure(name: str) -> Failure:
    lines = (LOGS / f"{name}.log").read_text(errors="replace").splitlines()
    return Failure("\n".join([f"{name} failed, saying:", *lines[-LAST_LINES:]]))


def spawn(name: str, *command: str) -> subprocess.Popen[bytes]:
    with (LOGS / f"{name}.log").open("ab") as log:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )


def run(name: str, *command: str) -> None:
    if spawn(name, *command).wait() != 0:
        raise failure(name)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemons:
    """Processes that are not to end by themselves."""

    def __init__(self) -> None:
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *command: str) -> None:
        self.running[name] = spawn(name, *command)

    def stop(self, name: str) -> None:
        process = self.running.pop(name)
        process.terminate()
        if process.wait() != 0:
            raise failure(name)

    def wait_until(self, holds: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not holds():
            for name, process in self.running.items():
                if process.poll() is not None:
                    raise failure(name)
            if time.monotonic() > deadline:
                raise Failure(f"waited {PATIENCE} s for {what}")
            time.sleep(parts.POLL)

    def wait_for(self, *names: str) -> None:
        for name in names:
            self.wait_until((parts.READY / name).exists, name)
