"""What an operator does before any service can start: keys, and the databases' tables."""

from concurrent.futures import ThreadPoolExecutor

from cryptography.fernet import Fernet

from . import CLOUD, STATE, database, internal_url, processes

DATABASES = (
    *("keystone", "placement", "glance", "neutron", "cinder", "octavia"),
    *("nova", "nova_api", "nova_cell0"),
)


def manage(program: str, *arguments: str) -> None:
    service = program.split("-")[0]
    config = "etc/glance-api.conf" if service == "glance" else f"etc/{service}.conf"
    processes.run(program, program, "--config-file", config, *arguments)


def keystone() -> None:
    keys = STATE / "keys"
    keys.mkdir(mode=0o700)
    for staged_or_primary in "0", "1":
        (keys / staged_or_primary).write_bytes(Fernet.generate_key())
    manage("keystone-manage", "db_sync")
    manage(
        *("keystone-manage", "bootstrap"),
        *("--bootstrap-password", CLOUD["admin"]["password"]),
        *("--bootstrap-region-id", CLOUD["region"]),
        *("--bootstrap-internal-url", internal_url("identity") + "/v3"),
    )


def nova() -> None:
    manage("nova-manage", "api_db", "sync")
    manage("nova-manage", "cell_v2", "map_cell0")
    manage("nova-manage", "cell_v2", "create_cell", "--name", "cell1")
    manage("nova-manage", "db", "sync")


def octavia() -> None:
    manage("octavia-db-manage", "upgrade", "head")
    processes.run(
        "amphora-ca",
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"),
        *("-days", "3650", "-subj", "/CN=amphorae"),
        *("-keyout", f"{STATE}/amphora-ca.key", "-out", f"{STATE}/amphora-ca.pem"),
    )


def create() -> None:
    with database.connect() as connection, connection.cursor() as cursor:
        for name in DATABASES:
            cursor.execute(f"CREATE DATABASE {name}")
    with ThreadPoolExecutor(max_workers=3) as pool:
        jobs = [
            pool.submit(manage, "neutron-db-manage", "upgrade", "heads"),
            pool.submit(nova),
            pool.submit(keystone),
            pool.submit(octavia),
            pool.submit(manage, "cinder-manage", "db", "sync"),
            pool.submit(manage, "glance-manage", "db_sync"),
            pool.submit(manage, "placement-manage", "db", "sync"),
        ]
    for job in jobs:
        job.result()
