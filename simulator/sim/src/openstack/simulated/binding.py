"""Neutron's back end."""

from typing import Any

from neutron_lib.plugins.ml2 import api


class BindEveryPort(api.MechanismDriver):
    """Reports a port as plugged in as soon as it has a host."""

    connectivity = "l2"

    def initialize(self) -> None:
        pass

    def bind_port(self, context: Any) -> None:
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")
