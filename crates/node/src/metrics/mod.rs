//! The components' metrics, for a Prometheus in the cluster.
//!
//! The components listen on loopback, where their health checks expect them. systemd's TCP proxy
//! forwards the same ports from the machine's private address, so their own TLS and authorization apply.

mod objects;

use kedger_spec::{Distro, EtcdCluster, Flags, Role, Spec};

pub use self::objects::{endpoints, services};
use crate::defaults::OwnFlags;
use crate::ports::{self, CONTROLLER_MANAGER, SCHEDULER};
use crate::quote::fill;
use crate::setup::{script, unit};
use crate::{File, Node};

/// A component that serves metrics.
struct Target<'a> {
    /// As kube-prometheus-stack names its job.
    job: String,
    port: u16,
    is_on_workers: bool,
    /// Its flags from the manifest, their key in k3s's and rke2's configuration, and the one that
    /// gives it another address.
    listen: (Option<&'a Flags>, &'static str, &'static str),
    /// Whether the manifest has it listen elsewhere by a field.
    has_own_address: bool,
}

fn targets(spec: &Spec) -> Vec<Target<'_>> {
    let components = &spec.components;
    let target = |job: &str, port, listen| Target {
        job: job.to_owned(),
        port,
        is_on_workers: false,
        listen,
        has_own_address: false,
    };
    let etcd = |cluster: &EtcdCluster| {
        let job = match cluster.name.as_str() {
            "main" => "kube-etcd".to_owned(),
            other => format!("etcd-{other}"),
        };
        let listen = (None, "etcd-arg", "listen-metrics-urls");
        let port = ports::etcd_health_port(spec, cluster);
        let mut urls = cluster.metrics_urls.values();
        Target {
            has_own_address: urls.any(|it| it.port() == port && !it.ip().is_loopback()),
            ..target(&job, port, listen)
        }
    };
    let scheduler = (
        Some(&components.scheduler),
        "kube-scheduler-arg",
        "bind-address",
    );
    let manager = Some(&components.controller_manager);
    let manager = (manager, "kube-controller-manager-arg", "bind-address");
    let proxy = (
        Some(&components.proxy),
        "kube-proxy-arg",
        "metrics-bind-address",
    );
    let mut targets = vec![
        target("kube-scheduler", SCHEDULER, scheduler),
        target("kube-controller-manager", CONTROLLER_MANAGER, manager),
    ];
    targets.extend(spec.etcd.iter().map(etcd));
    targets.extend(spec.kube_proxy.then(|| Target {
        is_on_workers: true,
        ..target("kube-proxy", ports::kube_proxy_metrics(spec), proxy)
    }));
    targets.retain(|_| spec.monitoring.is_some());
    targets
}

impl Target<'_> {
    /// Whether the operator has chosen where it listens. A proxy could then take its port.
    fn listens_by_itself(&self, node: &Node) -> bool {
        let (fields, key, flag) = self.listen;
        let mut configs = crate::defaults::own_configs(node).into_iter();
        let is_exposed = node.spec.distribution != Distro::Kubernetes
            && key == "etcd-arg"
            && configs.any(|it| it.get("etcd-expose-metrics").is_some_and(|on| on != false));
        self.has_own_address
            || is_exposed
            || OwnFlags::of(node, fields.unwrap_or(&Flags::default()), key).has(flag)
    }
}

/// The unit that forwards the ports. It is there without any ports too, so that they can be closed.
pub(crate) fn files(node: &Node) -> [File; 2] {
    let mut targets = targets(node.spec);
    targets.retain(|it| it.is_on_workers || node.group.role == Role::ControlPlane);
    targets.retain(|it| !it.listens_by_itself(node));
    let ports = Vec::from_iter(targets.iter().map(|it| it.port.to_string())).join(" ");
    let text = fill(include_str!("metrics.service"), &[("ports", &ports)]);
    [
        script("metrics", include_str!("metrics.sh")),
        unit("kedger-metrics", text),
    ]
}
