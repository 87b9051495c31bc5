//! Faults of networks and machines, as flaws for the datacenter to build in.

use kedger_datacenter::{Flaws, MIRROR, OPERATOR, STRANGER};

use super::{Fault, Faults};

const FREE_DISK_MIB: u32 = 24;
const API: &str = "tcp dport { 443, 6443 }";
/// VXLAN as registered and as Linux has it, Geneve, and IP in IP.
const TUNNELS: [&str; 2] = ["udp dport { 4789, 8472, 6081 }", "ip protocol 4"];

impl Faults {
    /// What is wrong with the datacenter.
    pub(crate) fn flaws(&self) -> Flaws {
        let chosen = || self.chosen.iter().copied();
        Flaws {
            internet_drops: chosen().flat_map(dropped_on_the_internet).collect(),
            private_drops: chosen().flat_map(dropped_in_private).collect(),
            before_boot: chosen().filter_map(before_boot).collect(),
            free_disk_mib: self.has(Fault::DiskFull).then_some(FREE_DISK_MIB),
        }
    }
}

fn outside() -> String {
    format!("{{ {MIRROR}, {OPERATOR}, {STRANGER} }}")
}

fn dropped_on_the_internet(fault: Fault) -> Option<String> {
    let outside = outside();
    Some(match fault {
        Fault::SshBlocked => format!("ip saddr {outside} tcp dport 22"),
        Fault::ApiBlocked => format!("ip saddr {outside} {API}"),
        Fault::NoEgress => format!("ip daddr {outside} tcp flags & (syn | ack) == syn"),
        _ => return None,
    })
}

fn dropped_in_private(fault: Fault) -> Vec<String> {
    match fault {
        Fault::BalancerCutOff => vec![API.into()],
        Fault::EtcdPeersBlocked => vec!["tcp dport 2380-2383".into()],
        Fault::PrivateNicDown => vec!["udp dport 67".into()],
        Fault::KubeletBlocked => vec!["tcp dport 10250".into()],
        Fault::PodTrafficBlocked => between_pods().collect(),
        Fault::MtuTooSmall => between_pods()
            .map(|traffic| format!("{traffic} ip length > 1200"))
            .collect(),
        _ => Vec::new(),
    }
}

/// Pods' ranges are the cluster's own affair, but a machine that routes a pod's packet takes one off
/// its time to live. So does a gateway, whose traffic is spared, as is that of pods with the API.
fn between_pods() -> impl Iterator<Item = String> {
    let outside = outside();
    let routed = format!(
        "ip ttl < 64 ip saddr != {outside} ip daddr != {outside} \
         th sport != {{ 443, 6443 }} th dport != {{ 443, 6443 }}"
    );
    TUNNELS.map(String::from).into_iter().chain([routed])
}

fn before_boot(fault: Fault) -> Option<&'static str> {
    Some(match fault {
        Fault::PrivateNicDown => include_str!("machine/private-nic-down.sh"),
        Fault::LowMemory => include_str!("machine/low-memory.sh"),
        Fault::SshRefused => include_str!("machine/ssh-refused.sh"),
        Fault::SshKeyRejected => include_str!("machine/ssh-key-rejected.sh"),
        Fault::UserDataLost => include_str!("machine/user-data-lost.sh"),
        Fault::CloudInitFails => include_str!("machine/cloud-init-fails.sh"),
        Fault::PackageLock => include_str!("machine/package-lock.sh"),
        Fault::PortTaken => include_str!("machine/port-taken.sh"),
        Fault::WrongImage => include_str!("machine/wrong-image.sh"),
        _ => return None,
    })
}
