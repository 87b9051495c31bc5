"""Starts the cloud, prints `ready`, and stays until its input is closed.

It is the first process of a PID namespace, so the services end with it. Lines before `ready` are
for the user, and a failure goes to standard error.
"""

import argparse
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import CLOUD, HOSTS, database, parts, processes, schemas, seed
from .client import Client
from .processes import Daemons
from .snapshots import Snapshot

# The slowest to start come first.
SERVICES = "compute", "network", "volume", "identity", "balancer", "image", "placement"
RABBITMQ_PORT = 5672
SCHEMA_SOURCES = "simulated/cloud.json", "simulated/schemas.py", "etc/mariadb.cnf"
SEED_SOURCES = *SCHEMA_SOURCES, "simulated/__init__.py", "simulated/seed.py"
# A service's first request is slow, as a cloud that has been up for a while is not.
FIRST_REQUESTS = (
    "compute/v2.1/servers/detail",
    "network/v2.0/ports",
    "volume/v3/volumes/detail",
    "image/v2/images",
    "load-balancer/v2/lbaas/loadbalancers",
)


def start_rabbitmq(daemons: Daemons) -> None:
    daemons.start(
        "rabbitmq",
        "env",
        "ERL_EPMD_ADDRESS=127.0.0.1",
        "RABBITMQ_NODENAME=rabbit@localhost",
        f"RABBITMQ_CONFIG_FILE={Path('etc/rabbitmq.config').resolve()}",
        f"RABBITMQ_MNESIA_BASE={Path('rabbitmq').resolve()}",
        f"RABBITMQ_LOG_BASE={processes.LOGS.resolve()}",
        # One scheduler, which sleeps when idle where it would spin.
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
        "rabbitmq-server",
    )


def launch(daemons: Daemons, name: str, *variables: str) -> None:
    command = sys.executable, "-m", "simulated.launch", name
    daemons.start(name, "env", *variables, *command)


def start_services(daemons: Daemons) -> None:
    database.start(daemons)
    for name in SERVICES:
        launch(daemons, name)
    daemons.wait_until(lambda: processes.is_listening(RABBITMQ_PORT), "RabbitMQ")
    parts.announce("rabbitmq")
    daemons.wait_for("identity")


def make_schemas(daemons: Daemons) -> None:
    snapshot = Snapshot("schemas", *SCHEMA_SOURCES)
    with snapshot.restore_or_lock() as restored:
        if not restored:
            database.create()
            database.start(daemons)
            schemas.create()
            daemons.stop("mariadb")
            snapshot.save()


def start_from_nothing(daemons: Daemons, snapshot: Snapshot) -> None:
    print("making OpenStack's databases, which later runs copy", flush=True)
    make_schemas(daemons)
    start_services(daemons)
    admin = Client(CLOUD["admin"])
    seed.accounts(admin)
    parts.announce("accounts")
    daemons.wait_for(*CLOUD["apis"], *HOSTS, "volume-back-end")
    # A token holds the catalogue as it was.
    seed.offerings(Client(CLOUD["admin"]))
    seed.amphorae(Client(seed.SERVICE))
    daemons.stop("mariadb")
    snapshot.save()
    database.start(daemons)


def publish(admin: Client, gate: str, *apis: str) -> None:
    """Enters the public endpoints, which differ from run to run."""
    services = admin.get("identity/v3/services")["services"]
    ids = {service["type"]: service["id"] for service in services}
    for api in apis:
        for kind, path in CLOUD["apis"][api]["catalogue"].items():
            admin.add_endpoint(ids[kind], "public", f"{gate}/{api}{path}")


def publish_swift(gate: str) -> None:
    admin, kind = Client(CLOUD["admin"]), "object-store"
    service = admin.create("identity/v3/services", "service", type=kind, name="swift")
    admin.add_endpoint(service, "public", f"{gate}/v1/AUTH_$(project_id)s")


def start_keystone_alone(daemons: Daemons, gate: str) -> None:
    make_schemas(daemons)
    database.start(daemons)
    launch(daemons, "identity")
    daemons.wait_for("identity")
    admin = Client(CLOUD["admin"])
    seed.accounts(admin)
    publish(admin, gate, "identity")


def start_cloud(daemons: Daemons, gate: str) -> None:
    start_rabbitmq(daemons)
    snapshot = Snapshot("seeded", *SEED_SOURCES)
    with snapshot.restore_or_lock() as restored:
        if restored:
            start_services(daemons)
            parts.announce("accounts")
        else:
            start_from_nothing(daemons, snapshot)
    parts.announce("seed")
    admin = Client(CLOUD["admin"])
    publish(admin, gate, *CLOUD["apis"])
    daemons.wait_for(*CLOUD["apis"])
    with ThreadPoolExecutor() as pool:
        list(pool.map(admin.get, FIRST_REQUESTS))
    daemons.wait_for(*HOSTS, "volume-back-end", "balancer-worker")
    pools = "volume/v3/scheduler-stats/get_pools"
    daemons.wait_until(lambda: admin.get(pools)["pools"], "Cinder's capacity")


def start() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("gate", help="the URL for the catalogue")
    parser.add_argument("--swift-port")
    parser.add_argument("--only-swift", action="store_true")
    options = parser.parse_args()
    # In this UTS namespace only. No service then asks DNS for the host's name.
    socket.sethostname("localhost")
    daemons = Daemons()
    if port := options.swift_port:
        variables = "PYTHONPATH=swift-software", f"SWIFT_PORT={port}"
        launch(daemons, "object_store", *variables)
    (start_keystone_alone if options.only_swift else start_cloud)(daemons, options.gate)
    if port:
        publish_swift(options.gate)
        daemons.wait_for("object-store")


try:
    start()
except processes.Failure as failure:
    sys.exit(str(failure))
print("ready", flush=True)
sys.stdin.read()
