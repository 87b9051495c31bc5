"""rke2's control plane, which the kubelet runs and which outlives rke2 itself."""

import contextlib
import hashlib
import json
import os
import signal
import time
from pathlib import Path

from .product import AGENT, BIN, DATA, RELEASE, SERVER, Refusal, write

MANIFESTS = AGENT / "pod-manifests"


def start(command: list[str]) -> str:
    """Returns a mark of this very command and its files: the pod restarts when they change."""
    name = Path(command[0]).name
    # rke2 leaves the audit log out of the mark, and mounts its folder.
    logs = [it for it in command if it.startswith("--audit-log-path=")]
    values = [Path(it.partition("=")[2]) for it in command if it not in logs]
    files = sorted({path for path in values if path.is_absolute() and path.is_file()})
    mark = hashlib.sha256(b"".join(path.read_bytes() for path in files))
    mark.update(json.dumps(command).encode())
    # The image is empty but for the pause program, so the libraries are the machine's.
    libraries = [
        path for path in map(Path, ("/usr", "/lib", "/lib64")) if path.exists()
    ]
    folders = [Path(it.partition("=")[2]).parent for it in logs if "=/" in it]
    others = [path for path in files + folders if not path.is_relative_to(SERVER)]
    mounts = {
        f"mount{i}": str(it) for i, it in enumerate([*libraries, BIN, SERVER, *others])
    }
    container = {
        "name": name,
        "image": RELEASE["pause"],
        "command": command,
        "env": [{"name": "FILE_HASH", "value": mark.hexdigest()}],
        "securityContext": {"runAsUser": 0, "runAsGroup": 0},
        "volumeMounts": [
            {"name": key, "mountPath": path} for key, path in mounts.items()
        ],
    }
    labels = {"component": name, "tier": "control-plane"}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "kube-system", "labels": labels},
        "spec": {
            "hostNetwork": True,
            "priorityClassName": "system-cluster-critical",
            "terminationGracePeriodSeconds": 2,
            "containers": [container],
            "volumes": [
                {"name": key, "hostPath": {"path": path}}
                for key, path in mounts.items()
            ],
        },
    }
    write(MANIFESTS / f"{name}.yaml", json.dumps(pod))
    return mark.hexdigest()


def running() -> dict[int, bytes]:
    """The environments of the pods' processes."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(bytes(DATA / "data")):
                found[int(process.name)] = (process / "environ").read_bytes()
    return {pid: it for pid, it in found.items() if b"FILE_HASH=" in it}


def check(mark: str) -> None:
    if not any(mark.encode() in environment for environment in running().values()):
        raise Refusal("the pod's container is not the current one")


def remove() -> None:
    for manifest in MANIFESTS.glob("*.yaml"):
        manifest.unlink()


def remove_and_kill() -> None:
    remove()
    while processes := running():
        for pid in processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.1)
