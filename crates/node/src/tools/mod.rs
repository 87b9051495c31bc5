//! The commands for an operator on a machine: `crictl`, and on control planes `etcdctl` and `kubectl`.
//!
//! Each is a wrapper in `/usr/local/sbin`, which comes first on sudo's path. No unit needs kubectl or
//! crictl, so a machine downloads them in the background, after it has joined.

use kedger_release::Component;
use kedger_spec::{Distro, Role};

use crate::rancher::Layout;
use crate::setup::{script, url, without_comments};
use crate::{Error, File, Node, NodeEndpoints, quote};

/// The files for a machine's user data.
pub(crate) fn files(node: &Node, node_endpoints: &NodeEndpoints) -> Result<Vec<File>, Error> {
    let is_control_plane = node.group.role == Role::ControlPlane;
    let wanted = [
        (Component::Kubectl, is_control_plane),
        (Component::Crictl, true),
    ];
    let (mut lines, mut sums) = (String::new(), String::new());
    for (component, _) in wanted.iter().filter(|(_, is_wanted)| *is_wanted) {
        if let Some(download) = node.release.files.get(component) {
            let url = url(node_endpoints, download)?;
            let words = ["tool", component.name(), &url, &download.sha256].into_iter();
            lines += &quote::shell_line(words.chain(download.members.iter().map(String::as_str)))?;
            sums += &format!("{component} {} ", download.version);
        }
    }
    let mut files = Vec::new();
    if !lines.is_empty() {
        // Download URLs may differ between operators, so they do not count as a configuration change.
        files.push(File::plain("/etc/kedger/tools", lines).standing_for(sums));
        files.push(script("tool", include_str!("tool.sh")));
    }
    let has_crictl = node.spec.distribution != Distro::Kubernetes
        || node.release.files.contains_key(&Component::Crictl);
    files.extend(has_crictl.then(|| wrapper("crictl", include_str!("crictl.sh"))));
    Ok(files)
}

/// The files that a control plane gets over SSH.
pub(crate) fn of_control_plane(node: &Node) -> Result<[File; 3], Error> {
    let pki = |name: &str| format!("/etc/kubernetes/pki/{name}");
    let tls = |name: &str| Layout(node.spec.distribution).data(&format!("server/tls/etcd/{name}"));
    let (port, [ca, certificate, key]) = match node.spec.distribution {
        Distro::Kubernetes => (
            crate::upstream::etcd_ports("main").client,
            ["etcd-ca.crt", "etcd-client.pem", "etcd-client.pem"].map(pki),
        ),
        _ => (2379, ["server-ca.crt", "client.crt", "client.key"].map(tls)),
    };
    let variables = [
        ("ENDPOINTS", format!("https://127.0.0.1:{port}")),
        ("CACERT", ca),
        ("CERT", certificate),
        ("KEY", key),
    ];
    Ok([
        File::plain("/etc/kedger/etcdctl", quote::shell_variables(&variables)?),
        wrapper("etcdctl", include_str!("etcdctl.sh")),
        wrapper("kubectl", include_str!("kubectl.sh")),
    ])
}

fn wrapper(name: &str, text: &str) -> File {
    File::script(format!("/usr/local/sbin/{name}"), &without_comments(text))
}
