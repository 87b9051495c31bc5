//! Reserved memory, a limit on pods' processes, graceful shutdown, and the kernel's inotify limits.

use std::collections::BTreeMap;

use kedger_spec::{Distro, Role, parse_duration};
use serde_json::{Value, json};

use super::OwnFlags;
use crate::setup::script;
use crate::{File, Node};

const SHUTDOWN: &str = "shutdownGracePeriod";
const SHUTDOWN_SECONDS: u64 = 30;
const CIPHERS: [&str; 6] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
];

/// Entries for the kubelet's configuration by their dotted paths: the defaults, overridden by the
/// operator's. The operator's flags win over both, since a kubelet gives flags precedence.
pub(crate) fn config(node: &Node) -> BTreeMap<String, Value> {
    let (own, flags) = (&node.group.customization.kubelet_config, own_flags(node));
    if has_own_config_file(node, &flags) {
        return own.clone();
    }
    let mut defaults = vec![("podPidsLimit", json!(4096))];
    // A kubelet does not start if a shutdown grace period is set without its feature gate, or is
    // shorter than the period for critical pods.
    let mut gates = flags.values("feature-gates").flat_map(|it| it.split(','));
    if !own.contains_key(SHUTDOWN) && !gates.any(|it| it.trim() == "GracefulNodeShutdown=false") {
        defaults.extend([
            (SHUTDOWN, json!(format!("{SHUTDOWN_SECONDS}s"))),
            ("shutdownGracePeriodCriticalPods", json!("10s")),
        ]);
    }
    if node.spec.distribution != Distro::Kubernetes {
        // The eviction thresholds of k3s and rke2 are these two for the disk, and none for memory.
        let thresholds = json!({ "memory.available": "100Mi", "imagefs.available": "5%", "nodefs.available": "5%" });
        defaults.push(("evictionHard", thresholds));
    }
    if node.spec.distribution == Distro::Rke2 {
        // Only rke2's CIS benchmark scores this.
        defaults.push(("tlsCipherSuites", json!(CIPHERS)));
    }
    let defaults = defaults.into_iter();
    let defaults = defaults.map(|(path, value)| (path.to_owned(), value));
    defaults.chain(own.clone()).collect()
}

/// What the kubelet's unit runs before each start: only the machine knows how much memory it has.
pub(crate) fn limits_script() -> File {
    script("limits", include_str!("limits.sh"))
}

/// That script's argument: the MiB to reserve besides a share of the memory, or `none`.
pub(crate) fn reserved_base(node: &Node) -> &'static str {
    let flags = own_flags(node);
    let reserves_memory = (flags.values("system-reserved")).any(|it| it.contains("memory="));
    if reserves_memory || flags.has("kube-reserved") || has_own_config_file(node, &flags) {
        return "none";
    }
    match (node.group.role, node.spec.distribution) {
        // rke2's control plane is pods, which have requests of their own.
        (Role::ControlPlane, Distro::Kubernetes | Distro::K3s) => "1280",
        _ => "256",
    }
}

/// Lets logind wait for the pods. The kubelet writes such a file too, but that of
/// unattended-upgrades sorts after it and allows 30 seconds.
pub(crate) fn logind_config(node: &Node) -> File {
    let own = node.group.customization.kubelet_config.get(SHUTDOWN);
    let own = own.and_then(|period| parse_duration(period.as_str()?).ok());
    let seconds = own.map_or(0, |period| period.as_secs());
    File::plain(
        "/etc/systemd/logind.conf.d/zz-kedger.conf",
        format!(
            "[Login]\nInhibitDelayMaxSec={}\n",
            seconds.max(SHUTDOWN_SECONDS)
        ),
    )
}

fn own_flags(node: &Node) -> OwnFlags {
    OwnFlags::of(node, &node.group.customization.kubelet, "kubelet-arg")
}

/// k3s and rke2 can be given whole configuration files, which may say anything.
fn has_own_config_file(node: &Node, flags: &OwnFlags) -> bool {
    let mut assets = node.group.customization.files.keys();
    flags.has("config")
        || flags.has("config-dir")
        || assets.any(|path| path.contains("/agent/etc/kubelet.conf.d/"))
}
