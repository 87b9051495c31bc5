"""A STAND-IN for Octavia's OVN provider, which would need a running OVN.

It refuses what ovn-octavia-provider of 2025.1 refuses, and has an amphora do the rest.
"""

from collections.abc import Collection
from typing import Any

from octavia.api.drivers.amphora_driver.v2.driver import AmphoraProviderDriver
from octavia_lib.api.drivers import exceptions
from octavia_lib.api.drivers.provider_base import ProviderDriver

PROTOCOLS = {"TCP", "UDP", "SCTP"}


def refuse(what: str) -> None:
    message = f"OVN provider does not support {what}"
    raise exceptions.UnsupportedOptionError(
        user_fault_string=message, operator_fault_string=message
    )


def check(value: Any, supported: Collection[str], what: str) -> None:
    # A field that a request leaves out is false.
    if value and value not in supported:
        refuse(f"{value} {what}")


def check_listener(listener: Any) -> None:
    check(listener.protocol, PROTOCOLS, "protocol")
    if listener.allowed_cidrs:
        refuse("allowed_cidrs option")


def check_member(member: Any) -> None:
    if member.monitor_address or member.monitor_port:
        refuse("monitor options")


def check_monitor(monitor: Any) -> None:
    check(monitor.type, {"TCP", "UDP-CONNECT"}, "health monitor type")


def check_pool(pool: Any) -> None:
    check(pool.protocol, PROTOCOLS, "protocol")
    check(pool.lb_algorithm, {"SOURCE_IP_PORT"}, "algorithm")
    if pool.session_persistence:
        check(pool.session_persistence["type"], {"SOURCE_IP"}, "session persistence")
    if pool.healthmonitor:
        check_monitor(pool.healthmonitor)
    for member in pool.members or []:
        check_member(member)


class OvnStandIn(AmphoraProviderDriver):
    # The base class answers that these are not implemented.
    get_supported_flavor_metadata = ProviderDriver.get_supported_flavor_metadata
    validate_flavor = ProviderDriver.validate_flavor
    validate_availability_zone = ProviderDriver.validate_availability_zone
    l7policy_create = ProviderDriver.l7policy_create

    def _validate_pool_algorithm(self, pool: Any) -> None:
        """An amphora's algorithms are not the ones that count."""

    def create_vip_port(
        self, loadbalancer_id: str, project_id: str, vip: Any, additional: Any
    ) -> Any:
        # The real one always makes a port, and fails if the address is taken.
        own = {key: value for key, value in vip.items() if key != "vip_port_id"}
        return super().create_vip_port(loadbalancer_id, project_id, own, additional)

    def loadbalancer_create(self, loadbalancer: Any) -> None:
        for listener in loadbalancer.listeners or []:
            check_listener(listener)
        for pool in loadbalancer.pools or []:
            check_pool(pool)
        super().loadbalancer_create(loadbalancer)

    def loadbalancer_failover(self, loadbalancer_id: str) -> None:
        refuse("loadbalancer failover")

    def listener_create(self, listener: Any) -> None:
        check_listener(listener)
        super().listener_create(listener)

    def listener_update(self, old_listener: Any, new_listener: Any) -> None:
        check_listener(new_listener)
        super().listener_update(old_listener, new_listener)

    def pool_create(self, pool: Any) -> None:
        check_pool(pool)
        super().pool_create(pool)

    def pool_update(self, old_pool: Any, new_pool: Any) -> None:
        check_pool(new_pool)
        super().pool_update(old_pool, new_pool)

    def member_create(self, member: Any) -> None:
        check_member(member)
        super().member_create(member)

    def member_update(self, old_member: Any, new_member: Any) -> None:
        check_member(new_member)
        super().member_update(old_member, new_member)

    def member_batch_update(self, pool_id: str, members: list[Any]) -> None:
        for member in members:
            check_member(member)
        super().member_batch_update(pool_id, members)

    def health_monitor_create(self, healthmonitor: Any) -> None:
        check_monitor(healthmonitor)
        super().health_monitor_create(healthmonitor)
