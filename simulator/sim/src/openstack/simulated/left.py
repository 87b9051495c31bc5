"""Prints what the user has, as a JSON list of kinds and names.

It reads the databases, since the command may have changed passwords, endpoints or page sizes.
"""

import json

from . import CLOUD, database

PROJECT = "project_id IN (SELECT id FROM keystone.project WHERE name = %(project)s)"
USER = "user_id IN (SELECT user_id FROM keystone.local_user WHERE name = %(name)s)"
LIVE = f"deleted = 0 AND {PROJECT}"
# Kind, table, the column with its name, the one with its ID, and which rows count.
KINDS = (
    ("server", "nova.instances", "display_name", "uuid", LIVE),
    # Those that no host would take.
    ("server", "nova_cell0.instances", "display_name", "uuid", LIVE),
    # Those that have no host yet.
    ("server", "nova_api.build_requests", "NULL", "instance_uuid", PROJECT),
    ("server_group", "nova_api.instance_groups", "name", "uuid", PROJECT),
    ("keypair", "nova_api.key_pairs", "name", "name", USER),
    ("volume", "cinder.volumes", "display_name", "id", LIVE),
    ("snapshot", "cinder.snapshots", "display_name", "id", LIVE),
    ("network", "neutron.networks", "name", "id", PROJECT),
    ("subnet", "neutron.subnets", "name", "id", PROJECT),
    ("router", "neutron.routers", "name", "id", PROJECT),
    ("port", "neutron.ports", "name", "id", PROJECT),
    ("floating_ip", "neutron.floatingips", "floating_ip_address", "id", PROJECT),
    (
        *("security_group", "neutron.securitygroups", "name", "id"),
        f"name != 'default' AND {PROJECT}",
    ),
    (
        *("load_balancer", "octavia.load_balancer", "name", "id"),
        f"provisioning_status != 'DELETED' AND {PROJECT}",
    ),
    ("application_credential", "keystone.application_credential", "name", "id", USER),
)

left = []
with database.connect() as connection, connection.cursor() as cursor:
    for kind, table, name, identifier, rows in KINDS:
        query = f"SELECT {name}, {identifier} FROM {table} WHERE {rows} ORDER BY 1, 2"
        cursor.execute(query, CLOUD["user"])
        left += [{"kind": kind, "name": row[0] or row[1]} for row in cursor]
print(json.dumps(left))
