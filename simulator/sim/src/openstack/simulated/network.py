"""Neutron, without agents."""

import sys

# It patches the standard library for eventlet, so it comes first.
import neutron.cmd.eventlet  # noqa: F401
from neutron import server
from neutron.server import api

from . import serving

sys.argv[1:] = ["--config-file", "etc/neutron.conf"]
application = server.boot_server(api.api_server)
serving.with_eventlet(
    "network", serving.paged(application, "pagination_max_limit", None)
)
