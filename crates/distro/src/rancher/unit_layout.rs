//! What diagnosis looks at on a machine.

use std::net::{Ipv4Addr, SocketAddr};

use kedger_node::rancher::{API_PORT, ETCD, Layout};
use kedger_spec::{Distro, Role};

use crate::inspection::{EtcdMember, Part, Program, UnitLayout};

pub(super) fn of(layout: Layout, role: Role, balancer: Option<SocketAddr>) -> UnitLayout {
    let supervisor = balancer.map(|api| SocketAddr::new(api.ip(), layout.supervisor_port()));
    let mut unit_layout = UnitLayout {
        units: vec![("kedger-host".to_owned(), Part::Host)],
        folders: vec!["/var/lib/kubelet".to_owned(), layout.data("agent")],
        certificates: vec![layout.data("agent/*.crt")],
        programs: programs(layout, role),
        api: supervisor.map(|address| format!("https://{address}/ping")),
        ..UnitLayout::default()
    };
    if role == Role::ControlPlane {
        let (own, tls) = (Ipv4Addr::LOCALHOST, layout.data("server/tls"));
        unit_layout
            .units
            .push((format!("{ETCD}-volume"), Part::Volume));
        unit_layout.folders.push(layout.data("server/db"));
        unit_layout
            .certificates
            .extend(["*.crt", "etcd/*.crt"].map(|files| format!("{tls}/{files}")));
        unit_layout.etcd.push(EtcdMember {
            name: layout.unit(role),
            metrics_url: format!("http://{own}:2381/metrics"),
            peer_port: super::etcd::PEER_PORT,
        });
        unit_layout.api = Some(format!("https://{own}:{API_PORT}/readyz"));
        unit_layout.api_client = ["crt", "key"]
            .map(|end| format!("{tls}/client-admin.{end}"))
            .into();
        unit_layout.units.push((layout.unit(role), Part::Server));
    } else {
        unit_layout.units.push((layout.unit(role), Part::Agent));
    }
    unit_layout
}

/// k3s embeds everything but containerd. rke2 has a separate kubelet, which runs the rest as static pods.
fn programs(layout: Layout, role: Role) -> Vec<Program> {
    let child = |name, log| Program {
        name,
        part: Part::Agent,
        logs: layout.data(log),
        manifest: None,
    };
    let pod = |(name, part)| Program {
        name,
        part,
        logs: format!("/var/log/pods/kube-system_{name}-*/{name}/*.log"),
        manifest: Some(layout.data(&format!("agent/pod-manifests/{name}.yaml"))),
    };
    let mut programs = vec![child("containerd", "agent/containerd/containerd.log")];
    if layout.0 == Distro::Rke2 {
        programs.push(child("kubelet", "agent/logs/kubelet.log"));
        let plane = [
            ("etcd", Part::Etcd),
            ("kube-apiserver", Part::Api),
            ("kube-controller-manager", Part::Client),
            ("kube-scheduler", Part::Client),
        ];
        programs.extend(
            plane
                .map(pod)
                .into_iter()
                .filter(|_| role == Role::ControlPlane),
        );
    }
    programs
}
