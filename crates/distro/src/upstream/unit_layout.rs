//! What diagnosis looks at on a machine.

use std::net::{Ipv4Addr, SocketAddr};

use kedger_node::upstream::{API_PORT, etcd_ports};
use kedger_spec::{Role, Spec};

use crate::inspection::{EtcdMember, Part, UnitLayout};

pub(super) fn of(spec: &Spec, role: Role, balancer: Option<SocketAddr>) -> UnitLayout {
    let unit = |name: &str, part| (name.to_owned(), part);
    let mut unit_layout = UnitLayout {
        programs: Vec::new(),
        units: vec![
            unit("kedger-host", Part::Host),
            unit("containerd", Part::Host),
            unit("kubelet", Part::Agent),
        ],
        etcd: Vec::new(),
        folders: vec!["/var/lib/kubelet".into(), "/var/lib/containerd".into()],
        certificates: vec!["/etc/kubernetes/pki/*".into()],
        credential: Some("/var/lib/kubelet/pki/kubelet-client-current.pem"),
        api: balancer.map(|address| format!("https://{address}/readyz")),
        api_client: Vec::new(),
    };
    if role == Role::ControlPlane {
        let own = Ipv4Addr::LOCALHOST;
        for cluster in &spec.etcd {
            let (name, ports) = (format!("etcd-{}", cluster.name), etcd_ports(&cluster.name));
            let volume = format!("{name}-volume");
            (unit_layout.units).extend([unit(&volume, Part::Volume), unit(&name, Part::Etcd)]);
            unit_layout.folders.push(format!("/mnt/{name}"));
            unit_layout.etcd.push(EtcdMember {
                name,
                metrics_url: format!("http://{own}:{}/metrics", ports.health),
                peer_port: ports.peer,
            });
        }
        unit_layout.units.extend([
            unit("kube-apiserver", Part::Api),
            unit("kube-controller-manager", Part::Client),
            unit("kube-scheduler", Part::Client),
        ]);
        unit_layout.api = Some(format!("https://{own}:{API_PORT}/readyz"));
    }
    (unit_layout.units).extend(spec.kube_proxy.then(|| unit("kube-proxy", Part::Client)));
    unit_layout
}
