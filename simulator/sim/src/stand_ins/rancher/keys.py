"""The keys of config.yaml, which are also the flags."""

from fnmatch import fnmatchcase

from .product import K3S, MINOR


def words(both: str, k3s: str = "", rke2: str = "") -> list[str]:
    return f"{both} {k3s if K3S else rke2}".split()


AGENT = words(
    """server token token-file node-name node-ip node-external-ip node-label node-taint
    kubelet-arg kube-proxy-arg pause-image resolv-conf""",
    k3s="flannel-iface",
    rke2="cloud-provider-name",
)
SERVER = words(
    """agent-token agent-token-file tls-san advertise-address cluster-cidr service-cidr
    cluster-dns cluster-domain service-node-port-range cluster-reset cluster-reset-restore-path
    disable disable-cloud-controller disable-kube-proxy secrets-encryption etcd-arg
    kube-apiserver-arg kube-controller-manager-arg kube-scheduler-arg write-kubeconfig-mode
    etcd-disable-snapshots etcd-s3""",
    k3s="cluster-init disable-network-policy flannel-backend",
    rke2="cni",
)

# The real programs know these too. Here they change nothing.
IDLE_AGENT = words(
    """data-dir debug v vmodule log alsologtostderr bind-address with-node-id selinux snapshotter
    private-registry airgap-extra-registry disable-default-registry-endpoint lb-server-port
    container-runtime-endpoint default-runtime nonroot-devices protect-kernel-defaults enable-pprof
    image-credential-provider-bin-dir image-credential-provider-config node-??ternal-dns""",
    k3s="""docker rootless prefer-bundled-bin flannel-conf flannel-cni-conf vpn-auth vpn-auth-file
    image-service-endpoint disable-apiserver-lb""",
    rke2="""profile audit-policy-file pod-security-admission-config-file cloud-provider-config
    kubelet-path control-plane-* *-extra-env *-extra-mount *-image system-default-registry
    node-name-from-cloud-provider-metadata""",
)
IDLE_SERVER = words(
    """etcd-snapshot-* etcd-s3-* etcd-expose-metrics datastore-* egress-selector-mode
    disable-agent disable-apiserver disable-controller-manager disable-scheduler disable-etcd
    embedded-registry supervisor-metrics system-default-registry servicelb-namespace helm-job-image
    helm-controller-arg tls-san-security secrets-encryption-provider write-kubeconfig
    write-kubeconfig-group write-kubeconfig-name kube-cloud-controller-manager-arg""",
    k3s="""https-listen-port supervisor-port advertise-port apiserver-port apiserver-bind-address
    flannel-ipv6-masq flannel-external-ip disable-helm-controller default-local-storage-path
    kube-controller-arg kube-cloud-controller-arg kine-tls""",
    rke2="enable-servicelb ingress-controller prime",
)
AFTER_1_24 = words(
    """disable-default-registry-endpoint default-runtime nonroot-devices node-??ternal-dns
    embedded-registry supervisor-metrics helm-controller-arg secrets-encryption-provider
    write-kubeconfig-group write-kubeconfig-name ingress-controller prime""",
    rke2="with-node-id datastore-* pod-security-admission-config-file",
)


def among(key: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def is_imitated(key: str, command: str) -> bool:
    return key in AGENT or (command == "server" and key in SERVER)


def is_known(key: str, command: str) -> bool:
    if MINOR == 24 and among(key, AFTER_1_24):
        return False
    idle = IDLE_AGENT + (IDLE_SERVER if command == "server" else [])
    return is_imitated(key, command) or among(key, idle)
