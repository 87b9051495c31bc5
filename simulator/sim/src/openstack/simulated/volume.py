"""Cinder: its API, its scheduler and one volume service."""

import importlib

# It patches the standard library for eventlet, so it comes first.
import cinder.cmd.volume  # noqa: F401
from cinder import coordination, objects, rpc, service
from cinder.common import config
from oslo_config import cfg
from oslo_log import log
from oslo_service import wsgi

from . import parts, serving


def api() -> None:
    config.set_middleware_defaults()
    coordination.COORDINATOR.start()
    rpc.init(cfg.CONF)
    application = wsgi.Loader(cfg.CONF).load_app("osapi_volume")
    serving.with_eventlet("volume", serving.paged(application, "osapi_max_limit", None))


def scheduler() -> None:
    parts.wait_for("rabbitmq")
    service.Service.create(binary="cinder-scheduler").start()
    parts.stay("volume-scheduler")


def back_end() -> None:
    # It tells the scheduler of its capacity as it starts.
    parts.wait_for("volume-scheduler")
    (name,) = cfg.CONF.enabled_backends
    service.Service.create(
        host=f"{cfg.CONF.host}@{name}",
        service_name=name,
        binary="cinder-volume",
        coordination=True,
    ).start()
    parts.stay("volume-back-end")


objects.register_all()
cfg.CONF(["--config-file", "etc/cinder.conf"], project="cinder")
log.setup(cfg.CONF, "cinder")
importlib.import_module("cinder.volume.manager")
parts.fork(api, scheduler, back_end)
