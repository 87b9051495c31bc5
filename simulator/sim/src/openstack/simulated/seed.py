"""What the cloud's operator has prepared, through the APIs."""

from . import CLOUD, MANAGEMENT_NETWORK, ZONES, internal_url, schemas
from .client import Client

# As etc/account.conf has it.
SERVICE = {"name": "service", "project": "service", "password": "throw-away"}
# Name, processors, memory in MB, disk in GB.
FLAVORS = (
    ("m1.medium", 2, 4096, 40),
    ("m1.tiny", 1, 1024, 10),
    ("m1.diskless", 2, 4096, 0),
)
UNLIMITED = -1


def accounts(admin: Client) -> None:
    """All that the services need to talk to each other."""
    roles = {it["name"]: it["id"] for it in admin.get("identity/v3/roles")["roles"]}
    for account, granted in (
        (SERVICE, ["admin", "service"]),
        (CLOUD["user"], ["member"]),
    ):
        project = admin.create(
            "identity/v3/projects", "project", name=account["project"]
        )
        user = admin.create(
            "identity/v3/users",
            "user",
            name=account["name"],
            password=account["password"],
        )
        for role in granted:
            grant = f"identity/v3/projects/{project}/users/{user}/roles/{roles[role]}"
            admin.send("PUT", grant)
    for api, entry in CLOUD["apis"].items():
        for kind, path in entry["catalogue"].items():
            # Keystone has entered itself.
            if kind != "identity":
                service = admin.create(
                    "identity/v3/services", "service", type=kind, name=kind
                )
                admin.add_endpoint(service, "internal", internal_url(api) + path)


def offerings(admin: Client) -> None:
    """What a user finds there."""
    schemas.manage("nova-manage", "cell_v2", "discover_hosts")
    aggregates = "compute/v2.1/os-aggregates"
    for zone, hosts in ZONES.items():
        group = admin.create(aggregates, "aggregate", name=zone, availability_zone=zone)
        for host in hosts:
            action = {"add_host": {"host": host}}
            admin.send("POST", f"{aggregates}/{group}/action", json=action)
    for name, vcpus, ram, disk in FLAVORS:
        admin.create(
            "compute/v2.1/flavors", "flavor", name=name, vcpus=vcpus, ram=ram, disk=disk
        )
    image(admin, name="debian-10-260520-devops", visibility="public")
    admin.create("volume/v3/types", "volume_type", name="solidfire")
    external = {"router:external": True}
    network = admin.create(
        "network/v2.0/networks", "network", name="int-net", **external
    )
    subnet(admin, network, "int-subnet", "203.0.113.0/24")


def amphorae(service: Client) -> None:
    """What Octavia builds its balancers from."""
    private = {"os-flavor-access:is_public": False}
    size = {"vcpus": 1, "ram": 1024, "disk": 2}
    flavors = "compute/v2.1/flavors"
    service.create(flavors, "flavor", id="amphora", name="amphora", **size, **private)
    image(service, name="amphora", tags=["amphora"], visibility="private")
    network = service.create("network/v2.0/networks", "network", name="lb-management")
    subnet(service, network, "lb-management", "192.0.2.0/24")
    MANAGEMENT_NETWORK.write_text(network)
    # So that only the user's own quota limits the user's balancers.
    compute = dict.fromkeys(["instances", "cores", "ram"], UNLIMITED)
    quotas = f"compute/v2.1/os-quota-sets/{service.project}"
    service.send("PUT", quotas, json={"quota_set": compute})
    ports = dict.fromkeys(["port", "security_group", "security_group_rule"], UNLIMITED)
    service.send("PUT", f"network/v2.0/quotas/{service.project}", json={"quota": ports})


def image(owner: Client, **fields: object) -> None:
    fields |= {"disk_format": "raw", "container_format": "bare"}
    made = owner.send("POST", "image/v2/images", json=fields).json()
    binary = {"Content-Type": "application/octet-stream"}
    owner.send("PUT", f"image{made['file']}", headers=binary, data=bytes(1 << 20))


def subnet(owner: Client, network: str, name: str, cidr: str) -> None:
    owner.create(
        "network/v2.0/subnets",
        "subnet",
        name=name,
        network_id=network,
        cidr=cidr,
        ip_version=4,
        enable_dhcp=False,
    )
