"""What this program stands in for, and where that keeps its files."""

import json
import os
import pkgutil
import re
import sys
import time
from pathlib import Path
from typing import Any, NoReturn


def resource(name: str) -> str:
    return (pkgutil.get_data("rancher", name) or b"").decode()


RELEASE: dict[str, Any] = json.loads(resource("release.json"))
NAME: str = RELEASE["name"]
VERSION: str = RELEASE["version"]
MINOR, PATCH = map(int, re.split(r"[.+-]", VERSION)[1:3])
K3S = NAME == "k3s"

API_PORT = 6443
SUPERVISOR_PORT = API_PORT if K3S else 9345

ETC = Path("/etc/rancher", NAME)
DATA = Path("/var/lib/rancher", NAME)
SERVER, AGENT = DATA / "server", DATA / "agent"
TLS, CRED, DB = SERVER / "tls", SERVER / "cred", SERVER / "db"
BIN = DATA / "data" / VERSION.replace("+", "-") / "bin"
RUN = Path("/run/k3s")


class Refusal(Exception):
    """What the real program would log as an error."""


class Conflict(Exception):
    """It ends the program, even where another failure would be passed over."""


def log(message: str, level: str = "info") -> None:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    sys.stderr.write(f'time="{now}" level={level} msg={json.dumps(message)}\n')


def fatal(message: str) -> NoReturn:
    """Ends the program from any thread. Its children follow it."""
    log(message, "fatal")
    os._exit(1)


def write(path: Path, content: str | bytes, mode: int = 0o600) -> Path:
    """A file that is already right keeps its time, which counts against the datastore's."""
    data = content.encode() if isinstance(content, str) else content
    if not path.exists() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        partial.touch(0o600)
        partial.write_bytes(data)
        partial.chmod(mode)
        partial.replace(path)
    return path
