"""Runs OpenStack's own services for kedger-sim.

Every module runs in the run's folder, which holds `etc`, `log`, `state` and a link to the
installed `software`. `supervisor` starts the rest.
"""

import json
from pathlib import Path
from typing import Any

CLOUD: dict[str, Any] = json.loads(Path(__file__).with_name("cloud.json").read_text())
STATE = Path("state")
MANAGEMENT_NETWORK = STATE / "management-network"
ZONES = {"zone-1": ["compute1", "compute2", "compute3"], "zone-2": ["compute4"]}
HOSTS = [host for hosts in ZONES.values() for host in hosts]


def internal_url(api: str) -> str:
    return f"http://127.0.0.1:{CLOUD['apis'][api]['port']}/{api}"
