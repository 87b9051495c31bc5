"""This server's member of etcd: founding, joining, starting again and resetting."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import processes, static_pods
from .config import Config
from .etcd import Client
from .product import BIN, DB, K3S, MINOR, TLS, Conflict, Refusal, fatal, log, write
from .tokens import Supervisor

FOLDER = DB / "etcd"
NAME_FILE, TOMBSTONE, RESET_FLAG = (
    FOLDER / "name",
    FOLDER / "tombstone",
    DB / "reset-flag",
)
# In place of k3s's SQLite: an etcd that nobody else can reach or join.
PRIVATE_FOLDER = DB / "state.db"
PRIVATE_URL, PRIVATE_PEER = "http://127.0.0.1:2399", "http://127.0.0.1:2400"


def is_initialized() -> bool:
    return (FOLDER / "member/wal").is_dir()


def set_aside() -> None:
    if FOLDER.exists():
        FOLDER.rename(DB / f"etcd-old-{time.time_ns()}")


def private_command(folder: Path, *flags: str) -> list[str]:
    return [
        str(BIN / "etcd"),
        f"--data-dir={folder}",
        f"--listen-client-urls={PRIVATE_URL}",
        f"--advertise-client-urls={PRIVATE_URL}",
        f"--listen-peer-urls={PRIVATE_PEER}",
        "--heartbeat-interval=20",
        "--election-timeout=200",
        "--log-level=error",
        *flags,
    ]


@contextlib.contextmanager
def alone(folder: Path, name: str) -> Iterator[Client]:
    """Runs etcd on this data for a moment, as the only member."""
    child = processes.spawn(
        private_command(folder, f"--name={name}", "--force-new-cluster")
    )
    client = Client(PRIVATE_URL)

    def check() -> None:
        if child.poll() is not None:
            raise Conflict(f"the temporary etcd exited with status {child.returncode}")
        client.below("/bootstrap/")

    try:
        processes.until("Failed to test temporary data store connection", check, 0.05)
        yield client
    finally:
        child.terminate()
        child.wait()


def restore(snapshot: Path, folder: Path, *flags: str) -> None:
    command = [str(BIN / "etcdutl"), "snapshot", "restore", str(snapshot)]
    command += [f"--data-dir={folder}", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Refusal(f"failed to restore {snapshot}: {done.stderr.splitlines()[-1]}")


@contextlib.contextmanager
def copy() -> Iterator[Client]:
    """The data can be read so without a quorum."""
    log("Starting temporary etcd to reconcile with datastore")
    folder = DB / "etcd-tmp"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        restore(FOLDER / "member/snap/db", folder, "--skip-hash-check")
        with alone(folder, "default") as client:
            yield client
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Member:
    def __init__(self, config: Config) -> None:
        self.config, self.address = config, config.address()
        self.peer_url = f"https://{self.address}:2380"
        self.mark = ""
        self.name = NAME_FILE.read_text() if NAME_FILE.exists() else self.new_name()

    def new_name(self) -> str:
        self.name = f"{self.config.name()}-{secrets.token_hex(4)}"
        write(NAME_FILE, self.name)
        return self.name

    def start(self, supervisor: Supervisor | None) -> None:
        """With data on disk, it does not matter whether there is a server to join."""
        RESET_FLAG.unlink(missing_ok=True)
        cluster, state = [f"{self.name}={self.peer_url}"], "new"
        if supervisor and not is_initialized():
            waiting = "Waiting for other members to finish joining etcd cluster"
            cluster = processes.until(waiting, lambda: self.join(supervisor), 0.5)
            state = "existing"
        FOLDER.chmod(0o700)
        # Kept, so that rke2's pod does not change from one start to the next.
        initial = FOLDER / "initial"
        if not is_initialized() or not initial.exists():
            write(initial, f"{state} {','.join(cluster)}")
        command = [str(BIN / "etcd"), *self.arguments(*initial.read_text().split())]
        if K3S:
            processes.keep(command, read=relay)
        else:
            self.mark = static_pods.start(command)

    def join(self, supervisor: Supervisor) -> list[str]:
        members = supervisor.get("/db/info")
        cluster, listed = [], False
        for member in members:
            name, url = member.get("name", ""), member["peerURLs"][0]
            if url == self.peer_url and name in ("", self.name):
                listed = True
            elif name.rpartition("-")[0] == self.config.name():
                NAME_FILE.unlink()
                raise Conflict(
                    "duplicate node name found, please use a unique name for this node"
                )
            else:
                cluster.append(f"{name}={url}")
        if not listed:
            self.add(members)
        return [*cluster, f"{self.name}={self.peer_url}"]

    def add(self, members: list[Any]) -> None:
        voters = [it for it in members if not it.get("isLearner")]
        failure = Refusal("no member of etcd answers")
        for url in (url for voter in voters for url in voter.get("clientURLs", [])):
            try:
                Client(url).call(
                    "cluster/member/add", peerURLs=[self.peer_url], isLearner=True
                )
            except Refusal as error:
                failure = error
                if "etcdserver:" in str(error):
                    break
            else:
                log(
                    f"Added member {self.name}={self.peer_url} to etcd cluster as a learner"
                )
                return
        passing = "too many learner" in str(failure) or "unhealthy cluster" in str(
            failure
        )
        raise (
            failure
            if passing and MINOR > 24
            else Conflict(f"etcd cluster join failed: {failure}")
        )

    def arguments(self, state: str, cluster: str) -> list[str]:
        def urls(port: int) -> str:
            return ",".join(
                f"https://{host}:{port}" for host in ("127.0.0.1", self.address)
            )

        flags = {
            "name": self.name,
            "data-dir": FOLDER,
            "initial-cluster": cluster,
            "initial-cluster-state": state,
            "initial-advertise-peer-urls": self.peer_url,
            "advertise-client-urls": f"https://{self.address}:2379",
            "listen-client-urls": urls(2379),
            "listen-peer-urls": urls(2380),
            "listen-metrics-urls": "http://127.0.0.1:2381",
            "heartbeat-interval": 200,
            "election-timeout": 2000,
            "log-level": "warn",
        }
        for prefix, own, authority in (
            ("", "server-client", "server-ca"),
            ("peer-", "peer-server-client", "peer-ca"),
        ):
            flags[prefix + "cert-file"] = TLS / f"etcd/{own}.crt"
            flags[prefix + "key-file"] = TLS / f"etcd/{own}.key"
            flags[prefix + "trusted-ca-file"] = TLS / f"etcd/{authority}.crt"
            flags[prefix + "client-cert-auth"] = True
        return self.config.arguments("etcd-arg", flags)

    def check(self, client: Client) -> None:
        if self.mark:
            static_pods.check(self.mark)
        if client.status().get("isLearner"):
            raise Refusal(
                "this server has not yet been promoted from learner to voting member"
            )
        found = [f"{it.get('name', '')}={it['peerURLs'][0]}" for it in client.members()]
        if (own := f"{self.name}={self.peer_url}") not in found:
            raise Refusal(
                f"this server is not a member of the etcd cluster. Found {found}, expect: {own}"
            )

    @contextlib.contextmanager
    def reset(self, snapshot: str) -> Iterator[Client]:
        """Leaves this member alone in its cluster, under a new name."""
        if snapshot:
            if not Path(snapshot).is_file():
                raise Refusal(f"etcd: snapshot path does not exist: {snapshot}")
            set_aside()
            restore(Path(snapshot), FOLDER)
        elif RESET_FLAG.exists():
            raise Refusal(
                f"cluster-reset was successfully performed; to reset again, delete {RESET_FLAG}"
            )
        write(RESET_FLAG, "")
        with alone(FOLDER, self.new_name()) as client:
            own = client.members()[0]["ID"]
            client.call("cluster/member/update", ID=own, peerURLs=[self.peer_url])
            yield client


def relay(line: bytes) -> None:
    """Within k3s, etcd returns the error that it would end with by itself, and k3s logs that."""
    if line.startswith(b'{"level":"fatal"') and b"etcdmain/" in line:
        fatal(f"Failed to start etcd: {json.loads(line).get('error')}")
    os.write(2, line)
    if b"permanently removed from the cluster" in line:
        write(TOMBSTONE, "")
        fatal(
            "this node has been removed from the cluster, please restart to rejoin it"
        )
