//! Finds conflicts between the host ports of a chart's pods and those of the nodes' own units.

use std::collections::BTreeSet;

use kedger_mirror::{containers_of, pod_of};
use kedger_node::{HostPort, host_ports};
use kedger_spec::{Distro, Role, Spec};
use serde_json::Value;

/// The ports of every role in every distribution, since a chart's values are the same for all.
pub(crate) fn of_units(spec: &Spec) -> BTreeSet<HostPort> {
    let of = |distribution| {
        let spec = Spec {
            distribution,
            ..spec.clone()
        };
        let roles = [Role::ControlPlane, Role::Node].into_iter();
        roles.flat_map(move |role| host_ports(&spec, role))
    };
    let distributions = [Distro::Kubernetes, Distro::K3s, Distro::Rke2];
    distributions.into_iter().flat_map(of).collect()
}

/// A message for each port that both a workload and a unit use.
pub(crate) fn find(objects: &[Value], units: &BTreeSet<HostPort>) -> Vec<String> {
    let mut clashes = Vec::new();
    for object in objects {
        let wanted = of_pod(pod_of(object));
        let is_wanted = |port: &&HostPort| {
            wanted.contains(&(port.number.into(), port.protocol.to_string().as_str()))
        };
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
            .map(|text| text.as_str().unwrap_or_default());
        clashes.extend(units.iter().filter(is_wanted).map(|port| {
            let HostPort {
                number,
                protocol,
                unit,
            } = port;
            format!("{kind} {name} takes the host's {protocol} port {number}, which is {unit}'s")
        }));
    }
    clashes
}

/// On the host's network, a port that is declared or probed is the host's.
fn of_pod(pod: &Value) -> Vec<(u64, &str)> {
    let is_on_host = pod["hostNetwork"] == true;
    let mut ports = Vec::new();
    for container in containers_of(pod) {
        for port in container["ports"].as_array().into_iter().flatten() {
            let number = port[if is_on_host {
                "containerPort"
            } else {
                "hostPort"
            }]
            .as_u64();
            ports.extend(number.zip(port["protocol"].as_str().or(Some("TCP"))));
        }
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"];
        for probe in probes.iter().filter(|_| is_on_host) {
            let kinds = ["httpGet", "tcpSocket", "grpc"].into_iter();
            let numbers = kinds.filter_map(|kind| container[probe][kind]["port"].as_u64());
            ports.extend(numbers.map(|number| (number, "TCP")));
        }
    }
    ports
}

#[cfg(test)]
mod tests {
    use kedger_node::Protocol;
    use serde_json::json;

    use super::*;

    fn clashes(is_on_host: bool, container: &Value) -> Vec<String> {
        let etcd = HostPort {
            number: 8081,
            protocol: Protocol::Tcp,
            unit: "etcd-main".to_owned(),
        };
        let pod = json!({ "hostNetwork": is_on_host, "containers": [container] });
        let spec = json!({ "template": { "spec": pod } });
        let object = json!({ "kind": "DaemonSet", "metadata": { "name": "agent" }, "spec": spec });
        find(&[object], &[etcd].into())
    }

    #[test]
    fn a_port_clashes_only_where_it_is_the_hosts() {
        let declared = json!({ "ports": [{ "containerPort": 8081 }] });
        let probed = json!({ "livenessProbe": { "httpGet": { "port": 8081 } } });
        let mapped = json!({ "ports": [{ "containerPort": 80, "hostPort": 8081 }] });
        let datagrams = json!({ "ports": [{ "containerPort": 8081, "protocol": "UDP" }] });
        let clash = ["DaemonSet agent takes the host's TCP port 8081, which is etcd-main's"];
        for (is_on_host, container) in [(true, &declared), (true, &probed), (false, &mapped)] {
            assert_eq!(clashes(is_on_host, container), clash);
        }
        for (is_on_host, container) in [(false, &declared), (false, &probed), (true, &datagrams)] {
            assert_eq!(clashes(is_on_host, container), [""; 0]);
        }
    }
}
