"""containerd, and the images that it starts with."""

import bz2
import gzip
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from string import Template

from . import processes
from .config import Config
from .product import AGENT, BIN, RELEASE, RUN, Refusal, log, resource, write

SOCKET = RUN / "containerd/containerd.sock"
CTR = [str(BIN / "ctr"), f"--address={SOCKET}", "--namespace=k8s.io"]
# The machines have nothing to unpack the other kinds with.
UNPACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".tar": bytes,
    ".tar.gz": gzip.decompress,
    ".tgz": gzip.decompress,
    ".tar.bz2": bz2.decompress,
    ".tbz": bz2.decompress,
}


def start(config: Config, plugins: Path, networks: Path) -> None:
    for setting in "ipv4/ip_forward", "bridge/bridge-nf-call-iptables":
        Path("/proc/sys/net", setting).write_text("1")
    values = {
        "ROOT": AGENT / "containerd",
        "STATE": SOCKET.parent,
        "SOCKET": SOCKET,
        "PAUSE": config.text("pause-image", RELEASE["pause"]),
        "PLUGINS": plugins,
        "NETWORKS": networks,
    }
    quoted = {key: json.dumps(str(value)) for key, value in values.items()}
    text = Template(resource("containerd.toml")).substitute(quoted)
    networks.mkdir(parents=True, exist_ok=True)
    command = [
        str(BIN / "containerd"),
        "-c",
        str(write(AGENT / "etc/containerd/config.toml", text)),
    ]
    processes.keep(command, AGENT / "containerd/containerd.log")
    processes.until("Waiting for containerd startup", lambda: ctr(["version"]), 0.1)
    ctr(["images", "import", str(BIN / "pause")])
    for archive in sorted((AGENT / "images").glob("*")):
        try:
            load(archive)
        except (Refusal, OSError, EOFError) as error:
            log(f"Error encountered while importing {archive}: {error}", "error")


def ctr(arguments: list[str], given: bytes = b"") -> None:
    if not SOCKET.exists():
        raise Refusal(f"there is no {SOCKET}")
    done = subprocess.run(
        CTR + arguments, input=given, capture_output=True, check=False
    )
    if done.returncode:
        raise Refusal(done.stderr.decode().strip())


def load(archive: Path) -> None:
    if archive.name.endswith((".tar.zst", ".tzst", ".tar.lz4", ".txt")):
        log(f"stand-in: {archive} is passed over")
        return
    unpack = next(
        (it for end, it in UNPACKERS.items() if archive.name.endswith(end)), None
    )
    if not unpack:
        raise Refusal("unhandled file type")
    ctr(["images", "import", "-"], unpack(archive.read_bytes()))
    log(f"Imported images from {archive}")
