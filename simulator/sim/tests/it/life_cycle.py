"""Makes, changes and deletes one of everything with Hetzner's own client."""

import os

from hcloud import APIException, Client
from hcloud.firewalls import FirewallResource, FirewallRule
from hcloud.load_balancers import (
    LoadBalancerHealthCheck,
    LoadBalancerService,
    LoadBalancerTarget,
    LoadBalancerTargetLabelSelector,
)
from hcloud.networks import NetworkRoute, NetworkSubnet
from hcloud.servers import ServerCreatePublicNetwork

PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


def connect(variable):
    return Client(
        token=os.environ[variable],
        api_endpoint=os.environ["HCLOUD_ENDPOINT"],
        poll_interval=0.01,
    )


def wait(*actions):
    for action in actions:
        action.wait_until_finished()


def refusal(call):
    try:
        call()
    except APIException as error:
        return error.code
    return None


client = connect("HCLOUD_TOKEN")
location = client.locations.get_by_name("fsn1")
server_type = client.server_types.get_by_name("cx23")
image = client.images.get_by_name_and_architecture("ubuntu-24.04", "x86")
assert client.server_types.get_by_name("cx22") is None

reader = connect("KEDGER_SIM_READ_ONLY_TOKEN")
assert reader.servers.get_all() == []
assert refusal(lambda: reader.ssh_keys.create("key", PUBLIC_KEY)) == "token_readonly"

key = client.ssh_keys.create("key", PUBLIC_KEY)
assert client.ssh_keys.get_by_fingerprint(key.fingerprint).id == key.id
group = client.placement_groups.create("group", type="spread").placement_group

network = client.networks.create("network", "10.0.0.0/16")
subnet = NetworkSubnet("10.0.1.0/24", type="cloud", network_zone="eu-central")
route = NetworkRoute("10.0.128.0/24", "10.0.1.9")
wait(network.add_subnet(subnet))
wait(network.add_route(route))

ssh = FirewallRule("in", "tcp", source_ips=["0.0.0.0/0", "::/0"], port="22")
ping = FirewallRule("in", "icmp", source_ips=["0.0.0.0/0"])
made = client.firewalls.create("firewall", rules=[ssh])
firewall = made.firewall
wait(*made.actions)
wait(*firewall.set_rules([ssh, ping]))

made = client.volumes.create(10, "volume", location=location)
volume = made.volume
wait(made.action)

made = client.servers.create(
    "public",
    server_type,
    image,
    location=location,
    ssh_keys=[key],
    networks=[network],
    firewalls=[firewall],
    volumes=[volume],
    placement_group=group,
    labels={"role": "web"},
    user_data="#cloud-config\n",
)
public = made.server
assert made.root_password is None
wait(made.action, *made.next_actions)
public.reload()
assert public.status == "running"
assert public.private_net[0].ip == "10.0.1.1"
assert public.public_net.primary_ipv4.assignee_id == public.id
assert [it.id for it in public.volumes] == [volume.id]

made = client.servers.create(
    "private",
    server_type,
    image,
    location=location,
    start_after_create=False,
    public_net=ServerCreatePublicNetwork(enable_ipv4=False, enable_ipv6=False),
)
private = made.server
assert made.root_password
wait(made.action)
wait(private.attach_to_network(network, ip="10.0.1.9"))
wait(private.change_alias_ips(network, ["10.0.1.10"]))
wait(private.add_to_placement_group(group))
wait(private.power_on())
private.update(labels={"role": "web"})
assert len(client.servers.get_all(label_selector="role=web")) == 2

check = LoadBalancerHealthCheck("tcp", port=80, interval=3, timeout=2, retries=1)
service = LoadBalancerService("tcp", 80, 80, False, check)
selector = LoadBalancerTargetLabelSelector("role=web")
target = LoadBalancerTarget(
    "label_selector", label_selector=selector, use_private_ip=True
)
balancer_type = client.load_balancer_types.get_by_name("lb11")
made = client.load_balancers.create("balancer", balancer_type, location=location)
balancer = made.load_balancer
wait(made.action)
wait(balancer.attach_to_network(network))
wait(balancer.add_service(service))
wait(balancer.update_service(LoadBalancerService(listen_port=80, destination_port=81)))
wait(balancer.add_target(target))
wait(balancer.disable_public_interface())
balancer.reload()
assert balancer.services[0].destination_port == 81
assert [it.health_status[0].status for it in balancer.targets[0].targets] == [
    "healthy"
] * 2
assert len(network.get_member_all()) == 3

wait(volume.detach())
wait(volume.resize(20))
wait(volume.attach(private))
wait(public.reboot())
wait(public.power_off())
wait(public.change_protection(delete=True, rebuild=True))
assert refusal(public.delete) == "protected"
wait(public.change_protection(delete=False, rebuild=False))
assert refusal(firewall.delete) == "resource_in_use"
wait(*firewall.remove_from_resources([FirewallResource("server", server=public)]))
assert "reboot_server" in [it.command for it in public.get_actions()]

balancer.delete()
wait(public.delete(), private.delete())
wait(network.delete_route(route))
wait(network.delete_subnet(subnet))
for resource in (volume, firewall, group, network, key):
    resource.delete()
assert client.primary_ips.get_all() == []
