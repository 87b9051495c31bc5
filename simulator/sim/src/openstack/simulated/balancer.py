"""Octavia: its API and its worker."""

from octavia.api import app
from octavia.common import service
from octavia.controller.queue.v2 import consumer
from oslo_config import cfg

from . import MANAGEMENT_NETWORK, parts, serving

ARGUMENTS = ["octavia", "--config-file", "etc/octavia.conf"]


def api() -> None:
    application = app.setup_app(argv=ARGUMENTS)
    paged = serving.paged(application, "pagination_max_limit", "api_settings")
    serving.with_threads("load-balancer", paged)


def worker() -> None:
    service.prepare_service(ARGUMENTS)
    parts.wait_for("rabbitmq", "seed")
    networks = [MANAGEMENT_NETWORK.read_text()]
    cfg.CONF.set_override("amp_boot_network_list", networks, "controller_worker")
    consumer.ConsumerService(0, cfg.CONF).run()
    parts.stay("balancer-worker")


parts.fork(api, worker)
