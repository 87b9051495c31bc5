"""`server`"""

import contextlib
import threading

from . import (
    agent,
    bootstrap,
    control_plane,
    credentials,
    datastore,
    overlay,
    packaged,
    processes,
    programs,
    static_pods,
    supervisor,
    tokens,
)
from .config import Config
from .controllers import Controllers, Learners
from .datastore import Member
from .etcd import Client
from .kube import Api
from .processes import until
from .product import (
    DATA,
    K3S,
    MINOR,
    NAME,
    SERVER,
    SUPERVISOR_PORT,
    TLS,
    Refusal,
    log,
    write,
)
from .tokens import Supervisor
from .web import Status

FORCE_RESTART = DATA / "force-restart"


def run(config: Config) -> None:
    check(config)
    programs.install(programs.NODE + programs.CONTROL_PLANE)
    if not K3S:
        clear_old_pods(config)
    if config.flag("cluster-reset"):
        reset(config)
        return
    is_etcd = uses_etcd(config)
    was_reset = datastore.RESET_FLAG.exists()
    joined = obtain_shared_files(config) if is_etcd else None
    credentials.ensure(config)
    credentials.publish(config)
    if datastore.TOMBSTONE.exists():
        log("tombstone file has been detected, removing data dir to rejoin the cluster")
        datastore.set_aside()

    store = Client("https://127.0.0.1:2379" if is_etcd else datastore.PRIVATE_URL)
    api = Api(credentials.LOCAL_API, credentials.SERVER_CA, TLS / "client-admin.crt")
    routes = supervisor.Routes(config, store if is_etcd else None, api)
    supervisor.serve(routes)
    has_runtime = start_agent(config)

    member = Member(config) if is_etcd else None
    if joined and not datastore.is_initialized():
        has_runtime.wait()
    start_datastore(member, store, joined)
    learners = Learners(store) if is_etcd else None
    start_control_plane(config, store, api)
    routes.api_is_ready.set()
    Controllers(config, api, member, learners)
    until(
        "Failed to record the node's password",
        lambda: record_password(config, api, was_reset),
    )
    log(f"{NAME} is up and running")
    processes.notify_ready()
    threading.Event().wait()


def check(config: Config) -> None:
    snapshot = config.text("cluster-reset-restore-path")
    if snapshot and not config.flag("cluster-reset"):
        raise Refusal(
            "invalid flag use; --cluster-reset required with --cluster-reset-restore-path"
        )
    if config.flag("cluster-reset") and config.text("server"):
        raise Refusal("cannot perform cluster-reset while server URL is set")
    # Here the real ones overlook token-file.
    if snapshot and not config.text("token") and not (SERVER / "token").exists():
        raise Refusal(
            f"{SERVER}/token does not exist, please pass --token to complete the restoration"
        )


def uses_etcd(config: Config) -> bool:
    asked = not K3S or config.flag("cluster-init") or bool(config.text("server"))
    if asked and datastore.PRIVATE_FOLDER.exists():
        raise Refusal("stand-in: moving from SQLite to etcd is not imitated")
    return asked or datastore.is_initialized()


def clear_old_pods(config: Config) -> None:
    rejoins = MINOR > 24 and not datastore.NAME_FILE.exists()
    if FORCE_RESTART.exists() or config.flag("cluster-reset") or rejoins:
        static_pods.remove_and_kill()
    FORCE_RESTART.unlink(missing_ok=True)


def password(config: Config) -> str:
    token, file = config.secret("token"), SERVER / "token"
    token = token or (file.read_text().strip() if file.exists() else "")
    return tokens.parse(token)[1] if token else ""


def obtain_shared_files(config: Config) -> Supervisor | None:
    """Returns the server to join, if there is one and it answers."""
    url, token = config.text("server"), config.secret("token")
    if datastore.is_initialized():
        return reconcile(config, url, token)
    if not url:
        log("Managed etcd cluster initializing")
        return None
    if not token:
        raise Refusal("token is required to join a cluster")
    joined = Supervisor(url, token, "server")
    as_agent = Supervisor(url, config.secret("agent-token") or token, "node")
    bootstrap.compare(config.critical(), as_agent.get("config"))
    bootstrap.reconcile(joined.get("server-bootstrap"))
    return joined


def reconcile(config: Config, url: str, token: str) -> Supervisor | None:
    log("Managed etcd cluster bootstrap already complete and initialized")
    joined = None
    with contextlib.suppress(Refusal):
        joined = Supervisor(url, token, "server")
        if MINOR > 24:
            bootstrap.reconcile(joined.get("server-bootstrap"))
            return joined
    if not bootstrap.has_folders():
        log(
            "One or more certificate directories do not exist; the datastore is not read",
            "warning",
        )
    elif password(config):
        with datastore.copy() as store:
            bootstrap.reconcile(bootstrap.load(store, password(config)))
    return joined


def start_agent(config: Config) -> threading.Event:
    """The event is set once containerd runs and has its images."""
    has_runtime = threading.Event()
    url = f"https://127.0.0.1:{SUPERVISOR_PORT}"
    node = agent.Node(
        config, url, credentials.passwords()["node"], credentials.LOCAL_API
    )
    processes.background(node.start, has_runtime)
    return has_runtime


def start_datastore(
    member: Member | None, store: Client, joined: Supervisor | None
) -> None:
    if member:
        member.start(joined)
        until("Failed to test etcd connection", lambda: member.check(store))
    else:
        processes.keep(datastore.private_command(datastore.PRIVATE_FOLDER))
    until("Failed to save bootstrap data", lambda: bootstrap.save_once(store))


def start_control_plane(config: Config, store: Client, api: Api) -> None:
    if mark := control_plane.start_api(config, store.url):
        until("Waiting for the API server's pod", lambda: static_pods.check(mark), 0.5)
    until("Waiting for API server to become available", api.check, 0.3)
    control_plane.start_controllers(config)
    until("Failed to apply roles", lambda: control_plane.grant(api))
    until("Failed to deploy the packaged add-ons", lambda: packaged.deploy(config, api))
    if config.shared()["canal"]:
        until("Failed to configure Canal", lambda: overlay.publish_canal_values(api))


def record_password(config: Config, api: Api, was_reset: bool) -> None:
    if was_reset:
        api.call(
            "DELETE",
            f"{supervisor.SECRETS}/{supervisor.password_secret(config.name())}",
        )
    try:
        supervisor.verify_password(api, config.name(), agent.own_password())
    except Status as error:
        if error.code != 403:
            raise
        log(f"Deferred node password secret validation failed: {error}", "warning")


def reset(config: Config) -> None:
    snapshot = config.text("cluster-reset-restore-path")
    if snapshot and config.flag("etcd-s3"):
        raise Refusal(
            f"stand-in: {snapshot} would be fetched from S3, which is not imitated"
        )
    if snapshot and not K3S:
        write(FORCE_RESTART, "")
    credentials.ensure(config)
    with Member(config).reset(snapshot) as store:
        files = bootstrap.load(store, password(config))
    credentials.back_up()
    bootstrap.reconcile(files, overwrite=True)
    credentials.ensure(config)
    credentials.publish(config)
    log(
        "Managed etcd cluster membership has been reset, restart without --cluster-reset flag now"
    )
