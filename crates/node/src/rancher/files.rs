//! All that the program reads when it starts, and its units.

use std::net::{IpAddr, Ipv4Addr};

use kedger_pki::Secret;
use kedger_spec::{Networking, Role, write_yaml};
use serde_json::json;

use super::{ETCD, Layout, canal, config, credentials};
use crate::customization::{NodeCustomization, put};
use crate::quote::{environment_file, fill};
use crate::setup::unit;
use crate::{Error, File, Node, defaults};

pub(super) fn of_agent(node: &Node, balancer: IpAddr) -> Vec<File> {
    let mut files = common(node);
    files.extend(config::of_agent(node, balancer));
    files
}

pub(super) fn of_server(node: &Node, address: Ipv4Addr, api: &[IpAddr]) -> Vec<File> {
    let mut files = common(node);
    files.extend(config::of_server(node, address, api));
    files.push(defaults::audit::policy());
    files.extend((node.spec.networking == Networking::Canal).then(|| canal::file(node)));
    files
}

/// The unit that mounts a control plane's volume where the program keeps etcd's data.
pub fn volume_unit(layout: Layout, device: &str) -> File {
    crate::setup::volume_unit(ETCD, device, &layout.data("server/db"))
}

pub(super) fn customized(node: &Node) -> Result<NodeCustomization, Error> {
    NodeCustomization::of(node, Vec::new())
}

fn kubelet_config(node: &Node) -> File {
    let mut kubelet =
        json!({ "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration" });
    for (path, value) in &defaults::kubelet::config(node) {
        put(&mut kubelet, path.split('.'), value);
    }
    File::json(config::KUBELET_CONFIG, &kubelet).for_root()
}

/// Files are written even when empty, so that removed settings disappear from the machine.
fn common(node: &Node) -> Vec<File> {
    let layout = Layout::of(node);
    let mut registries = node
        .spec
        .distro_config
        .registries
        .clone()
        .unwrap_or(json!({}));
    for (registry, addresses) in &node.group.customization.runtime.mirrors {
        let endpoints = &mut registries["mirrors"][registry]["endpoint"];
        let own = endpoints.as_array().into_iter().flatten().cloned();
        *endpoints = own.chain(addresses.iter().map(|it| json!(it))).collect();
    }
    let registries = write_yaml(&registries);
    let mut environment = node.spec.proxy_variables();
    // Both programs issue certificates for a year otherwise, and renew them only as they start.
    let days = defaults::CERTIFICATE_DAYS.to_string();
    environment.insert("CATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS".to_owned(), days);
    environment.extend(node.group.distro_config.environment.clone());
    let environment = environment_file(&environment);
    let mut files = vec![
        service(node),
        kubelet_config(node),
        defaults::kubelet::limits_script(),
        defaults::kubelet::logind_config(node),
        File::secret(layout.etc("registries.yaml"), Secret::new(registries)),
        File::secret("/etc/kedger/environment", Secret::new(environment)),
    ];
    files.extend(credentials::files(node));
    files.extend(crate::metrics::files(node));
    let has_kubenet = node.spec.networking == Networking::Kubenet;
    files.extend(has_kubenet.then(|| crate::upstream::kubenet(node)));
    files
}

fn service(node: &Node) -> File {
    let (layout, role) = (Layout::of(node), node.group.role);
    let (command, needs) = match role {
        Role::ControlPlane => (
            "server",
            format!("kedger-host.service {ETCD}-volume.service"),
        ),
        _ => ("agent", "kedger-host.service".to_owned()),
    };
    let values = [
        ("product", layout.0.name()),
        ("command", command),
        ("needs", &needs),
        ("reserved", defaults::kubelet::reserved_base(node)),
    ];
    unit(
        &layout.unit(role),
        fill(include_str!("node.service"), &values),
    )
    .for_root()
}
