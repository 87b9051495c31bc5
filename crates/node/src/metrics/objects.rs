//! The Services through which Prometheus finds the metrics. The components are no pods, so the
//! Services have no selectors, and kedger writes their endpoints.

use std::net::Ipv4Addr;

use kedger_spec::{Role, Spec};
use serde_json::{Value, json};

use super::{Target, targets};

/// The name that kube-prometheus-stack's ServiceMonitors look for.
const PORT_NAME: &str = "http-metrics";

/// A headless Service for each component, with the labels that kube-prometheus-stack selects.
pub fn services(spec: &Spec) -> Vec<Value> {
    let service = |target: &Target| {
        let labels = json!({
            "app": format!("kube-prometheus-stack-{}", target.job),
            "jobLabel": target.job,
            "release": spec.monitoring,
        });
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata(target, labels),
            "spec": { "clusterIP": "None", "ports": [{ "name": PORT_NAME, "port": target.port, "protocol": "TCP" }] },
        })
    };
    targets(spec).iter().map(service).collect()
}

/// Their Endpoints, given each node's name, role and private address. The Prometheus operator reads
/// those by default, and Kubernetes mirrors them into EndpointSlices. Both go with their Service.
pub fn endpoints(spec: &Spec, nodes: &[(&str, Role, Ipv4Addr)]) -> Vec<Value> {
    let of_target = |target: &Target| {
        let serving = (nodes.iter())
            .filter(|(_, role, _)| target.is_on_workers || *role == Role::ControlPlane);
        let addresses =
            Vec::from_iter(serving.map(|(name, _, ip)| json!({ "ip": ip, "nodeName": name })));
        (!addresses.is_empty()).then(|| json!({
            "apiVersion": "v1",
            "kind": "Endpoints",
            "metadata": metadata(target, json!({ "jobLabel": target.job })),
            "subsets": [{ "addresses": addresses, "ports": [{ "name": PORT_NAME, "port": target.port, "protocol": "TCP" }] }],
        }))
    };
    targets(spec).iter().filter_map(of_target).collect()
}

fn metadata(target: &Target, labels: Value) -> Value {
    json!({ "name": format!("kedger-{}", target.job), "namespace": "kube-system", "labels": labels })
}
