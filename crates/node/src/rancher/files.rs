//! All that the program reads when it starts, and its units.

use std::net::{IpAddr, Ipv4Addr};

use kedger_pki::Secret;
use kedger_spec::{Networking, Role, write_yaml};
use serde_json::json;

use super::{ETCD, Layout, canal, config, credentials};
use crate::quote::{environment_file, fill};
use crate::setup::unit;
use crate::{File, Node};

pub(super) fn of_agent(node: &Node, balancer: IpAddr) -> Vec<File> {
    let mut files = common(node);
    files.extend(config::of_agent(node, balancer));
    files
}

pub(super) fn of_server(node: &Node, address: Ipv4Addr, api: &[IpAddr]) -> Vec<File> {
    let mut files = common(node);
    files.extend(config::of_server(node, address, api));
    files.extend((node.spec.networking == Networking::Canal).then(|| canal::file(node)));
    files
}

/// The unit that mounts a control plane's volume where the program keeps etcd's data.
pub fn volume_unit(layout: Layout, device: &str) -> File {
    crate::setup::volume_unit(ETCD, device, &layout.data("server/db"))
}

/// Files that may be empty are there all the same, so that what is taken out of them goes.
fn common(node: &Node) -> Vec<File> {
    let layout = Layout::of(node);
    let registries = node.spec.tuning.registries.clone();
    let registries = write_yaml(&registries.unwrap_or_else(|| json!({})));
    let environment = environment_file(&node.group.tuning.environment);
    let mut files = vec![
        service(layout, node.group.role),
        File::secret(layout.etc("registries.yaml"), Secret::new(registries)),
        File::secret("/etc/kedger/environment", Secret::new(environment)),
    ];
    files.extend(credentials::files(node));
    let has_kubenet = node.spec.networking == Networking::Kubenet;
    files.extend(has_kubenet.then(|| crate::upstream::kubenet(node)));
    files
}

fn service(layout: Layout, role: Role) -> File {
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
    ];
    unit(
        &layout.unit(role),
        fill(include_str!("node.service"), &values),
    )
}
