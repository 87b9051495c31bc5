"""Brings about the faults that its arguments name, as the cloud's operator would: by the APIs."""

import sys
import uuid
from collections.abc import Callable

from . import CLOUD, seed
from .client import Client

admin = Client(CLOUD["admin"])


def set_quota(path: str, wrapper: str, **limits: int) -> None:
    query = f"identity/v3/projects?name={CLOUD['user']['project']}"
    project = admin.get(query)["projects"][0]["id"]
    admin.send("PUT", f"{path}/{project}", json={wrapper: limits})


def fill_hosts() -> None:
    """Books all of each host's memory, so that the scheduler finds no valid one."""
    providers = "placement/resource_providers"
    admin.session.headers["OpenStack-API-Version"] = "placement 1.28"
    for host in admin.get(providers)["resource_providers"]:
        inventory = admin.get(f"{providers}/{host['uuid']}/inventories/MEMORY_MB")
        memory = inventory["total"] - inventory["reserved"]
        left = int(memory * inventory["allocation_ratio"])
        while left:
            taken = min(left, inventory["max_unit"])
            booking = {
                "allocations": {host["uuid"]: {"resources": {"MEMORY_MB": taken}}},
                "consumer_generation": None,
                "project_id": admin.project,
                "user_id": admin.project,
            }
            admin.send("PUT", f"placement/allocations/{uuid.uuid4()}", json=booking)
            left -= taken
    del admin.session.headers["OpenStack-API-Version"]


def withdraw_octavia() -> None:
    service = admin.get("identity/v3/services?type=load-balancer")["services"][0]["id"]
    change = {"service": {"enabled": False}}
    admin.send("PATCH", f"identity/v3/services/{service}", json=change)


def publish_images_again() -> None:
    for image in admin.get("image/v2/images?visibility=public")["images"]:
        seed.image(admin, name=image["name"], visibility="public")


FAULTS: dict[str, Callable[[], None]] = {
    "limit-exceeded": lambda: set_quota(
        "compute/v2.1/os-quota-sets", "quota_set", instances=0
    ),
    "address-limit": lambda: set_quota("network/v2.0/quotas", "quota", floatingip=0),
    "volume-limit": lambda: set_quota(
        "volume/v3/os-quota-sets", "quota_set", volumes=0
    ),
    "sold-out": fill_hosts,
    "no-octavia": withdraw_octavia,
    "ambiguous-image": publish_images_again,
}

for name in sys.argv[1:]:
    FAULTS[name]()
