"""Boots one server, looks at it from outside, and leaves it for the simulator to remove."""

import os
import socket
import time
import urllib.request

from hcloud import Client
from hcloud.firewalls import FirewallRule
from hcloud.images import Image
from hcloud.load_balancer_types import LoadBalancerType
from hcloud.load_balancers import (
    LoadBalancerCreatePublicNetwork,
    LoadBalancerHealthCheck,
    LoadBalancerHealthCheckHttp,
    LoadBalancerService,
    LoadBalancerTarget,
    LoadBalancerTargetIP,
)
from hcloud.locations import Location
from hcloud.networks import NetworkSubnet
from hcloud.server_types import ServerType

OPERATOR, STRANGER = "198.51.100.2", "198.51.100.3"
USER_DATA = """#!/bin/sh
mkdir /srv/facts
ls /dev/disk/by-id >/srv/facts/disks
cat /sys/class/net/*/address >/srv/facts/macs
for name in instance-id availability-zone region hostname public-ipv4 private-networks; do
    curl -o /srv/facts/$name 169.254.169.254/hetzner/v1/metadata/$name
done
curl -o /srv/facts/userdata 169.254.169.254/hetzner/v1/userdata
systemd-run busybox httpd -f -p 80 -h /srv/facts
"""


def wait(*actions):
    for action in actions:
        action.wait_until_finished()


def eventually(check):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except OSError:
            pass
        time.sleep(0.1)
    raise TimeoutError(check)


def greeting(address, source):
    try:
        with socket.create_connection((address, 22), 1, (source, 0)) as connection:
            return connection.recv(4)
    except TimeoutError:
        return None


def fetch(address, name):
    with urllib.request.urlopen(f"http://{address}/{name}", timeout=2) as reply:
        return reply.read().decode()


def health():
    balancer.reload()
    return balancer.targets[0].health_status[0].status


def ssh_from(source):
    return [FirewallRule("in", "tcp", source_ips=[f"{source}/32"], port="22")]


client = Client(
    token=os.environ["HCLOUD_TOKEN"],
    api_endpoint=os.environ["HCLOUD_ENDPOINT"],
    poll_interval=0.1,
    poll_max_retries=1200,
)
location = Location(name="fsn1")
subnet = NetworkSubnet("10.0.0.0/24", type="cloud", network_zone="eu-central")
network = client.networks.create("network", "10.0.0.0/16", subnets=[subnet])
firewall = client.firewalls.create("firewall", rules=ssh_from(OPERATOR)).firewall
made = client.volumes.create(10, "volume", location=location)
volume = made.volume
wait(made.action)

made = client.servers.create(
    "server",
    ServerType(name="cx23"),
    Image(name="debian-13"),
    location=location,
    networks=[network],
    firewalls=[firewall],
    volumes=[volume],
    user_data=USER_DATA,
)
server, address = made.server, made.server.public_net.ipv4.ip
wait(made.action, *made.next_actions)
server.reload()

check = LoadBalancerHealthCheck("tcp", port=80, interval=3, timeout=2, retries=1)
made = client.load_balancers.create(
    "balancer",
    LoadBalancerType(name="lb11"),
    location=location,
    network=network,
    services=[LoadBalancerService("tcp", 80, 80, False, check)],
    targets=[LoadBalancerTarget("server", server=server, use_private_ip=True)],
)
balancer = made.load_balancer
wait(made.action)

assert eventually(lambda: greeting(address, OPERATOR)) == b"SSH-"
assert greeting(address, STRANGER) is None
wait(*firewall.set_rules(ssh_from(STRANGER)))
assert eventually(lambda: greeting(address, STRANGER)) == b"SSH-"
assert greeting(address, OPERATOR) is None

eventually(lambda: health() == "healthy")
front = balancer.public_net.ipv4.ip
assert os.path.basename(volume.linux_device) in fetch(front, "disks")
assert server.private_net[0].mac_address in fetch(front, "macs")
for name, expected in {
    "instance-id": str(server.id),
    "availability-zone": "fsn1-dc14",
    "region": "eu-central",
    "hostname": "server",
    "public-ipv4": address,
    "userdata": USER_DATA,
}.items():
    assert fetch(front, name) == expected, name
assert f"network_id: {network.id}\n" in fetch(front, "private-networks").strip()


def expect_status(*codes):
    http = LoadBalancerHealthCheckHttp(path="/absent", status_codes=list(codes))
    check = LoadBalancerHealthCheck("http", http=http)
    wait(balancer.update_service(LoadBalancerService(None, 80, health_check=check)))


expect_status("2??")
eventually(lambda: health() == "unhealthy")
expect_status("40?")
eventually(lambda: health() == "healthy")

# A balancer at a Primary IP tells a dedicated server who its client is.
kept = client.primary_ips.create("ipv4", "kept", location=location).primary_ip
with socket.create_server((STRANGER, 8080)) as dedicated:
    dedicated.settimeout(2)
    made = client.load_balancers.create(
        "second",
        LoadBalancerType(name="lb11"),
        location=location,
        public_net=LoadBalancerCreatePublicNetwork(ipv4=kept),
    )
    second = made.load_balancer
    wait(made.action)
    check = LoadBalancerHealthCheck("tcp", interval=3, retries=1)
    wait(second.add_service(LoadBalancerService("tcp", 80, 8080, True, check)))
    wait(second.add_target(LoadBalancerTarget("ip", ip=LoadBalancerTargetIP(STRANGER))))

    def proxy_header():
        """Health checks connect too, and send nothing."""
        with (
            socket.create_connection((kept.ip, 80), 1, (OPERATOR, 0)),
            dedicated.accept()[0] as connection,
        ):
            return connection.recv(28)

    assert eventually(proxy_header)[16:20] == socket.inet_aton(OPERATOR)
second.delete()
eventually(lambda: client.primary_ips.get_by_id(kept.id).assignee_id is None)
kept.delete()

wait(server.power_off())
eventually(lambda: health() == "unhealthy")
