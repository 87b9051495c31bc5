"""The packaged add-ons: each is on unless `disable` names it. Only their first objects are made."""

from typing import Any

from .config import Config
from .kube import Api
from .product import K3S, MINOR, RELEASE

JOBS = "/apis/batch/v1/namespaces/kube-system/jobs"
STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
# Those that are not needed to bring nodes up, with the first minor version that has them.
RKE2_CHARTS = {
    "rke2-ingress-nginx": 24,
    "rke2-metrics-server": 24,
    "rke2-snapshot-controller": 25,
    "rke2-snapshot-controller-crd": 25,
    "rke2-runtimeclasses": 31,
    "rke2-security-responder": 37,
}


def charts(config: Config) -> list[str]:
    shipped = {"traefik": 24} if K3S else RKE2_CHARTS
    return [
        name
        for name, since in shipped.items()
        if since <= MINOR and name not in config.split("disable")
    ]


def install_job(chart: str) -> Any:
    """It tolerates no taint. Since April 2026 it is critical, in releases for 1.33 and later."""
    labels = {"helmcharts.helm.cattle.io/chart": chart}
    pod = {
        "restartPolicy": "OnFailure",
        "containers": [{"name": "helm", "image": RELEASE["pause"], "args": ["-V"]}],
    } | ({"priorityClassName": "system-cluster-critical"} if MINOR >= 33 else {})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": f"helm-install-{chart}", "labels": labels},
        "spec": {"template": {"metadata": {"labels": labels}, "spec": pod}},
    }


def deploy(config: Config, api: Api) -> None:
    for job in map(install_job, charts(config)):
        if not api.call("GET", f"{JOBS}/{job['metadata']['name']}"):
            api.apply(JOBS, job)
    if K3S and "local-storage" not in config.split("disable"):
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        storage = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": "local-path", "annotations": default},
            "provisioner": "rancher.io/local-path",
        }
        api.apply(STORAGE_CLASSES, storage)
