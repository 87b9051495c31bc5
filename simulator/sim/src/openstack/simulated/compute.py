"""Nova: its API, conductor and scheduler, and a compute service for each host."""

import importlib
from functools import partial
from pathlib import Path

# It patches the standard library for eventlet, so it comes first.
import nova.cmd
import nova.db.main.api
import nova.virt
from nova import config, objects, service
from nova.api import wsgi
from nova.conductor import rpcapi
from oslo_config import cfg
from oslo_log import log

from . import HOSTS, STATE, parts, serving


def api() -> None:
    application = wsgi.Loader().load_app("osapi_compute")
    serving.with_eventlet("compute", serving.paged(application, "max_limit", "api"))


def run(name: str, topic: str) -> None:
    service.Service.create(binary=f"nova-{topic}", topic=topic).start()
    parts.stay(name)


def controller(topic: str) -> None:
    parts.wait_for("rabbitmq", "accounts", "placement")
    run(topic, topic)


def host(name: str) -> None:
    (STATE / name / "instances").mkdir(parents=True, exist_ok=True)
    cfg.CONF.set_override("host", name)
    cfg.CONF.set_override("state_path", str((STATE / name).resolve()))
    # A compute service reaches the database only through the conductor.
    cfg.CONF.set_override("connection", None, "api_database")
    nova.db.main.api.DISABLE_DB_ACCESS = True
    objects.base.NovaObject.indirection_api = rpcapi.ConductorAPI()
    parts.wait_for("conductor", "scheduler")
    run(name, "compute")


config.parse_args(["nova", "--config-file", "etc/nova.conf"])
log.setup(cfg.CONF, "nova")
objects.register_all()
objects.Service.enable_min_version_cache()
# Nova looks for its back end only in this package.
nova.virt.__path__.append(str(Path(__file__).parent))
for shared in "compute.manager", "conductor.manager", "virt.hypervisor":
    importlib.import_module(f"nova.{shared}")
parts.fork(
    api,
    partial(controller, "conductor"),
    partial(controller, "scheduler"),
    *(partial(host, name) for name in HOSTS),
)
