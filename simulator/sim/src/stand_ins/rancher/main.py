"""The command line."""

import fcntl
import os
import sys

from . import processes, programs
from .config import Config
from .product import BIN, ETC, K3S, NAME, RUN, VERSION, Refusal, log


def tool(name: str, arguments: list[str]) -> None:
    programs.install(["containerd" if name == "ctr" else name])
    os.environ.setdefault("CONTAINERD_ADDRESS", str(RUN / "containerd/containerd.sock"))
    os.environ.setdefault("CONTAINERD_NAMESPACE", "k8s.io")
    os.environ.setdefault("KUBECONFIG", str(ETC / f"{NAME}.yaml"))
    os.execv(BIN / name, [name, *arguments])


def node(command: str, arguments: list[str]) -> None:
    from . import agent, server

    log(f"Starting kedger-sim's STAND-IN for {NAME} {VERSION}")
    programs.tell()
    config = Config(command, arguments)
    RUN.mkdir(exist_ok=True)
    with (RUN / "stand-in.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(f"bind: address already in use by another {NAME}") from None
        (server.run if command == "server" else agent.run)(config)


def main() -> None:
    processes.set_up()
    match sys.argv[1:]:
        case ["--version" | "-v"]:
            print(f"{NAME} version {VERSION} (stand-in)")
        case ["server" | "agent" as command, *arguments]:
            node(command, arguments)
        case ["ctr" | "kubectl" as name, *arguments] if K3S:
            tool(name, arguments)
        case ["certificate", "rotate"]:
            from . import credentials

            credentials.rotate()
        case other:
            raise Refusal(
                f"stand-in: the command {' '.join(other[:2])!r} is not imitated"
            )
