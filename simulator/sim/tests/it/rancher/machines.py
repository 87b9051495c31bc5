"""Bare servers on a private network behind a balancer, with k3s or rke2 installed by hand."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hcloud import Client
from hcloud.images import Image
from hcloud.load_balancer_types import LoadBalancerType
from hcloud.load_balancers import (
    LoadBalancerHealthCheck,
    LoadBalancerService,
    LoadBalancerTarget,
)
from hcloud.locations import Location
from hcloud.networks import NetworkSubnet
from hcloud.server_types import ServerType

VERSION = sys.argv[1]
K3S = "k3s" in VERSION
NAME = "k3s" if K3S else "rke2"
DATA = f"/var/lib/rancher/{NAME}"
KEYS = tempfile.TemporaryDirectory()
STARTED = time.monotonic()

client = Client(
    token=os.environ["HCLOUD_TOKEN"],
    api_endpoint=os.environ["HCLOUD_ENDPOINT"],
    poll_interval=0.2,
    poll_max_retries=1200,
)
location = Location(name="fsn1")


def say(text):
    print(f"{time.monotonic() - STARTED:4.0f} s  {text}", file=sys.stderr, flush=True)


def eventually(check, seconds=120):
    deadline, failure = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except AssertionError as error:
            failure = error
        time.sleep(1)
    raise TimeoutError(failure)


class Machine:
    def __init__(self, server):
        self.server, self.name = server, server.name
        self.address = server.private_net[0].ip

    def run(self, script, given="", check=True):
        options = "StrictHostKeyChecking=no UserKnownHostsFile=/dev/null LogLevel=error"
        command = ["ssh", "-F", "none", "-i", f"{KEYS.name}/key"]
        command += [f"-o{option}" for option in options.split()]
        command += [f"root@{self.server.public_net.ipv4.ip}", f"set -e; {script}"]
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            text=True,
            timeout=150,
            check=False,
        )
        assert not (check and done.returncode), f"{self.name}: {script}: {done.stderr}"
        return done.stdout if check else done.stdout + done.stderr

    def put(self, path, text):
        self.run(f"mkdir -p {os.path.dirname(path)}; cat >{path}", text)

    def install(self):
        eventually(lambda: self.run("echo up"))
        script = Path(__file__).with_name("install.sh").read_text()
        self.run(f"sh -s {NAME} {VERSION} {os.environ['KEDGER_MIRROR']}", script)

    def start(self, command, config):
        own = {"node-ip": self.address, "node-name": self.name}
        if K3S:
            own["flannel-iface"] = self.run(
                f"ip -o address show to {self.address}"
            ).split()[1]
        self.put(f"/etc/rancher/{NAME}/config.yaml", json.dumps(own | config))
        self.put("/etc/default/node", f"COMMAND={command}\n")
        self.run(
            "systemctl stop node; date +%s.%6N >/run/since; systemctl start --no-block node"
        )

    def log(self):
        return self.run(
            "journalctl -u node -o cat --since @$(cat /run/since) | grep ^time= || true"
        )

    def fails_with(self, words):
        eventually(lambda: words in self.log())
        assert not self.is_ready()

    def is_ready(self):
        return self.run("systemctl is-active node", check=False) == "active\n"

    def wipe(self):
        self.run("systemctl stop node" + ("" if K3S else "; rke2-killall.sh"))
        self.run(f"rm -rf {DATA}/server {DATA}/agent/pod-manifests")

    def kubectl(self, arguments, given=""):
        program = "k3s kubectl" if K3S else f"{DATA}/bin/kubectl"
        return self.run(
            f"KUBECONFIG=/etc/rancher/{NAME}/{NAME}.yaml {program} {arguments}", given
        )

    def ready_nodes(self):
        lines = self.kubectl("get nodes --no-headers").splitlines()
        return [line.split()[0] for line in lines if line.split()[1] == "Ready"]

    def etcdctl(self, arguments):
        tls = f"{DATA}/server/tls/etcd"
        login = f"--cacert {tls}/server-ca.crt --cert {tls}/client.crt --key {tls}/client.key"
        return self.run(
            f"etcdctl --endpoints https://127.0.0.1:2379 {login} {arguments}"
        )

    def voters(self):
        rows = [line.split(", ") for line in self.etcdctl("member list").splitlines()]
        return sorted(row[2].rpartition("-")[0] for row in rows if row[-1] == "false")


def service(port):
    check = LoadBalancerHealthCheck("tcp", port=port, interval=3, timeout=2, retries=1)
    return LoadBalancerService("tcp", port, port, False, check)


def build(names):
    """The balancer passes on 6443 alone, and only to the first machine."""
    subprocess.run(
        ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", f"{KEYS.name}/key"], check=True
    )
    key = client.ssh_keys.create("key", Path(KEYS.name, "key.pub").read_text())
    subnet = NetworkSubnet("10.0.0.0/24", type="cloud", network_zone="eu-central")
    network = client.networks.create("network", "10.0.0.0/16", subnets=[subnet])
    kind, image = ServerType(name="cx23"), Image(name="debian-13")
    made = [
        client.servers.create(
            name, kind, image, [key], location=location, networks=[network]
        )
        for name in names
    ]
    for it in made:
        for action in it.action, *it.next_actions:
            action.wait_until_finished()
        it.server.reload()
    front = client.load_balancers.create(
        "balancer",
        LoadBalancerType(name="lb11"),
        location=location,
        network=network,
        services=[service(6443)],
        targets=[
            LoadBalancerTarget("server", server=made[0].server, use_private_ip=True)
        ],
    )
    front.action.wait_until_finished()
    front.load_balancer.reload()
    return [Machine(it.server) for it in made], front.load_balancer
