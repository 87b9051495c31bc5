"""The real programs that do the work, which come from the simulator's mirror."""

import fcntl
import shutil
import tarfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from .product import BIN, DATA, K3S, RELEASE, VERSION, log

NODE = [
    "kubelet",
    "kube-proxy",
    "containerd",
    "runc",
    "cni-plugins",
    "pause",
    "kubectl",
]
CONTROL_PLANE = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]

BUILT: str = RELEASE["kubernetes"]
BUILT_MINOR = int(BUILT.split(".")[1])
CLAIMED = VERSION.partition("+")[0].partition("-")[0]
# Later programs choose their features by their own version, so theirs cannot be changed.
RELABELLED = BUILT_MINOR < 31 and len(BUILT) == len(CLAIMED)


def install(names: list[str]) -> None:
    BIN.mkdir(parents=True, exist_ok=True)
    with (BIN.parent / "lock").open("w") as lock, ThreadPoolExecutor(4) as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        list(pool.map(fetch, names))
        link, target = (
            (DATA / "data/current", BIN.parent) if K3S else (DATA / "bin", BIN)
        )
        link.unlink(missing_ok=True)
        link.symlink_to(target)


def fetch(name: str) -> None:
    done, file = BIN.parent / f"has-{name}", RELEASE["files"][name]
    if done.exists():
        return
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{RELEASE['mirror']}/{file['path']}", timeout=60) as answer:
        if members := file.get("members"):
            with tarfile.open(fileobj=answer, mode="r|*", bufsize=1 << 16) as archive:
                for entry in archive:
                    if entry.name in members and (
                        content := archive.extractfile(entry)
                    ):
                        place(Path(entry.name).name, content)
        else:
            place(name, answer)
    if name in ("kubelet", "kube-apiserver") and RELABELLED and BUILT != CLAIMED:
        program = BIN / name
        program.write_bytes(
            program.read_bytes().replace(BUILT.encode(), CLAIMED.encode())
        )
    done.touch()


def place(name: str, content: IO[bytes]) -> None:
    with (BIN / name).open("wb") as file:
        shutil.copyfileobj(content, file, 1 << 20)
    (BIN / name).chmod(0o755)


def version_flag() -> dict[str, Any]:
    """Makes a component report the distribution's version, where it agrees to."""
    agrees = RELABELLED or BUILT == CLAIMED
    return {"version": VERSION} if agrees and BUILT_MINOR >= 29 else {}


def tell() -> None:
    if BUILT != CLAIMED:
        log(
            f"stand-in: there is no Kubernetes {CLAIMED} here, so {BUILT} runs",
            "warning",
        )
