//! The keys of k3s's and rke2's `config.yaml`, as of their releases for Kubernetes 1.36.
//!
//! Both skip a key that they do not know, with a line in a log that nobody reads.

use crate::Distro;

const EVERY_NODE: &str = "
    airgap-extra-registry alsologtostderr bind-address container-runtime-endpoint data-dir debug
    default-runtime disable-default-registry-endpoint enable-pprof
    image-credential-provider-bin-dir image-credential-provider-config kube-proxy-arg kubelet-arg
    lb-server-port log node-external-dns node-external-ip node-internal-dns node-ip node-label
    node-name node-taint nonroot-devices pause-image private-registry protect-kernel-defaults
    resolv-conf selinux server snapshotter token token-file v vmodule with-node-id";

const EVERY_SERVER: &str = "
    advertise-address agent-token agent-token-file cluster-cidr cluster-dns cluster-domain
    cluster-reset cluster-reset-restore-path datastore-cafile datastore-certfile
    datastore-endpoint datastore-keyfile disable disable-agent disable-apiserver
    disable-cloud-controller disable-controller-manager disable-etcd disable-kube-proxy
    disable-scheduler egress-selector-mode embedded-registry etcd-arg etcd-disable-snapshots
    etcd-expose-metrics etcd-s3 etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type
    etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-insecure
    etcd-s3-proxy etcd-s3-region etcd-s3-retention etcd-s3-secret-key etcd-s3-session-token
    etcd-s3-skip-ssl-verify etcd-s3-timeout etcd-snapshot-compress etcd-snapshot-dir
    etcd-snapshot-name etcd-snapshot-reconcile-interval etcd-snapshot-retention
    etcd-snapshot-schedule-cron helm-controller-arg helm-job-image kube-apiserver-arg
    kube-cloud-controller-manager-arg kube-controller-manager-arg kube-scheduler-arg
    secrets-encryption secrets-encryption-provider service-cidr service-node-port-range
    servicelb-namespace supervisor-metrics tls-san tls-san-security write-kubeconfig
    write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name";

const K3S_NODE: &str = "
    docker flannel-cni-conf flannel-conf flannel-iface image-service-endpoint prefer-bundled-bin
    rootless vpn-auth vpn-auth-file";

const K3S_SERVER: &str = "
    advertise-port apiserver-bind-address apiserver-port cluster-init default-local-storage-path
    disable-helm-controller disable-network-policy flannel-backend flannel-external-ip
    flannel-ipv6-masq https-listen-port kine-tls kube-cloud-controller-arg kube-controller-arg
    supervisor-port";

const K3S_AGENT: &str = "
    disable-apiserver-lb";

const RKE2_NODE: &str = "
    audit-policy-file cloud-controller-manager-extra-env cloud-controller-manager-extra-mount
    cloud-controller-manager-image cloud-provider-config cloud-provider-name
    control-plane-probe-configuration control-plane-resource-limits
    control-plane-resource-requests etcd-extra-env etcd-extra-mount etcd-image
    kube-apiserver-extra-env kube-apiserver-extra-mount kube-apiserver-image
    kube-controller-manager-extra-env kube-controller-manager-extra-mount
    kube-controller-manager-image kube-proxy-extra-env kube-proxy-extra-mount kube-proxy-image
    kube-scheduler-extra-env kube-scheduler-extra-mount kube-scheduler-image kubelet-path
    node-name-from-cloud-provider-metadata pod-security-admission-config-file profile
    runtime-image";

const RKE2_SERVER: &str = "
    cni enable-servicelb ingress-controller prime";

const ALL_BUT_K3S_AGENT: &str = "
    system-default-registry";

/// A server that differs from the others in one of these cannot join them.
pub(crate) const CRITICAL_KEYS: [&str; 11] = [
    "disable-helm-controller",
    "disable-network-policy",
    "egress-selector-mode",
    "embedded-registry",
    "enable-servicelb",
    "flannel-backend",
    "flannel-external-ip",
    "flannel-ipv6-masq",
    "secrets-encryption",
    "secrets-encryption-provider",
    "supervisor-metrics",
];

/// The keys that kedger sets itself, each with a hint for the operator.
const OWN: [(&str, &str); 12] = [
    (
        "cluster-init server token token-file agent-token agent-token-file",
        "kedger bootstraps the cluster and creates its tokens",
    ),
    (
        "node-name with-node-id node-name-from-cloud-provider-metadata node-ip advertise-address bind-address",
        "a node has its machine's name and address",
    ),
    (
        "advertise-port https-listen-port supervisor-port apiserver-port apiserver-bind-address",
        "the load balancer and the firewalls are set up for the usual ports",
    ),
    ("cluster-cidr", "set spec.podCIDR"),
    ("service-cidr cluster-dns", "set spec.serviceClusterIPRange"),
    ("cluster-domain", "set spec.clusterDNSDomain"),
    ("cni", "set spec.networking"),
    ("disable-kube-proxy", "set spec.kubeProxy.enabled"),
    (
        "disable-cloud-controller cloud-provider-name cloud-provider-config",
        "kedger installs the cloud's own controller",
    ),
    (
        "data-dir datastore-endpoint datastore-cafile datastore-certfile datastore-keyfile disable-etcd \
         disable-apiserver disable-agent disable-controller-manager disable-scheduler rootless",
        "every control plane is a whole server, with embedded etcd on its volume",
    ),
    (
        "cluster-reset cluster-reset-restore-path",
        "use `kedger restore cluster`",
    ),
    (
        "private-registry",
        "put the file's content under registries",
    ),
];

/// Every key that a server, or else an agent, of that distribution takes.
pub fn config_keys(distro: Distro, is_server: bool) -> impl Iterator<Item = &'static str> + Clone {
    let lists: &[&str] = match (distro, is_server) {
        (Distro::Kubernetes, _) => &[],
        (Distro::K3s, false) => &[EVERY_NODE, K3S_NODE, K3S_AGENT],
        (Distro::K3s, true) => &[
            EVERY_NODE,
            ALL_BUT_K3S_AGENT,
            EVERY_SERVER,
            K3S_NODE,
            K3S_SERVER,
        ],
        (Distro::Rke2, false) => &[EVERY_NODE, ALL_BUT_K3S_AGENT, RKE2_NODE],
        (Distro::Rke2, true) => &[
            EVERY_NODE,
            ALL_BUT_K3S_AGENT,
            EVERY_SERVER,
            RKE2_NODE,
            RKE2_SERVER,
        ],
    };
    lists.iter().flat_map(|list| list.split_whitespace())
}

/// Why a manifest cannot set that key, if it cannot.
pub fn own_config_key(key: &str) -> Option<&'static str> {
    let has = |keys: &str| keys.split_whitespace().any(|own| own == key);
    OWN.iter().find(|(keys, _)| has(keys)).map(|(_, why)| *why)
}
